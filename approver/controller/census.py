"""One names-only list of Nodes in place of a GET for each join, where that is cheaper."""

import asyncio
import time
from typing import Any, NoReturn

import structlog

from approver.cluster.state import NODES
from approver.kube.client import Client
from approver.kube.errors import KubeError, UnreachableError
from approver.model.facts import Absent, Observation
from approver.model.fields import Json, dig, items, text
from approver.model.node import Node
from approver.rules.questions import LiveNode, Question
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store

# A listed Node costs the API server a fifth of what a GET does, but joins stand still for the list,
# and one list serves about a thousand of them before it is too old.
MIN_BACKLOG = 32
NODES_PER_JOIN = 2
MAX_FLEET = 2000
USABLE_FOR = 1.8  # Of the 2 s that a live read lasts. The rest is for reaching the socket.
REST_AFTER_ERROR = 30

_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"

log = structlog.get_logger()


class Census:
    def __init__(self, client: Client, queue: WorkQueue, nodes: Store[Node]) -> None:
        self._client, self._queue, self._nodes = client, queue, nodes
        self._names: frozenset[str] = frozenset()
        self._absence: Observation[Node] | None = None  # Of every name that is not in `_names`.
        self._parked: list[str] = []
        self._wanted = asyncio.Event()
        self._resting = False

    def recall(self, question: Question[Any]) -> Observation[Node] | None:
        absence = self._absence
        if absence and time.monotonic() - absence.answered < USABLE_FOR and self._covers(question):
            return absence
        return None

    def takes(self, question: Question[Any], node: str, hurried: bool) -> bool:
        """Parks the node until the next list has come, unless a GET is the better way."""
        if hurried or self._resting or not self._covers(question):
            return False
        if not self._parked:
            backlog = self._queue.urgent
            if backlog < MIN_BACKLOG or len(self._nodes) > min(NODES_PER_JOIN * backlog, MAX_FLEET):
                return False
        self._parked.append(node)
        self._wanted.set()
        return True

    async def run(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            try:
                await self._take()
            except KubeError as error:
                log.debug("shared read failed", problem=str(error))
                self._resting = True
            self._wanted.clear()
            parked, self._parked = self._parked, []
            for name in parked:
                self._queue.wake(name)
            if self._resting:
                await asyncio.sleep(REST_AFTER_ERROR)
                self._resting = False

    def _covers(self, question: Question[Any]) -> bool:
        """A list of names can only tell that a Node is absent."""
        if not isinstance(question, LiveNode):
            return False
        return question.name not in self._names and self._nodes.get(question.name) is None

    async def _take(self) -> None:
        began = time.monotonic()
        query = {"includeObject": "None", "limit": str(2 * MAX_FLEET)}
        self._names = _names_in(await self._client.get(NODES.path(), query, accept=_TABLE))
        self._absence = Observation(Absent(), began, time.monotonic())


def _names_in(table: Json) -> frozenset[str]:
    """A name that we miss would count as absent, so only a whole, well-formed table will do."""
    columns = [text(column, "name") for column in items(table, "columnDefinitions")]
    names = [text(*items(row, "cells")[:1] or [None]) for row in items(table, "rows")]
    if columns[:1] != ["Name"] or not all(names) or dig(table, "metadata", "continue"):
        raise UnreachableError("the list of Nodes is not one whole table of names")
    return frozenset(names)
