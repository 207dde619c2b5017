"""The Clusters that a fleet serves, and the pause that each of them can have."""

import time
from dataclasses import dataclass

from approver.kube.client import Client
from approver.kube.informer import Informer
from approver.kube.reflector import Reflector
from approver.kube.resource import Resource
from approver.model.cluster import Cluster, read_cluster
from approver.model.facts import Unknown
from approver.model.machine import CLUSTER_API
from approver.rules.checks import Check, failed, unverified
from approver.rules.reasons import Reason
from approver.runtime.store import Store

_NOT_PAUSED = "The Cluster is not paused"


@dataclass(frozen=True, slots=True)
class FleetScope:
    """Which Clusters a fleet serves. An empty value is any."""

    namespace: str = ""
    selector: str = ""
    version: str = ""  # Of Cluster API. By default, the one that the server prefers.

    def resource(self, only: str = "") -> Resource:
        return Resource(
            "clusters",
            CLUSTER_API,
            self.version,
            self.namespace,
            only,
            custom=True,
            selector=self.selector,
        )


def cluster_informer(client: Client, resource: Resource) -> Informer[Cluster]:
    store = Store[Cluster](f"clusters.{CLUSTER_API}")
    return Informer(client, resource, Reflector(store, lambda obj, _: read_cluster(obj)))


class ClusterPause:
    """Stops approvals while the Cluster is paused, or may be, or is gone. It uses the cache."""

    def __init__(self, clusters: Store[Cluster], cluster: Cluster) -> None:
        self._clusters, self._key, self._uid = clusters, str(cluster), cluster.uid

    def blocker(self) -> Check | None:
        current = self._clusters.get(self._key)
        why = self._clusters.stale_reason(time.monotonic())
        if why or current is None or current.uid != self._uid:
            problem = f"Cluster {self._key} could not be read"
            return unverified(_NOT_PAUSED, problem, Unknown(why or "it is gone"))
        if current.paused:
            return failed(Reason.CLUSTER_PAUSED, _NOT_PAUSED, f"Cluster {self._key} is paused")
        return None

    def is_proven_absent(self) -> bool:
        return self.blocker() is None

    async def confirm_absent(self) -> Check | None:
        return self.blocker()
