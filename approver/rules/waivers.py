"""Checks that an administrator may set aside with `recover`. The controller never has any."""

from msgspec import Struct

from approver.rules.reasons import Reason

NO_HOST = (Reason.NO_MACHINE, Reason.NOT_IN_INVENTORY)  # Waiving either one waives both.
FOR_ANY_NODE = (Reason.HOST_SILENT, *NO_HOST, Reason.OUTSIDE_WINDOW)
FOR_NAMED_NODES = (Reason.SETTLING, Reason.NODE_ALIVE, Reason.NODE_GONE, Reason.IDENTITY_MISMATCH)
FOR_NAMED_CSRS = (Reason.CONTESTED,)
WAIVABLE = FOR_ANY_NODE + FOR_NAMED_NODES + FOR_NAMED_CSRS


class Waivers(Struct, frozen=True):
    reasons: frozenset[Reason] = frozenset()
    nodes: frozenset[str] = frozenset()
    csrs: frozenset[str] = frozenset()

    def cover(self, reason: Reason, node: str) -> bool:
        if reason in FOR_NAMED_NODES and node not in self.nodes:
            return False
        if reason in NO_HOST:
            return not self.reasons.isdisjoint(NO_HOST)
        return reason in self.reasons and reason in WAIVABLE

    def cover_named_node(self, reason: Reason, node: str) -> bool:
        return node in self.nodes and self.cover(reason, node)


NO_WAIVERS = Waivers()
