"""The cache of the histories, and the only code that changes one. A fleet's clusters share it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

import orjson
import structlog

from approver.kube.client import Client
from approver.kube.connector import Guard
from approver.kube.errors import KubeError, has_code
from approver.kube.informer import SLOW_ABSENT_POLL, Informer
from approver.kube.reflector import Reflector
from approver.model.fields import Json
from approver.model.history import GROUP, PLURAL, Summary, read_summary
from approver.reporting.history.resource import histories_in
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.store import Store

INTERVAL = 0.005  # Between any two changes.

log = structlog.get_logger()


class Histories:
    def __init__(self, client: Client, namespace: str) -> None:
        """An empty namespace is every one."""
        self.store = Store[Summary](f"{PLURAL}.{GROUP}", cluster=lambda each: [each.cluster])
        self.writes = Counter[str](written=0, failed=0, dropped=0)
        self.clock = client.clock
        self._client = client
        reflector = Reflector(self.store, lambda obj, _: read_summary(obj))
        self._informer = Informer(client, histories_in(namespace), reflector, SLOW_ABSENT_POLL)
        self._turn = asyncio.Lock()  # It is fair, so the clusters of a fleet take turns.
        self._has_warned = False

    @property
    def is_fresh(self) -> bool:
        return self.is_served and not self.store.stale_reason(time.monotonic())

    @property
    def is_served(self) -> bool:
        """Whether they could be listed the last time that the API server said."""
        return self._informer.path is not None

    async def watch(self, errors: ErrorTracker) -> NoReturn:
        await self._informer.run_if_allowed(errors, so="no certificate history is kept")

    async def change(
        self, namespace: str, empty: Json, edit: Callable[[Json], Json], guard: Guard
    ) -> int:
        """Applies `edit` to the history that has the name of `empty`, or else to `empty`.

        Returns about how many bytes it wrote. Raises KubeError, also for a conflict.
        """
        resource, name = histories_in(namespace), empty["metadata"]["name"]
        async with self._in_turn():
            is_cached = self.store.get(f"{namespace}/{name}") is not None
            stored = await self._client.find(resource.path_of(name)) if is_cached else None
            edited = edit(stored or empty)
            if edited == (stored or empty):
                return 0
            if stored is None:
                await self._client.write("POST", resource.path(), edited, guard)
            else:
                await self._client.write("PUT", resource.path_of(name), edited, guard)
            self.writes["written"] += 1
            return len(orjson.dumps(edited))

    async def delete(self, namespace: str, history: Summary, guard: Guard) -> None:
        """Only if it is still as it is cached. Raises KubeError."""
        unchanged = {"preconditions": {"uid": history.uid, "resourceVersion": history.version}}
        path = histories_in(namespace).path_of(history.name)
        async with self._in_turn():
            await self._client.write("DELETE", path, unchanged, guard)

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        async with self._turn:
            try:
                yield
            except KubeError as error:
                self._note_failure(error)
                raise
            finally:
                await asyncio.sleep(INTERVAL)

    def _note_failure(self, error: KubeError) -> None:
        if has_code(error, 404, 409):  # The cache was behind, or another release was faster.
            return
        self.writes["failed"] += 1
        if has_code(error, 403) and not self._has_warned:
            self._has_warned = True
            log.warning("missing right", write=self.store.name, so="no certificate history is kept")
        log.debug("history not written", problem=str(error))
