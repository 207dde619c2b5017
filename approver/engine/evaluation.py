"""The loop around the pure `decide`: decide, fetch the facts that it asks for, decide again."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.structs import replace

from approver.engine.state import ClusterState
from approver.kube.errors import KubeError
from approver.model.facts import Absent, Fact, Observation, Unknown
from approver.model.policy import Policy
from approver.model.request import Request, State
from approver.rules.decide import decide
from approver.rules.questions import LiveNode, LiveRead, Question, ReservedAddresses, SharedRead
from approver.rules.verdict import Decision, Verdict
from approver.rules.view import FindAnswer, View
from approver.rules.waivers import NO_WAIVERS, Waivers

# An answer leads to another question only a few times. More rounds mean that answers are expiring.
MAX_ROUNDS = 8
# A decision that is this new, with no other task run since, is itself the check before the send.
JUST_NOW = 0.002

_SELDOM_CHANGE = (ReservedAddresses, SharedRead)


class FactProvider(Protocol):
    async def fetch(self, question: Question[Any]) -> Observation[Any]:
        """Raises KubeError if the API server does not answer."""


class BackgroundProvider(Protocol):
    """Fetches answers that no worker should wait for, and requeues the node when it has one."""

    def find_answer(self, question: Question[Any]) -> Observation[Any] | None: ...

    def submit(self, question: Question[Any], node: str) -> bool:
        """Returns False for a question that it does not handle."""


@dataclass(frozen=True, slots=True)
class Evaluator:
    """Everything that is needed to decide on any node. The engine and the commands share it."""

    state: ClusterState
    policy: Callable[[], Policy]
    facts: FactProvider
    background: Sequence[BackgroundProvider] = ()
    waivers: Waivers = NO_WAIVERS

    def start(self, node: str) -> "Evaluation":
        return Evaluation(self, node)

    def find_answer(self, question: Question[Any]) -> Observation[Any] | None:
        for provider in self.background:
            if answer := provider.find_answer(question):
                return answer
        return None

    def judge_alone(self, request: Request, latest_shared: FindAnswer, fresh_at: float) -> Verdict:
        """For reports only. It ignores competing requests, and how old the shared reads are."""
        now = self.state.now()

        def find_answer(question: Question[Any]) -> Observation[Any] | None:
            if not isinstance(question, SharedRead):
                return self.find_answer(question)
            latest = latest_shared(question)
            return Observation(latest.fact if latest else Absent(), now.monotonic, now.monotonic)

        view = self.state.view(request.node, find_answer, fresh_at)
        return decide(replace(view, requests=(request,)), self.policy(), now).verdicts[0]

    async def judge_instead(self, request: Request, without_node: bool = False) -> Verdict:
        """For an imagined request, once the node's pending ones, and perhaps its Node, are gone."""

        def imagine(view: View) -> View:
            def find_answer(question: Question[Any]) -> Observation[Any] | None:
                if without_node and isinstance(question, LiveNode):
                    return Observation(Absent(), math.inf, math.inf)
                return view.find_answer(question)

            others = (each for each in view.requests if each.state is not State.PENDING)
            node = Absent() if without_node else view.node
            return replace(view, requests=(request, *others), node=node, find_answer=find_answer)

        decision = await Evaluation(self, request.node, imagine).decide_with_fetches()
        return next(each for each in decision.verdicts if each.request is request)


