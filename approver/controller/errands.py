"""Answers that no worker waits for: dials and shared reads. The answer wakes whoever asked."""

import asyncio
from typing import Any

from cachetools import TTLCache

from approver.cluster.hearing import unanswered
from approver.cluster.observer import Observer
from approver.controller.census import Census
from approver.kube.errors import KubeError
from approver.model.egress import OVN
from approver.model.facts import Known, Observation
from approver.rules.questions import LiveNode, NetworkType, Question
from approver.runtime.queue import WorkQueue
from approver.runtime.troubles import Troubles


class Errands:
    def __init__(
        self,
        observer: Observer,
        census: Census,
        queue: WorkQueue,
        troubles: Troubles,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.ovn_found = asyncio.Event()
        self._observer, self._census, self._queue = observer, census, queue
        self._troubles, self._tasks = troubles, tasks
        self._askers: dict[Question[Any], set[str]] = {}  # For each errand that is under way.
        self._answers: TTLCache[Question[Any], Observation[Any]] = TTLCache(50_000, ttl=60)

    def recall(self, question: Question[Any]) -> Observation[Any] | None:
        if isinstance(question, LiveNode):
            return self._census.recall(question.name)
        return self._answers.get(question)

    def takes(self, question: Question[Any], node: str, hurried: bool) -> bool:
        if isinstance(question, LiveNode):
            return not hurried and self._census.takes(question.name)
        if question not in self._askers:
            self._askers[question] = set()
            self._tasks.create_task(self._run(question), name=f"errand for {node}")
        self._askers[question].add(node)
        return True

    async def _run(self, question: Question[Any]) -> None:
        source = type(question).__name__
        try:
            answer = await self._observer.observe(question)
            self._troubles.clear(source)
        except KubeError as error:
            answer = unanswered(error)
            self._troubles.report(source, str(error))
        self._answers[question] = answer
        if question == NetworkType() and answer.fact == Known(OVN):
            self.ovn_found.set()
        for node in self._askers.pop(question):
            self._queue.wake(node)
