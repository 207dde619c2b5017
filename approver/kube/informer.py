"""Keeps a store equal to a collection on the API server: list, then watch, for ever."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Generic, NoReturn

import orjson
import structlog

from approver.kube.client import Client
from approver.kube.decoding import Json, decode
from approver.kube.errors import KubeError, StatusError, UnreachableError, has_code
from approver.kube.resource import Resource, VersionNotServedError
from approver.runtime.limiter import Backoff
from approver.runtime.store import R, Store
from approver.runtime.troubles import Troubles

FRESH_FOR = 45
WATCH_SECONDS = (20, 30)  # Short, because a quiet watch proves itself alive only by ending.
READ_GRACE = 5  # A watch that outlives its timeout by this much is half-open.
ABSENT_POLL = 5
RECONNECT = Backoff(first=0.2, longest=5)

log = structlog.get_logger()


def key_of(obj: Json) -> str:
    metadata = obj["metadata"]
    namespace = metadata.get("namespace")
    return f"{namespace}/{metadata['name']}" if namespace else str(metadata["name"])


class Mirror(Generic[R]):
    """Applies lists and watch events to a store. `read` returns None for what is not wanted."""

    def __init__(self, store: Store[R], read: Callable[[Json, R | None], R | None]) -> None:
        self.store = store
        self._read = read

    def collect(self, objects: list[Json], into: dict[str, R]) -> None:
        for obj in objects:
            key, record = self._shrink(obj)
            if record is not None:
                into[key] = record

    def apply(self, event: Json) -> str:
        """Returns the resourceVersion from which to resume after this event."""
        obj: Any = event.get("object")
        try:
            match event["type"]:
                case "ADDED" | "MODIFIED":
                    self.store.put(*self._shrink(obj))
                case "DELETED":
                    self.store.put(key_of(obj), None)
                case "ERROR":
                    raise StatusError(obj["code"], orjson.dumps(obj))
            return str(obj["metadata"]["resourceVersion"])
        except (KeyError, TypeError, AttributeError) as error:
            raise UnreachableError(f"the watch of {self.store.name} sent a non-event") from error

    def _shrink(self, obj: Json) -> tuple[str, R | None]:
        try:
            key, metadata = key_of(obj), obj["metadata"]
        except (KeyError, TypeError, AttributeError) as error:
            raise UnreachableError(f"one of the {self.store.name} came without a name") from error
        held = self.store.get(key)
        if held and (held.uid, held.version) == (
            metadata.get("uid"),
            metadata.get("resourceVersion"),
        ):
            return key, held
        return key, self._read(obj, held)


class Informer(Generic[R]):
    def __init__(self, client: Client, resource: Resource, mirror: Mirror[R]) -> None:
        self.resource, self.store = resource, mirror.store
        self.path: str | None = None  # None while the API is not served.
        self.tried = asyncio.Event()  # Set once the first list has ended, well or not.
        self._client, self._mirror = client, mirror
        self._resume_at: str | None = None  # None when only a list will do.
        self._listed = False

    async def run(self, troubles: Troubles) -> NoReturn:
        failures = 0
        while True:
            confirmed_at = self.store.confirmed_at
            try:
                await self._step(lambda: troubles.clear(self.store.name))
            except KubeError as error:
                failures = failures + 1 if self.store.confirmed_at == confirmed_at else 1
                self._recover(error, troubles)
                self.tried.set()
                await asyncio.sleep(max(error.retry_after, RECONNECT.delay(failures)))

    async def load(self, fresh_for: float = math.inf) -> None:
        """Lists once. An API that is not served is an empty collection that can be trusted."""
        path = await self.resource.locate(self._client)
        listed: dict[str, R] = {}
        version = None
        if path is not None:
            async for page in self._client.pages(path, self.resource.query):
                version = page["metadata"].get("resourceVersion")
                self._mirror.collect(page.pop("items"), listed)
        self.path, self._resume_at = path, version
        now = time.monotonic()
        self.store.replace(listed, now)
        self.store.trust(now, fresh_for)

    async def _step(self, on_success: Callable[[], None]) -> None:
        # A stale store is listed: a resumed watch would pass off the start of its backlog as the
        # present, and a quiet one would take half a minute to prove anything.
        if self._resume_at is None or self.store.doubt(time.monotonic()):
            was_served = self.path is not None if self._listed else None
            await self.load(FRESH_FOR)
            self._listed = True
            self.tried.set()
            if self.resource.custom and was_served != (self.path is not None):
                log.info("API found" if self.path else "API not served", api=self.store.name)
        if self.path is None:
            on_success()
            await asyncio.sleep(ABSENT_POLL)
        else:
            await self._watch(self.path, on_success)

    async def _watch(self, path: str, on_success: Callable[[], None]) -> None:
        seconds, began = random.randint(*WATCH_SECONDS), time.monotonic()
        query = {
            **self.resource.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resume_at or "",
            "timeoutSeconds": seconds,
        }
        async with aclosing(self._client.lines(path, query, seconds + READ_GRACE)) as lines:
            async for line in lines:
                if self.store.doubt(time.monotonic()):
                    return  # We were suspended, and this line may be as old as that.
                self._resume_at = self._mirror.apply(decode(line))
                self.store.trust(time.monotonic(), FRESH_FOR)
                on_success()
        if time.monotonic() - began < seconds - 1:
            raise _EndedEarlyError
        if not self.store.doubt(time.monotonic()):
            self.store.trust(time.monotonic(), FRESH_FOR)
            on_success()

    def _recover(self, error: KubeError, troubles: Troubles) -> None:
        if has_code(error, 404, 410, 504):  # The API went, or our resourceVersion is no good.
            self._resume_at = None
        if has_code(error, 403) or isinstance(error, VersionNotServedError):
            self.store.distrust(str(error))
        ordinary = has_code(error, 404, 410) or isinstance(error, _EndedEarlyError)
        if not ordinary or self.store.doubt(time.monotonic()):
            troubles.report(self.store.name, str(error))


class _EndedEarlyError(KubeError):
    """Ordinary when a server shuts down or a CRD changes, but it proves nothing."""

    def __init__(self) -> None:
        super().__init__("watches end early: check the timeouts of proxies on the way")
