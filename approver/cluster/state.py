"""The stores, and one node's view of them. Every look-up goes by an index: none scans the fleet."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from approver.cluster.request_reader import RequestReader
from approver.cluster.rivals import FormerRivals
from approver.kube.mirror import Mirror
from approver.kube.resource import Resource
from approver.model.configmap import ConfigMap, read_configmap
from approver.model.duration import MINUTE
from approver.model.egress import EgressIP, Ranges, read_egress_ip
from approver.model.facts import Absent, Fact, Known, Now, Unknown
from approver.model.fields import Json
from approver.model.machine import MACHINE_API, Machine, cluster_of, merge_mirrors, read_machine
from approver.model.node import Node, read_node
from approver.model.pkcs10 import Content
from approver.model.request import Request, State
from approver.rules.view import Recall, View
from approver.runtime.store import R, Store

CSRS = Resource("certificatesigningrequests", "certificates.k8s.io", "v1")
NODES = Resource("nodes", version="v1", page_size=100)  # Each is 15 KB, and more once decoded.
KUBELET_CA = Resource("configmaps", "", "v1", "openshift-config-managed", "csr-controller-ca")
EGRESS_IPS = Resource("egressips", "k8s.ovn.org", "v1", custom=True)

LAST_CALL = 3 * MINUTE  # A recovery's usual period, and a minute for the signer.
# A kubelet files 8 an hour. A flood for one name must not cost its square.
REQUESTS_GLANCED_AT = 16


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


class ClusterState:
    def __init__(self, scope: MachineScope, now: Callable[[], Now], keep_abandoned: bool) -> None:
        """Without `keep_abandoned`, requests that arrive abandoned are not even parsed."""
        self.scope, self._clocks = scope, now
        self.dial_loopback = True
        self._reader = RequestReader(now, keep_abandoned)
        # Set by whoever may approve a recovery: no period began before they took up their post.
        self.on_duty_since: float | None = None
        self.requests = Store[Request](
            "certificatesigningrequests", node=lambda csr: [csr.node], pending_san=_pending_sans
        )
        self._former_rivals = FormerRivals(self.now)
        self.requests.on_change.append(self._former_rivals.request_changed)
        self.nodes = Store[Node]("nodes", mention=lambda node: node.mentions)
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

        # Those that every client certificate rests on.
        self.essential: list[Store[Any]] = [self.requests, self.nodes, *self.machines.values()]

    def now(self) -> Now:
        """A command that approves nothing goes by Date alone: it has seen no request arrive."""
        now = self._clocks()
        return now if self.on_duty_since is None else self._reader.with_uncertainty(now)

    def mirrors(self) -> dict[Resource, Mirror[Any]]:
        """How each store is filled, whether from a watch, a list or a dump."""
        mirrors: dict[Resource, Mirror[Any]] = {
            CSRS: Mirror(self.requests, self._reader.read, self._reader.read_added),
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
            undisturbed_since=self._undisturbed_since(name),
            holders=self._holders,
            recall=recall,
            dial_loopback=self.dial_loopback,
        )

    def knows(self, name: str) -> bool:
        return self.nodes.get(name) is not None or any(
            store.find("mention", name) for store in self.machines.values()
        )

    def is_about_to_drop_a_key(self, name: str) -> bool:
        """In a burst the signer falls behind, and a certificate that comes late is for nobody."""
        now = self.now().server
        return any(
            request.state is State.PENDING
            and request.is_live(now)
            and not request.is_live(now + LAST_CALL)
            for request in islice(self.requests.find("node", name), REQUESTS_GLANCED_AT)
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

    def _holders(self, name_or_address: str) -> list[Machine | Node]:
        machines = self.machines_mentioning(name_or_address)
        return [*machines, *self.nodes.find("mention", name_or_address)]

    def _undisturbed_since(self, name: str) -> Known[float] | Unknown:
        if self.on_duty_since is None:
            return Unknown("only the leader has been watching")
        gaps = (store.unbroken_since for store in self.essential)
        rivals = self._former_rivals.last_ended(name), self._reader.dropped_contest_until()
        return Known(max(self.on_duty_since, *rivals, *gaps))

    def _machine_reader(self, group: str) -> Callable[[Json, Machine | None], Machine | None]:
        def read(obj: Json, _: Machine | None) -> Machine | None:
            wanted = self.scope.cluster_name
            return None if wanted and cluster_of(obj, group) != wanted else read_machine(obj)

        return read


def _pending_sans(request: Request) -> tuple[str, ...]:
    is_open = request.state is State.PENDING
    return request.content.names.sans if is_open and isinstance(request.content, Content) else ()


def _look_up(store: Store[R], key: str, now: float) -> Fact[R]:
    if doubt := store.doubt(now):
        return Unknown(doubt)
    record = store.get(key)
    return Absent() if record is None else Known(record)
