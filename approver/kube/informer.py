"""Keeps a store equal to a collection on the API server: list, then watch, for ever."""

import asyncio
import math
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, Generic, NoReturn

import orjson
import structlog

from approver.kube.client import Client
from approver.kube.decoding import Json, decode
from approver.kube.errors import KubeError, StatusError, UnreachableError, has_code
from approver.kube.mirror import Mirror
from approver.kube.resource import Resource, VersionNotServedError
from approver.runtime.limiter import Backoff
from approver.runtime.store import R
from approver.runtime.troubles import Troubles

FRESH_FOR = 45
WATCH_SECONDS = (20, 30)  # Short, because a quiet watch proves itself alive only by ending.
READ_GRACE = 5  # A watch that outlives its timeout by this much is half-open.
SHORTEST_WATCH = 3
ORDINARY_FAILURES = 5
ABSENT_POLL = 5
CATCH_UP_SECONDS = 1
CATCH_UP_ROUNDS = 5
RECONNECT = Backoff(first=0.2, longest=5)

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"

log = structlog.get_logger()


class Informer(Generic[R]):
    def __init__(self, client: Client, resource: Resource, mirror: Mirror[R]) -> None:
        self.resource, self.store = resource, mirror.store
        self.path: str | None = None  # None while the API is not served.
        self.tried = asyncio.Event()  # Set once the first list has ended, well or not.
        self._client, self._mirror = client, mirror
        self._resume_at: int | None = None  # None when only a list will do.

    async def run(self, troubles: Troubles, give_up_on: tuple[int, ...] = ()) -> NoReturn:
        """Raises only for a status code in `give_up_on`."""
        failures = 0  # Since a watch last worked. A list that works does not end a backoff.

        def on_success() -> None:
            nonlocal failures
            failures = 0
            troubles.clear(self.store.name)

        while True:
            try:
                # After a failure, a short watch shows soon that all is well again.
                seconds = SHORTEST_WATCH if failures else random.randint(*WATCH_SECONDS)
                await self._step(seconds, on_success)
            except KubeError as error:
                if has_code(error, *give_up_on):
                    raise
                failures += 1
                self._recover(error, failures, troubles)
                self.tried.set()
                await asyncio.sleep(max(error.retry_after, RECONNECT.delay(failures)))

    async def load(self, fresh_for: float = math.inf) -> None:
        """Lists once. An API that is not served is an empty collection that can be trusted."""
        path = await self.resource.locate(self._client)
        listed: dict[str, R] = {}
        version = None
        if path is not None:
            async for page in self._client.pages(
                path, self.resource.query, self.resource.page_size
            ):
                version = _version(page)
                self._mirror.collect(page.pop("items"), listed)
        now = time.monotonic()
        if path or self.path:  # Still absent is no gap.
            self.store.replace(listed, now)
        self.path, self._resume_at = path, version
        self.store.trust(now, fresh_for)

    async def glance(self) -> None:
        """As `load`, but several times as quick, and too loose for anything to be approved by."""
        listed: dict[str, R] = {}
        self.path = await self.resource.locate(self._client)
        if self.path is not None:
            objects = await self._client.cached_items(self.path, self.resource.query)
            self._mirror.collect(objects, listed)
        self.store.replace(listed, time.monotonic())
        self.store.trust(time.monotonic(), math.inf)

    async def catch_up(self) -> None:
        """Returns once the store has every change made before the call, or raises KubeError.

        It watches over a new connection, beside the usual watch, which may be frozen.
        """
        unbroken_since, path = self.store.unbroken_since, self.resource.path()

        def position() -> int:
            is_unbroken = self.store.unbroken_since == unbroken_since < math.inf
            if self._resume_at is None or not is_unbroken:
                raise KubeError(f"the watch of {self.store.name} was interrupted")
            return self._resume_at

        async with self._client.apart() as client:
            # A consistent read, which a server that is cut off from etcd cannot answer.
            present = _version(await client.get(path, {**self.resource.query, "limit": 1}))
            for _ in range(CATCH_UP_ROUNDS):
                is_quiet = True
                async with aclosing(self._events(client, path, CATCH_UP_SECONDS)) as events:
                    async for event in events:
                        position()
                        self._advance(event)
                        is_quiet &= event.get("type") == "BOOKMARK"
                        if position() >= present:
                            return
                # Silence is no proof: the server's own watch cache may have stalled.
                if is_quiet and await self._newest_version(client) <= position():
                    return
        raise KubeError(f"the watch of {self.store.name} does not catch up")

    async def _newest_version(self, client: Client) -> int:
        """Of any object, by a consistent list. The list's own counts changes to other kinds too."""
        pages = client.pages(self.resource.path(), self.resource.query, 2000, accept=_METADATA_ONLY)
        return max([max(map(_version, page["items"]), default=0) async for page in pages])

    async def _step(self, seconds: int, on_success: Callable[[], None]) -> None:
        # A stale store is listed: a resumed watch would pass off the start of its backlog as the
        # present, and a quiet one would take half a minute to prove anything.
        if self._resume_at is None or self.store.trusted_for(time.monotonic()) < SHORTEST_WATCH + 1:
            was_absent = self.store.confirmed_at is not None and self.path is None
            await self.load(FRESH_FOR)
            self.tried.set()
            if was_absent != (self.path is None):
                log.info("API found" if self.path else "API not served", api=self.store.name)
        if self.path is None:
            on_success()
            await asyncio.sleep(ABSENT_POLL)
        else:
            await self._watch(self.path, seconds, on_success)

    async def _watch(self, path: str, seconds: int, on_success: Callable[[], None]) -> None:
        began = time.monotonic()
        # A quiet watch must end before the store goes stale under it.
        seconds = min(seconds, int(self.store.trusted_for(began)) - 1)
        async with aclosing(self._events(self._client, path, seconds)) as events:
            async for event in events:
                if self.store.doubt(time.monotonic()):
                    return  # We were suspended, and this line may be as old as that.
                self._advance(event)
                self.store.trust(time.monotonic(), FRESH_FOR)
                on_success()
        if time.monotonic() - began < seconds - 1:
            raise _EndedEarlyError
        if not self.store.doubt(time.monotonic()):
            self.store.trust(time.monotonic(), FRESH_FOR)
            on_success()

    async def _events(self, client: Client, path: str, seconds: int) -> AsyncGenerator[Json]:
        if self._resume_at is None:  # A watch from nowhere would never tell of what has gone.
            raise KubeError(f"{self.store.name} have not been listed")
        query = {
            **self.resource.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resume_at,
            "timeoutSeconds": seconds,
        }
        async with aclosing(client.lines(path, query, seconds + READ_GRACE)) as lines:
            async for line in lines:
                event = decode(line)
                if event.get("type") == "ERROR":
                    raise _status_error(event.get("object"))
                yield event

    def _advance(self, event: Json) -> None:
        """Two watches tell the same story, so whichever is behind can be passed over."""
        version = _version(event.get("object"))
        if self._resume_at is not None and version >= self._resume_at:
            self._mirror.apply(event)
            self._resume_at = version

    def _recover(self, error: KubeError, failures: int, troubles: Troubles) -> None:
        if not isinstance(error, _EndedEarlyError):
            # Resuming loses no event, but what we could not reach, a kubelet may not have either.
            self.store.unbroken_since = math.inf
        if failures > 1 and isinstance(error, UnreachableError):  # It may come back from a backup.
            self._resume_at = None
        if has_code(error, 404, 410, 504):  # The API went, or our resourceVersion is no good.
            self._resume_at = None
        if has_code(error, 403) or isinstance(error, VersionNotServedError):
            self.store.distrust(str(error))
        # A server whose cache is starting, as for a new CRD, answers 429.
        ordinary = has_code(error, 404, 410, 429) or isinstance(error, _EndedEarlyError)
        if not ordinary or failures > ORDINARY_FAILURES or self.store.doubt(time.monotonic()):
            troubles.report(self.store.name, str(error))


def _version(obj: Any) -> int:
    try:
        return int(obj["metadata"]["resourceVersion"])
    except (KeyError, TypeError, ValueError):
        raise UnreachableError("the API server sent something without a resourceVersion") from None


def _status_error(status: Any) -> StatusError:
    code = status.get("code") if isinstance(status, dict) else None
    return StatusError(code if isinstance(code, int) else 500, orjson.dumps(status))


class _EndedEarlyError(KubeError):
    """Ordinary when a server shuts down or a CRD changes, but it proves nothing."""

    def __init__(self) -> None:
        super().__init__("watches end early: check the timeouts of proxies on the way")
