"""What wakes what. No refusal is final: a change to anything it rests on decides the node again."""

from collections.abc import Iterable

from approver.cluster.state import ClusterState
from approver.model.configmap import ConfigMap
from approver.model.egress import EgressIP
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.request import Request, State
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store


class Wakes:
    def __init__(self, state: ClusterState, pause: Store[ConfigMap], queue: WorkQueue) -> None:
        self._state, self._queue = state, queue
        state.requests.on_change.append(self._request_changed)
        state.nodes.on_change.append(self._node_changed)
        state.egress_ips.on_change.append(self._egress_changed)
        for machines in state.machines.values():
            machines.on_change.append(self._machine_changed)
        for concerns_all in (state.kubelet_ca, pause):
            concerns_all.on_change.append(lambda _old, _new: self.everyone())
        for store in (*state.essential, state.kubelet_ca, state.egress_ips, pause):
            store.on_trusted.append(self.everyone)
            store.on_distrusted.append(self.everyone)

    def everyone(self) -> None:
        self._wake_askers(self._state.requests.terms("node"))

    def _request_changed(self, *versions: Request | None) -> None:
        for request in filter(None, versions):
            self._queue.wake(request.node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and (old.addresses, old.ready) == (new.addresses, new.ready):
            self._wake_askers([new.name])  # A mere heartbeat is nothing to its neighbours.
        else:
            self._wake_around(each for node in filter(None, (old, new)) for each in node.mentions)

    def _machine_changed(self, *versions: Machine | None) -> None:
        changed = list(filter(None, versions))
        # A mirror may be the only copy that has the name.
        machines = changed + self._state.with_mirrors(changed)
        self._wake_around(each for machine in machines for each in machine.mentions)

    def _wake_around(self, names_and_addresses: Iterable[str]) -> None:
        """The nodes that are called so, that report it, or that ask for it."""
        state, terms = self._state, set(names_and_addresses)
        reporting = {node.name for term in terms for node in state.nodes.find("mention", term)}
        asking = {csr.node for term in terms for csr in state.requests.find("pending_san", term)}
        self._wake_askers(terms | reporting | asking)

    def _egress_changed(self, *versions: EgressIP | None) -> None:
        self._wake_askers(node for each in filter(None, versions) for node, _ in each.assigned)

    def _wake_askers(self, names: Iterable[str]) -> None:
        """Only those with a request open: a fleet that posts its status costs no decision."""
        for name in names:
            if any(
                each.state is not State.ISSUED for each in self._state.requests.find("node", name)
            ):
                self._queue.wake(name)
