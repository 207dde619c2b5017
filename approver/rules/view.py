"""What a decision is made from."""

import math
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from approver.model.egress import Ranges
from approver.model.facts import Fact, Known, Now, Observation, Unknown
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.policy import Policy
from approver.model.request import Request
from approver.rules.questions import Answer, Question

Recall = Callable[[Question[Any]], Observation[Any] | None]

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
    recall: Recall


class Case:
    """The inputs of one decision, and what the rules find that they lack while making it."""

    def __init__(self, view: View, policy: Policy, now: Now) -> None:
        self.view, self.policy, self.now = view, policy, now
        self.needs: dict[Question[Any], None] = {}
        self.look_again = math.inf  # In seconds from now.
        self._last_request_seen = max((each.seen for each in view.requests), default=0.0)

    def ask(self, question: Question[Answer], max_age: float) -> Fact[Answer]:
        """The answer, if it is recent and was sought after we saw the node's requests.

        One bar for all of them: an older request must not get its answer, and be approved, while
        a newer one still waits for the same.
        """
        seen = self.view.recall(question)
        if (
            seen is not None
            and seen.began >= self._last_request_seen
            and self.now.monotonic - seen.answered <= max_age
        ):
            return seen.fact
        self.needs[question] = None
        return NOT_OBSERVED

    def is_before(self, server_time: float) -> bool:
        """Whether that time is still to come. If so, the node is decided again then."""
        left = server_time - self.now.server
        if left > 0:
            self.look_again = min(self.look_again, left)
        return left > 0
