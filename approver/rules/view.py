"""What the caches hold about one node."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from approver.model.egress import Ranges
from approver.model.facts import Fact, Known, Observation, Unknown
from approver.model.host import Host
from approver.model.node import Node
from approver.model.request import Request
from approver.rules.questions import Question

FindAnswer = Callable[[Question[Any]], Observation[Any] | None]


class View(Struct, frozen=True, kw_only=True):
    name: str
    requests: tuple[Request, ...]  # Of both kinds, including those that are approved.
    requests_stale_reason: str | None  # Why the cache may lack some of them.
    hosts: Known[tuple[Host, ...]] | Unknown  # All that mention the name.
    host_kind: str  # What messages call a host that was not found.
    cluster_has_hosts: bool  # Only the choice of a next step depends on it.
    node: Fact[Node]
    is_known: bool  # Whether a cached host or Node has the name, even if that cache is stale.
    kubelet_ca: Fact[str]
    egress_ips: Fact[Ranges]  # The addresses that EgressIPs assign to the node.
    # For recovery only (`client/settle_time.py`). Since this monotonic time, this replica has been
    # the leader, no watch was interrupted, and no competing request was deleted.
    earliest_settle_start: Known[float] | Unknown
    owners_of: Callable[[str], Iterable[Host | Node]]  # Finds those that list a name or address.
    find_answer: FindAnswer
    dial_loopback: bool

    def knows(self, other: str) -> bool:
        """What `is_known` would be for another node."""
        return any(isinstance(each, Host) or each.name == other for each in self.owners_of(other))

    def other_owners(self, address: str, own: Host | None) -> list[Host | Node]:
        """The hosts and Nodes that list the address, except for this node and its `own` host."""
        return [
            owner
            for owner in self.owners_of(address)
            if not (owner.name == self.name if isinstance(owner, Node) else _is(owner, own))
        ]


def _is(host: Host, other: Host | None) -> bool:
    return other is not None and host.uid == other.uid
