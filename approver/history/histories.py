"""The cache of the histories, and the only code that changes one. A fleet's clusters share it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

import orjson

from approver.history.format import GROUP, PLURAL, Summary, read_summary
from approver.history.reader import INSTALL_THE_CRD
from approver.history.resource import histories_in
from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError, has_code
from approver.kube.informer import SLOW_ABSENT_POLL, Informer
from approver.kube.reflector import Reflector
from approver.kube.request import Guard
from approver.model.fields import Json
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.log import log
from approver.runtime.store import Cache, Store
from approver.runtime.tasks import set_within

INTERVAL = 0.005  # Between the starts of any two changes.
FIRST_LIST_WAIT = 2.0

_UPGRADE_THE_CRD = "Upgrade the CRD: the one that is installed allows too few entries."


class Histories:
    def __init__(self, client: Client, namespace: str) -> None:
        """An empty namespace is every one."""
        self.store = Store[Summary](f"{PLURAL}.{GROUP}", cluster=lambda each: [each.cluster])
        self.writes = Counter[str](written=0, failed=0, dropped=0)
        self.clock = client.clock
        self.wanted = asyncio.Event()  # A rule needs the list, so it must not wait.
        self._client = client
        reflector = Reflector(self.store, lambda obj, _: read_summary(obj))
        self._informer = Informer(client, histories_in(namespace), reflector, SLOW_ABSENT_POLL)
        self._turn = asyncio.Lock()  # It is fair, so the clusters of a fleet take turns.
        self._warned_of: set[int] = set()  # Status codes.
        self._has_warned_of_pruning = False

    @property
    def is_fresh(self) -> bool:
        return self.is_served and not self.store.stale_reason(time.monotonic())

    @property
    def is_served(self) -> bool:
        """Whether they could be listed the last time that the API server said."""
        return self._informer.path is not None

    @property
    def is_off(self) -> bool:
        """Whether the CRD or the permission is known to be missing. A slow list is neither."""
        return self.store.is_forbidden or (self.store.synced_at is not None and not self.is_served)

    async def wait_for_first_list(self) -> None:
        """Starts that list, and waits a moment for it."""
        self.wanted.set()
        await set_within(self._informer.first_list_ended, FIRST_LIST_WAIT)

    async def watch(self, errors: ErrorTracker, after: Cache) -> NoReturn:
        """An API server that is starting forbids everything. Once `after` is listed, it is up."""
        changed = asyncio.Event()
        with after.subscribed(lambda *_: None, changed.set):
            while after.stale_reason(time.monotonic()):
                changed.clear()
                await changed.wait()
        await self._informer.run_if_allowed(errors, so="no certificate history is kept")

    async def change(
        self, namespace: str, empty: Json, edit: Callable[[Json], Json], guard: Guard
    ) -> tuple[Json, int]:
        """Applies `edit` to the history that has the name of `empty`, or else to `empty`.

        Returns what is now stored, and about how many bytes it wrote. Raises KubeError, also for a
        conflict.
        """
        resource, name = histories_in(namespace), empty["metadata"]["name"]
        key = f"{namespace}/{name}"
        async with self._in_turn():
            may_exist = self.store.get(key) is not None or not self.is_fresh
            stored = await self._client.find(resource.path_of(name)) if may_exist else None
            edited = edit(stored or empty)
            if edited == (stored or empty):
                return edited, 0
            if stored is None:
                reply = await self._client.write("POST", resource.path(), edited, guard)
            else:
                reply = await self._client.write("PUT", resource.path_of(name), edited, guard)
            # The entries now leave their queue, and the rules must not miss them meanwhile.
            put = self.store.put_reply if self.store.get(key) else self.store.put
            put(key, read_summary(reply))
            self.writes["written"] += 1
            self._warn_if_pruned(edited, reply)
            return reply, len(orjson.dumps(edited))

    async def delete(self, namespace: str, history: Summary, guard: Guard) -> None:
        """Only if it is still as it is cached. Raises KubeError."""
        unchanged = {"preconditions": {"uid": history.uid, "resourceVersion": history.version}}
        path = histories_in(namespace).path_of(history.name)
        async with self._in_turn():
            await self._client.write("DELETE", path, unchanged, guard)

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        async with self._turn:  # Not held during the write, which may hang.
            await asyncio.sleep(INTERVAL)
        try:
            yield
        except KubeError as error:
            if not has_code(error, 404, 409):  # The cache was behind, or another was faster.
                self.note_failure(error)
            raise

    def _warn_if_pruned(self, sent: Json, stored: Json) -> None:
        if (pruned := sent.keys() - stored.keys()) and not self._has_warned_of_pruning:
            self._has_warned_of_pruning = True
            log.warning(
                "history CRD is out of date",
                missing_fields=sorted(pruned),
                so="a clone is reported only if one process sees all of its requests",
                next_step=INSTALL_THE_CRD,
            )

    def note_failure(self, error: KubeError) -> None:
        self.writes["failed"] += 1
        log.debug("history not written", problem=str(error))
        if not isinstance(error, StatusError) or error.code in self._warned_of:
            return
        self._warned_of.add(error.code)
        if error.code == 403 and " cannot " in error.detail:  # Admission can answer 403 too.
            log.warning("missing right", write=self.store.name, so="no certificate history is kept")
        else:
            is_full = "certificates: Too many" in error.detail
            step = {"next_step": _UPGRADE_THE_CRD} if is_full else {}
            log.warning("history refused", problem=error.detail, so="it is tried again", **step)
