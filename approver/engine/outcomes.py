"""What an engine reports. Each outcome is published once, to every subscriber."""

from collections.abc import Callable

from msgspec import Struct

from approver.rules.checks import Check
from approver.rules.verdict import Decision, Verdict, Wait


class Approved(Struct, frozen=True):
    verdict: Verdict


class Unconfirmed(Struct, frozen=True):
    """An approval was sent, and no reply says whether it was stored."""

    verdict: Verdict


class WouldApprove(Struct, frozen=True):
    """A dry run found a request that passes. It is published once for each request."""

    verdict: Verdict


class Evaluated(Struct, frozen=True):
    """A worker has finished with a node."""

    decision: Decision
    # Why requests that pass every rule were not approved, by their uid.
    blockers: dict[str, Check]
    # The decision's waits, in which a request that has a blocker is held for that reason.
    waits: list[Wait]

    @property
    def is_provisional(self) -> bool:
        """Whether the node waits for a fact that is still being fetched."""
        return bool(self.waits and self.decision.open_questions)


class EvaluationFailed(Struct, frozen=True):
    """A bug in the approver kept it from deciding on a node."""

    node: str
    error: Exception


class LeadershipChanged(Struct, frozen=True):
    """What was published about waiting nodes no longer holds."""


Outcome = Approved | Unconfirmed | WouldApprove | Evaluated | EvaluationFailed | LeadershipChanged


class OutcomeStream:
    """Subscribers are called in order, on the worker's task. They must not block or raise."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[Outcome], None]] = []

    def subscribe(self, *subscribers: Callable[[Outcome], None]) -> None:
        self._subscribers += subscribers

    def publish(self, outcome: Outcome) -> None:
        for subscriber in self._subscribers:
            subscriber(outcome)
