"""What a decision is made from."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from heapq import nlargest
from operator import methodcaller
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from approver.model.egress import Ranges
from approver.model.facts import Fact, Known, Now, Observation, Unknown
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.policy import Policy
from approver.model.request import Kind, Request
from approver.rules.questions import Answer, Question
from approver.rules.reasons import Reason
from approver.rules.verdict import Check
from approver.rules.waivers import Waivers

Recall = Callable[[Question[Any]], Observation[Any] | None]

LIVE_READ_MAX_AGE = 2  # From the answer to the sending of the write that rests on it.
ANSWER_MAX_AGE = 20  # For what changes seldom.
KEYS_SHOWN = 6
NOT_OBSERVED = Unknown("not looked at yet")


class View(Struct, frozen=True, kw_only=True):
    """One node, as far as we know it."""

    name: str
    requests: tuple[Request, ...]  # Of both kinds, approved ones too.
    requests_doubt: str | None  # Why there may be others that we have not seen.
    machines: Known[tuple[Machine, ...]] | Unknown  # All that mention the name, mirrors merged.
    node: Fact[Node]
    is_known: bool  # Whether a Machine or a Node had the name when we last heard.
    kubelet_ca: Fact[str]
    egress_ips: Fact[Ranges]  # Those that EgressIPs assign to it.
    # Since when we have led and watched with no gap, and no rival has vanished. Monotonic.
    undisturbed_since: Known[float] | Unknown
    holders: Callable[[str], Iterable[Machine | Node]]  # Of any name or address.
    recall: Recall
    dial_loopback: bool

    def other_holders(self, address: str, own: Machine | None) -> list[Machine | Node]:
        return [
            holder
            for holder in self.holders(address)
            if not (holder.name == self.name if isinstance(holder, Node) else _is(holder, own))
        ]


def _is(machine: Machine, other: Machine | None) -> bool:
    return other is not None and machine.uid == other.uid


class Case:
    """The inputs of one decision, and what the rules find that they lack while making it."""

    def __init__(self, view: View, policy: Policy, now: Now, waivers: Waivers) -> None:
        self.view, self.policy, self.now, self.waivers = view, policy, now, waivers
        self.needs: dict[Question[Any], None] = {}
        self.look_again = math.inf  # In seconds from now.
        self._request_seen = 0.0
        self._sought_after: dict[Question[Any], float] = {}

    def turn_to(self, request: Request) -> None:
        """Says for which request the next questions are asked. The newest comes first."""
        self._request_seen = request.seen

    def ask(self, question: Question[Answer], max_age: float, since: float = 0) -> Fact[Answer]:
        """The answer, if it is recent, and was sought after `since` and after we saw the request.

        The bar that a newer request has set stays: an older one must not get its answer, and be
        approved, while the newer still waits for the same.
        """
        bar = max(self._request_seen, self._sought_after.get(question, 0))
        self._sought_after[question] = bar
        seen = self.view.recall(question)
        if (
            seen is not None
            and seen.began >= max(since, bar)
            and self.now.monotonic - seen.answered <= max_age
        ):
            return seen.fact
        self.needs[question] = None
        return NOT_OBSERVED

    def other_keys(self, request: Request) -> list[Request]:
        """A client request for each of a few other keys. Those that contest longest come first."""
        return [each for each in self._lasting_keys if each.key != request.key]

    @cached_property
    def _lasting_keys(self) -> list[Request]:
        # Once and short, or thousands of requests for one name would cost their square.
        client = (each for each in self.view.requests if each.kind is Kind.CLIENT)
        contests_for = methodcaller("contests_for", self.now)
        by_key = {each.key: each for each in sorted(client, key=contests_for)}
        return nlargest(KEYS_SHOWN, by_key.values(), key=contests_for)

    def is_before(self, server_time: float) -> bool:
        """Whether that time is still to come. If so, the node is decided again then."""
        return self.lasts(server_time - self.now.server)

    def lasts(self, seconds_left: float) -> bool:
        """Whether any time is left. If so, the node is decided again when it has run out."""
        if seconds_left > 0:
            self.look_again_in(seconds_left)
        return seconds_left > 0

    def look_again_in(self, seconds: float) -> None:
        self.look_again = min(self.look_again, seconds)

    def unless_waived(self, check: Check) -> Check:
        if check.passed or not self.waivers.cover(check.reason, self.view.name):
            return check
        if check.reason is Reason.NO_MACHINE and self.view.machines != Known(()):
            return check  # There is one, and the waiver must not silence what it has to say.
        return replace(check, passed=True, waived=True)
