"""Checks that an administrator may set aside with `recover`. The controller never has any."""

from msgspec import Struct

from approver.rules.reasons import Reason

FOR_ANY_NODE = (Reason.HOST_SILENT, Reason.NO_MACHINE, Reason.OUTSIDE_WINDOW)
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
        return reason in self.reasons and reason in WAIVABLE


NO_WAIVERS = Waivers()
