"""The stores, and one node's view of them. Every look-up goes by an index: none scans the fleet."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from approver.kube.informer import Mirror
from approver.kube.resource import Resource
from approver.model.configmap import ConfigMap, read_configmap
from approver.model.egress import EgressIP, Ranges, read_egress_ip
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.fields import Json
from approver.model.machine import MACHINE_API, Machine, cluster_of, merge_mirrors, read_machine
from approver.model.node import Node, read_node
from approver.model.request import Request, is_abandoned, read_request
from approver.rules.view import Recall, View
from approver.runtime.store import R, Store

CSRS = Resource("certificatesigningrequests", "certificates.k8s.io", "v1")
NODES = Resource("nodes", version="v1")
KUBELET_CA = Resource("configmaps", "", "v1", "openshift-config-managed", "csr-controller-ca")
EGRESS_IPS = Resource("egressips", "k8s.ovn.org", "v1", custom=True)


@dataclass(frozen=True, slots=True)
class MachineScope:
    """Which Machines may vouch for this cluster's nodes."""

    apis: tuple[tuple[str, str], ...] = ((MACHINE_API, ""),)  # Group, and version if chosen.
    namespace: str = ""
    cluster_name: str = ""

    def resources(self) -> list[Resource]:
        return [
            Resource("machines", group, version, self.namespace, custom=True)
            for group, version in self.apis
        ]


def pause_switch(namespace: str) -> Resource:
    """While this ConfigMap exists, the controller approves nothing."""
    return Resource("configmaps", "", "v1", namespace, "machine-approver-pause")


class ClusterState:
    def __init__(self, scope: MachineScope, skip_abandoned_at: Callable[[], float] | None) -> None:
        """Given a clock, it neither parses nor keeps requests that arrive already abandoned."""
        self.scope, self._server_time = scope, skip_abandoned_at
        self.requests = Store[Request]("certificatesigningrequests", node=lambda csr: [csr.node])
        self.nodes = Store[Node]("nodes")
        self.kubelet_ca = Store[ConfigMap]("configmaps/csr-controller-ca")
        self.egress_ips = Store[EgressIP](
            "egressips.k8s.ovn.org", node=lambda egress: (node for node, _ in egress.assigned)
        )
        self.machines = {
            resource: Store[Machine](
                f"machines.{resource.group}/{resource.version}".rstrip("/"),
                mention=lambda machine: machine.mentions,
                instance=lambda machine: filter(None, [machine.provider_id]),
            )
            for resource in scope.resources()
        }

    def mirrors(self) -> dict[Resource, Mirror[Any]]:
        """How each store is filled, whether from a watch, a list or a dump."""
        mirrors: dict[Resource, Mirror[Any]] = {
            CSRS: Mirror(self.requests, self._read_request),
            NODES: Mirror(self.nodes, lambda obj, _: read_node(obj)),
            KUBELET_CA: Mirror(self.kubelet_ca, lambda obj, _: read_configmap(obj)),
            EGRESS_IPS: Mirror(self.egress_ips, lambda obj, _: read_egress_ip(obj)),
        }
        for resource, store in self.machines.items():
            mirrors[resource] = Mirror(store, self._machine_reader(resource.group))
        return mirrors

    def view(self, name: str, recall: Recall, now: float) -> View:
        machines = self.machines_mentioning(name)
        doubt = next(filter(None, (store.doubt(now) for store in self.machines.values())), None)
        return View(
            name=name,
            requests=tuple(self.requests.find("node", name)),
            requests_doubt=self.requests.doubt(now),
            machines=Unknown(doubt) if doubt else Known(machines),
            node=_look_up(self.nodes, name, now),
            is_known=bool(machines) or self.nodes.get(name) is not None,
            kubelet_ca=self._kubelet_ca(now),
            egress_ips=self._egress_ips(name, now),
            recall=recall,
        )

    def knows(self, name: str) -> bool:
        return self.nodes.get(name) is not None or any(
            store.find("mention", name) for store in self.machines.values()
        )

    def machines_mentioning(self, name_or_address: str) -> tuple[Machine, ...]:
        found = self._machines_by("mention", [name_or_address])
        if len(self.machines) == 1:
            return tuple(found.values())
        return merge_mirrors(self.with_mirrors(found.values()))

    def with_mirrors(self, machines: Iterable[Machine]) -> list[Machine]:
        """Those Machines, and all others of the same instances."""
        given = {machine.uid: machine for machine in machines}
        mirrors = self._machines_by("instance", [each.provider_id for each in given.values()])
        return list((mirrors | given).values())

    def _machines_by(self, index: str, terms: list[str]) -> dict[str, Machine]:
        # By uid, because one group may be watched in two versions.
        return {
            machine.uid: machine
            for store in self.machines.values()
            for term in terms
            for machine in store.find(index, term)
        }

    def _kubelet_ca(self, now: float) -> Fact[str]:
        found = _look_up(self.kubelet_ca, f"{KUBELET_CA.namespace}/{KUBELET_CA.only}", now)
        return Known(found.value.ca_bundle) if isinstance(found, Known) else found

    def _egress_ips(self, name: str, now: float) -> Fact[Ranges]:
        if doubt := self.egress_ips.doubt(now):
            return Unknown(doubt)
        assigning = self.egress_ips.find("node", name)
        return Known(tuple(each for egress in assigning for each in egress.ranges(name)))

    def _read_request(self, obj: Json, previous: Request | None) -> Request | None:
        if self._server_time and is_abandoned(obj, self._server_time()):
            return None
        return read_request(obj, previous, seen=time.monotonic())

    def _machine_reader(self, group: str) -> Callable[[Json, Machine | None], Machine | None]:
        def read(obj: Json, _: Machine | None) -> Machine | None:
            wanted = self.scope.cluster_name
            return None if wanted and cluster_of(obj, group) != wanted else read_machine(obj, group)

        return read


def _look_up(store: Store[R], key: str, now: float) -> Fact[R]:
    if doubt := store.doubt(now):
        return Unknown(doubt)
    record = store.get(key)
    return Absent() if record is None else Known(record)
