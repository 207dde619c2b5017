"""Keeps a store equal to a collection on the API server: list, then watch, for ever.

About every 30 s it also checks that the store is current. `freshness.py` calls that a proof.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing, contextmanager, suppress
from enum import Enum, auto
from typing import Any, Generic, NoReturn

import orjson

from approver.kube import freshness
from approver.kube.client import Client
from approver.kube.decoding import Json
from approver.kube.errors import (
    FORBIDDEN_BACKOFF,
    KubeError,
    OutOfDateError,
    OverLimitError,
    StatusError,
    TooLargeError,
    has_code,
)
from approver.kube.freshness import Prover
from approver.kube.progress import WatchProgress, revision_of, versions_of
from approver.kube.reflector import Reflector
from approver.kube.resource import Resource, VersionNotServedError
from approver.kube.restore import RestoreDetector
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.limiter import Backoff
from approver.runtime.log import log
from approver.runtime.store import R
from approver.runtime.tasks import one_ahead, owning_tasks

# A shorter watch gets no bookmark, and a longer one outlasts the idle timeout of many proxies.
WATCH_SECONDS = (10, 30)
LONGEST_IDLE_WATCH = 45
WATCH_AFTER_FAILURE = 3  # A short watch shows soon that all is well again.
READ_GRACE = 5  # A watch that outlives its timeout by this much is half-open.
READ_AT_ONCE = 10  # Objects of a page, after which the other lists get to use their sockets.
ORDINARY_FAILURES = 5
ABSENT_POLL = 5
SLOW_ABSENT_POLL = 30  # For an API on which no approval depends.
CATCH_UP_SECONDS = 1
CATCH_UP_ROUNDS = 5
RECONNECT = Backoff(first=0.2, longest=5)


class InformerState(Enum):
    LISTING = auto()
    WATCHING = auto()
    ABSENT = auto()  # The API is not served, so the collection is empty.


class Informer(Generic[R]):
    def __init__(
        self,
        client: Client,
        resource: Resource,
        reflector: Reflector[R],
        absent_poll: float = ABSENT_POLL,
    ) -> None:
        self.resource, self.store = resource, reflector.store
        self.state = InformerState.LISTING
        self.path: str | None = None  # None while the API is not served.
        self.first_list_ended = asyncio.Event()  # It is set even if that list failed.
        self._client, self._reflector, self._absent_poll = client, reflector, absent_poll
        self._progress = WatchProgress()
        self.is_idle: Callable[[], bool] = lambda: False  # If it can be true, call `wake`.
        self._prover = self._new_prover()
        self._restores = RestoreDetector(client, resource, self.store)
        self._errors = ErrorTracker()
        self._failures = 0  # Since a watch last worked. A list that works does not end a backoff.
        self._error: KubeError | None = None  # The last error that is worth reporting.
        self._budget = client.budget
        if self._budget.is_limited:
            self.store.on_change.append(self._budget.new_cache_check(self.store))

    async def run(self, errors: ErrorTracker, give_up_on: tuple[int, ...] = ()) -> None:
        """Never returns. It raises only for a status code in `give_up_on`, or past a budget."""
        self._errors = errors
        async with owning_tasks() as tasks:
            tasks.create_task(self._report_staleness(), name=f"staleness of {self.store.name}")
            while True:
                try:
                    await self._step()
                except KubeError as error:
                    self.state = InformerState.LISTING
                    if has_code(error, *give_up_on):
                        raise
                    await self._back_off(error)

    async def run_if_allowed(self, errors: ErrorTracker, so: str) -> NoReturn:
        """For what no approval depends on. `so` says what is lost without the permission."""
        errors.optional.add(self.store.name)
        has_warned, refusals = False, 0
        while True:
            began = time.monotonic()
            with suppress(KubeError):
                await self.run(errors, give_up_on=(403,))
            errors.clear(self.store.name)
            self.store.is_forbidden = True
            self.store.mark_stale(f"{self.store.name} may not be listed")
            self.path = None
            self.first_list_ended.set()
            if not has_warned:
                has_warned = True
                log.warning("missing right", list_and_watch=self.store.name, so=so)
            refusals = 1 if time.monotonic() - began > 60 else refusals + 1
            await asyncio.sleep(FORBIDDEN_BACKOFF.delay(refusals))

    async def _step(self) -> None:
        """Runs until the state changes. Any KubeError leads back to LISTING."""
        match self.state:
            case InformerState.LISTING:
                was_absent = self.store.synced_at is not None and self.path is None
                await self.load(freshness.FRESH_FOR)  # To WATCHING, or to ABSENT.
                if was_absent != (self.path is None):
                    log.info("API found" if self.path else "API not served", api=self.store.name)
            case InformerState.WATCHING:
                async with owning_tasks() as tasks:
                    proving = self._prover.run(self._client, self._restores)
                    tasks.create_task(proving, name=self.store.name)
                    await self._keep_watching()
            case InformerState.ABSENT:
                self._succeeded()
                await asyncio.sleep(self._absent_poll)
                self.state = InformerState.LISTING

    async def load(self, fresh_for: float = math.inf) -> None:
        """Lists once. An API that is not served counts as an empty collection."""
        began = time.monotonic()  # A list is as old as its first page.
        path = await self.resource.locate(self._client)
        progress = WatchProgress()
        with self._noting_refusal():
            listed = {} if path is None else await self._list(path, progress)
        now = time.monotonic()
        if path or self.path:  # If the API is still not served, keep `watched_since`.
            with self._budget.charging():
                self.store.replace(listed, now)
        self.path, self._progress = path, progress
        self._prover = self._new_prover()
        self.state = InformerState.WATCHING if path else InformerState.ABSENT
        self.store.mark_synced(now, fresh_for, age=now - began)
        self.first_list_ended.set()

    def _new_prover(self) -> Prover:
        path, query = self.path or "", self.resource.query
        return Prover(self.store, self._progress, path, query, lambda: self.is_idle())

    async def _list(self, path: str, progress: WatchProgress) -> dict[str, R]:
        budget, listed = self._budget, dict[str, R]()
        check_size = budget.new_cache_check(self.store)
        await self._restores.check_suspects(path)
        before = list(self.store.items())
        pages = self._client.pages(
            path,
            self.resource.query,
            self.resource.page_size,
            on_retry=progress.require_comparison,
            projection=self._reflector.projection,
        )
        # The server prepares the next page while we read this one, unless a budget sets the pace.
        async with aclosing(pages if budget.is_limited else one_ahead(pages)) as arriving:
            async for page in arriving:
                progress.revision = progress.watch_position = revision_of(page)
                objects = page.pop("items")
                for start in range(0, len(objects), READ_AT_ONCE):
                    some, collected = objects[start : start + READ_AT_ONCE], dict[str, R]()
                    with budget.charging():
                        progress.versions |= versions_of(some)
                        self._reflector.collect(some, collected)
                    listed |= collected
                    for record in collected.values():
                        check_size(None, record)
                    await budget.admit(len(some))
                    await asyncio.sleep(0)
        await self._restores.check_list(path, progress.revision, before, listed.items())
        return listed

    async def list_cached(self) -> None:
        """Like `load`, from the API server's cache. It may lag, so it is not for approvals."""
        listed: dict[str, R] = {}

        def collect(objects: Iterable[Json]) -> None:
            self._reflector.collect(objects, listed)

        self.path = await self.resource.locate(self._client)
        if self.path is not None:
            with self._noting_refusal():
                query, projection = self.resource.query, self._reflector.projection
                collect(await self._client.cached_items(self.path, query, projection, collect))
        self.store.replace(listed, time.monotonic())
        self.store.mark_synced(time.monotonic(), math.inf)

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except KubeError as error:
            self.store.is_forbidden |= has_code(error, 403)
            raise
        self.store.is_forbidden = False

    def compare_soon(self) -> None:
        """For a caller that has read something which the store lacks."""
        self._progress.require_comparison()

    def wake(self) -> asyncio.Event:
        """Ends a rest. The event is set once the cache is proven again, which may be never."""
        self._prover.wake()
        return self._prover.is_awake

    async def catch_up(self) -> None:
        """Returns once the store has every change made before the call, or raises KubeError.

        If the usual watch is not quick to show that, it may be frozen. Another one then runs
        beside it, over a new connection.
        """
        watched_since = self.store.watched_since

        def check_uninterrupted() -> None:
            is_watching = self.state is InformerState.WATCHING and watched_since < math.inf
            if not is_watching or self.store.watched_since != watched_since:
                raise KubeError(f"the watch of {self.store.name} was interrupted")

        check_uninterrupted()
        try:
            if not await self._prover.prove_quickly(self._client):
                await self._watch_beside(check_uninterrupted)
        except OutOfDateError:
            self.compare_soon()
            raise
        check_uninterrupted()

    async def _watch_beside(self, check_uninterrupted: Callable[[], None]) -> None:
        async with self._client.separate() as client:
            present = await self._prover.read_revision(client)
            for _ in range(CATCH_UP_ROUNDS):
                is_quiet = True
                async with aclosing(self._events(client, CATCH_UP_SECONDS)) as events:
                    async for event in events:
                        check_uninterrupted()
                        self._apply(event)
                        is_quiet &= event.get("type") == "BOOKMARK"
                        if self._progress.watch_position >= present:
                            return
                if is_quiet:  # Silence is no proof: the server's watch cache may have stalled.
                    await self._prover.compare(client)
                    return
        raise KubeError(f"the watch of {self.store.name} does not catch up")

    async def _keep_watching(self) -> NoReturn:
        """Raises KubeError when the watch cannot be resumed."""
        while True:
            try:
                await self._watch()
            except KubeError as error:
                # We lost the permission, the API was removed, or our resourceVersion is unusable.
                if has_code(error, 403, 404, 410, 504):
                    raise
                if isinstance(error, TooLargeError) and self._budget.is_limited:
                    raise OverLimitError(str(error)) from None
                self._progress.require_comparison()
                await self._back_off(error)

    async def _watch(self) -> None:
        began, seconds = time.monotonic(), self._watch_seconds()
        async with aclosing(self._events(self._client, seconds)) as events:
            async for event in events:
                self._apply(event)
                self._succeeded()
        if time.monotonic() - began < seconds - 1:
            raise _EndedEarlyError
        self._succeeded()

    def _watch_seconds(self) -> int:
        """A quiet watch gets a bookmark just before it ends, so end it when a proof needs one."""
        if self._failures:
            return WATCH_AFTER_FAILURE
        shortest, longest = WATCH_SECONDS
        longest = LONGEST_IDLE_WATCH if self.is_idle() else longest
        left = round(self._prover.next_deadline - time.monotonic())
        return max(shortest, left if left <= longest else left // 2)

    async def _events(self, client: Client, seconds: int) -> AsyncGenerator[Json]:
        assert self.path is not None
        projection = self._reflector.projection
        query = {
            **self.resource.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._progress.watch_position,
            "timeoutSeconds": seconds,
        }
        async with aclosing(client.lines(self.path, query, seconds + READ_GRACE)) as lines:
            async for line in lines:
                event = client.decode(line, projection.event if projection else None)
                del line  # See `Client.lines`.
                await self._budget.admit(1)
                await self._budget.take_turn()
                if event.get("type") == "ERROR":
                    raise _status_error(event.get("object"))
                self._budget.check_metadata(event.get("object"))
                yield event

    def _apply(self, event: Json) -> None:
        if self._progress.is_skipped(event):
            # An object came and went unseen, so the cache has not shown every change.
            self.store.watched_since = max(self.store.watched_since, time.monotonic())
        if self._progress.advance(event):
            with self._budget.charging():
                self._reflector.apply(event)
        self._budget.check_count(self._progress.tracked, self.store.name)

    def _succeeded(self) -> None:
        if self._failures:
            self._failures, self._error = 0, None
            self._report()

    async def _back_off(self, error: KubeError) -> None:
        self._failures += 1
        if not isinstance(error, _EndedEarlyError):
            # Kubelets may have been unable to file CSRs meanwhile, so settle times start again.
            self.store.watched_since = math.inf
        if has_code(error, 403) or isinstance(error, VersionNotServedError | OutOfDateError):
            self.store.mark_stale(str(error))
        # A server whose cache is starting, as for a new CRD, answers 429.
        ordinary = has_code(error, 404, 410, 429) or isinstance(error, _EndedEarlyError)
        if not ordinary or self._failures > ORDINARY_FAILURES or self.store.fault(time.monotonic()):
            self._error = error
            self._report()
        self.first_list_ended.set()
        await asyncio.sleep(max(error.retry_after, RECONNECT.delay(self._failures)))

    async def _report_staleness(self) -> NoReturn:
        """A task of its own, because a list or a proof may hang for longer than a proof lasts."""
        await self.first_list_ended.wait()
        while True:
            if reason := self.store.fault(time.monotonic()):
                self.store.mark_stale(reason)
            self._report()
            longest = freshness.FRESH_FOR  # A rest can be cut short meanwhile.
            await asyncio.sleep(min(self.store.sound_for(time.monotonic()), longest) or 1)

    def _report(self) -> None:
        name = self.store.name
        if self.store.is_forbidden and name in self._errors.optional:
            return
        if self._error:
            self._errors.report(name, str(self._error))
        elif reason := self.store.fault(time.monotonic()):
            cause = self._prover.error or "check the API server's load, and its connection to etcd"
            self._errors.report(name, f"{reason}: {cause}")
        else:
            self._errors.clear(name)


def _status_error(status: Any) -> StatusError:
    code = status.get("code") if isinstance(status, dict) else None
    return StatusError(code if isinstance(code, int) else 500, orjson.dumps(status))


class _EndedEarlyError(KubeError):
    """Ordinary when a server shuts down or a CRD changes."""

    def __init__(self) -> None:
        super().__init__("watches end early: check the timeouts of proxies on the way")
