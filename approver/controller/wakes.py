"""What wakes what. No refusal is final: a change to anything it rests on decides the node again."""

from collections.abc import Iterable

from approver.cluster.state import ClusterState
from approver.model.egress import EgressIP
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.request import Request, State
from approver.runtime.queue import WorkQueue


class Wakes:
    def __init__(self, state: ClusterState, queue: WorkQueue) -> None:
        self._state, self._queue = state, queue
        state.requests.on_change.append(self._request_changed)
        state.nodes.on_change.append(self._node_changed)
        state.egress_ips.on_change.append(self._egress_changed)
        state.kubelet_ca.on_change.append(lambda _old, _new: self.everyone())
        for store in state.machines.values():
            store.on_change.append(self._machine_changed)
        for mirror in state.mirrors().values():
            mirror.store.on_trusted.append(self.everyone)

    def everyone(self) -> None:
        self._wake_askers(self._state.requests.terms("node"))

    def _request_changed(self, *versions: Request | None) -> None:
        for request in filter(None, versions):
            self._queue.wake(request.node)

    def _node_changed(self, *versions: Node | None) -> None:
        self._wake_askers(node.name for node in filter(None, versions))

    def _machine_changed(self, *versions: Machine | None) -> None:
        changed = list(filter(None, versions))
        # A mirror may be the only copy that has the name.
        for machine in changed + self._state.with_mirrors(changed):
            self._wake_askers(machine.mentions)

    def _egress_changed(self, *versions: EgressIP | None) -> None:
        self._wake_askers(node for each in filter(None, versions) for node, _ in each.assigned)

    def _wake_askers(self, names: Iterable[str]) -> None:
        """Only those with a request open: a fleet that posts its status costs no decision."""
        for name in names:
            if any(
                each.state is not State.ISSUED for each in self._state.requests.find("node", name)
            ):
                self._queue.wake(name)
