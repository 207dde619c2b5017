"""Answers that no worker waits for: dials and shared reads. The answer wakes whoever asked."""

import asyncio
from collections.abc import Callable
from typing import Any

import structlog
from cachetools import TTLCache

from approver.cluster.hearing import Background, Witness, unanswered
from approver.kube.errors import KubeError
from approver.model.facts import Observation, Unknown
from approver.rules.questions import LiveRead, Question
from approver.runtime.troubles import Troubles

ASK_AGAIN_AFTER = 5  # A failure must not be remembered for as long as an answer is.

log = structlog.get_logger()


class Errands:
    def __init__(
        self,
        witness: Witness,
        wake: Callable[[str], None],
        troubles: Troubles,
        tasks: asyncio.TaskGroup,
        live_reads: Background | None = None,
    ) -> None:
        """A live read is too short-lived for an errand. Its asker makes it, or `live_reads`."""
        self._witness, self._wake, self._live_reads = witness, wake, live_reads
        self._troubles, self._tasks = troubles, tasks
        self._askers: dict[Question[Any], set[str]] = {}  # For each errand that is under way.
        self._answers: TTLCache[Question[Any], Observation[Any]] = TTLCache(50_000, ttl=60)

    def recall(self, question: Question[Any]) -> Observation[Any] | None:
        if isinstance(question, LiveRead):
            return self._live_reads.recall(question) if self._live_reads else None
        return self._answers.get(question)

    def takes(self, question: Question[Any], node: str, hurried: bool) -> bool:
        if isinstance(question, LiveRead):
            return self._live_reads is not None and self._live_reads.takes(question, node, hurried)
        if question not in self._askers:
            self._askers[question] = set()
            self._tasks.create_task(self._run(question), name=f"errand for {node}")
        self._askers[question].add(node)
        return True

    async def _run(self, question: Question[Any]) -> None:
        source, pause = type(question).__name__, float(ASK_AGAIN_AFTER)
        try:
            answer = await self._witness.observe(question)
            self._troubles.clear(source)
        except KubeError as error:
            answer, pause = unanswered(error), max(pause, error.retry_after)
            self._troubles.report(source, str(error))
        except Exception as error:  # A fault of ours, met on one node, must not stop the rest.
            log.exception("cannot observe", question=source)
            answer = unanswered(error)
        self._answers[question], askers = answer, self._askers.pop(question)
        for node in askers:
            self._wake(node)
        if isinstance(answer.fact, Unknown):
            asyncio.get_running_loop().call_later(pause, self._forget, question, answer, askers)

    def _forget(self, question: Question[Any], failure: Observation[Any], askers: set[str]) -> None:
        if self._answers.get(question) is failure:
            del self._answers[question]
        for node in askers:
            self._wake(node)
