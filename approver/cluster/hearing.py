"""The loop around `decide`: decide, fetch what it lacks, decide again."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from approver.cluster.state import ClusterState
from approver.kube.errors import KubeError
from approver.model.facts import Observation, Unknown
from approver.model.policy import Policy
from approver.rules.decide import decide
from approver.rules.questions import Question
from approver.rules.verdict import Decision, Verdict
from approver.rules.waivers import NO_WAIVERS, Waivers

# An answer leads to a further question only a few times. Beyond that, answers are going stale.
MAX_ROUNDS = 8


class Witness(Protocol):
    async def observe(self, question: Question[Any]) -> Observation[Any]: ...


class Background(Protocol):
    """Finds answers that nobody should wait for, and wakes the node when it has one."""

    def recall(self, question: Question[Any]) -> Observation[Any] | None: ...

    def takes(self, question: Question[Any], node: str, hurried: bool) -> bool: ...


@dataclass(frozen=True, slots=True)
class Court:
    """All that it takes to decide on any node."""

    state: ClusterState
    policy: Callable[[], Policy]
    witness: Witness
    background: Background | None = None
    waivers: Waivers = NO_WAIVERS


class Hearing:
    """One node's case, with the answers that were fetched for it."""

    def __init__(self, court: Court, node: str) -> None:
        self.error: KubeError | None = None  # Why a question went unanswered, if one did.
        self.has_asked = False  # Whether a rule wanted anything that no cache holds.
        self.cpu_seconds = 0.0
        self._court, self._node = court, node
        self._answers: dict[Question[Any], Observation[Any]] = {}

    def decide(self) -> Decision:
        court, began = self._court, time.thread_time()
        now = court.state.now()
        view = court.state.view(self._node, self._recall, now.monotonic)
        decision = decide(view, court.policy(), now, court.waivers)
        self.cpu_seconds += time.thread_time() - began
        return decision

    async def settle(self, hurried: bool = False) -> Decision:
        """Decides with all that can be had now. `hurried` will not wait for a shared read."""
        decision, background = self.decide(), self._court.background
        for _ in range(MAX_ROUNDS):
            own = [
                question
                for question in decision.needs
                if not (background and background.takes(question, self._node, hurried))
            ]
            if not own:
                break
            await (self._fetch(own[0]) if len(own) == 1 else asyncio.gather(*map(self._fetch, own)))
            decision = self.decide()
        return decision

    def upholds(self, verdict: Verdict) -> bool:
        """Whether this very version of the request would be approved, on the same grounds, now."""
        return any(
            again.request == verdict.request and again.grounds == verdict.grounds
            for again in self.decide().approvals
        )

    def _recall(self, question: Question[Any]) -> Observation[Any] | None:
        self.has_asked, background = True, self._court.background
        return self._answers.get(question) or (background.recall(question) if background else None)

    async def _fetch(self, question: Question[Any]) -> None:
        try:
            self._answers[question] = await self._court.witness.observe(question)
        except KubeError as error:
            self.error, self._answers[question] = error, unanswered(error)


def unanswered(error: Exception) -> Observation[Any]:
    now = time.monotonic()
    return Observation(Unknown(str(error)), now, now)