class Evaluation:
    """One node's evaluation, with the answers that were fetched for it."""

    def __init__(
        self, evaluator: Evaluator, node: str, imagine: Callable[[View], View] | None = None
    ) -> None:
        self.error: KubeError | None = None  # Why a fetch failed, if one did.
        self.used_only_caches = True
        self.used_failed_answer = False  # Of a background fetch, which another node may have begun.
        self.cpu_seconds = 0.0
        self._evaluator, self._node, self._imagine = evaluator, node, imagine
        self._answers: dict[Question[Any], Observation[Any]] = {}
        self._current: tuple[Decision, float] | None = None  # With its time, until we next yield.
        self._live_reads_expire = math.inf

    def decide(self) -> Decision:
        """Decides on the caches and the answers as they are now. It fetches nothing."""
        evaluator, began = self._evaluator, time.thread_time()
        now = evaluator.state.now()
        view = evaluator.state.view(self._node, self._find_answer, now.monotonic)
        view = self._imagine(view) if self._imagine else view
        decision = decide(view, evaluator.policy(), now, evaluator.waivers)
        took = time.monotonic() - now.monotonic
        # Reading the CPU clock invites the kernel to switch to another process, just before a send.
        self.cpu_seconds += took if 0 <= took < JUST_NOW / 2 else time.thread_time() - began
        self._current = None
        if decision.approvals:
            self._current = decision, now.monotonic
            # The loop runs its callbacks in order, so this runs before our task can resume.
            asyncio.get_running_loop().call_soon(self._forget_decision)
        return decision

    async def decide_with_fetches(self) -> Decision:
        """Repeats until only background questions are open, or for MAX_ROUNDS."""
        decision = self.decide()
        for _ in range(MAX_ROUNDS):
            questions = [each for each in decision.open_questions if not self._submit(each)]
            if not questions:
                break
            await self._fetch_all(questions)
            decision = self.decide()
        return decision

    async def refresh_live_reads(self) -> None:
        """Repeats the consistent reads that have expired while a write was waiting."""
        await self._fetch_all([each for each in self.decide().open_questions if each.is_awaited])

    def still_approves(self, verdict: Verdict) -> bool:
        """Whether this version of the request would be approved now, on the same grounds.

        Only another task can change a cache, the policy or an answer. In a burst none has run since
        the verdict, because a connection was free. After any wait, the node is decided again.
        """
        decision, decided_at = self._current or (None, 0.0)
        if decision is None or self._has_expired(decided_at):
            decision = self.decide()
        return any(
            again is verdict or (again.request, again.grounds) == (verdict.request, verdict.grounds)
            for again in decision.approvals
        )

    def _has_expired(self, decided_at: float) -> bool:
        now, stores = time.monotonic(), self._evaluator.state.client_rule_stores
        return (
            now - decided_at > JUST_NOW
            or now > self._live_reads_expire
            or any(each.stale_reason(now) for each in stores)
        )

    def _forget_decision(self) -> None:
        self._current = None

    def _submit(self, question: Question[Any]) -> bool:
        return any(each.submit(question, self._node) for each in self._evaluator.background)

    def _find_answer(self, question: Question[Any]) -> Observation[Any] | None:
        self.used_only_caches &= isinstance(question, _SELDOM_CHANGE)
        answer = self._answers.get(question) or self._evaluator.find_answer(question)
        if answer and isinstance(question, LiveRead):
            expires = answer.answered + question.max_age
            self._live_reads_expire = min(self._live_reads_expire, expires)
        elif answer and isinstance(question, SharedRead):
            self._answers[question] = answer  # It is usable for longer than it is handed out.
        self.used_failed_answer |= answer is not None and isinstance(answer.fact, Unknown)
        return answer

    async def _fetch_all(self, questions: list[Question[Any]]) -> None:
        if len(questions) == 1:  # The usual case, which needs no task.
            await self._fetch(questions[0])
        else:
            await asyncio.gather(*map(self._fetch, questions))

    async def _fetch(self, question: Question[Any]) -> None:
        self._forget_decision()  # A fetch need not yield.
        try:
            self._answers[question] = await self._evaluator.facts.fetch(question)
        except KubeError as error:
            self.error, self._answers[question] = error, unanswered(error)


def as_of_now(fact: Fact[Any]) -> Observation[Any]:
    now = time.monotonic()
    return Observation(fact, now, now)


def unanswered(error: Exception) -> Observation[Any]:
    return as_of_now(Unknown(str(error)))
