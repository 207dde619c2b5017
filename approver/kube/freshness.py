"""Proves that a cache is current.

A watch proves nothing by itself: its API server may be cut off from etcd, restored from a backup,
or far behind. So a consistent read names the present revision, and the cache counts as current,
as of the moment that read began, once an event or a bookmark reaches that revision. If none does,
a metadata-only list is compared with the cache.

While nothing needs a cache, it may rest: it is proven less often, and so goes stale in between.
"""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from approver.kube.client import Client
from approver.kube.errors import KubeError, OutOfDateError, has_code
from approver.kube.progress import Versions, WatchProgress, revision_of, versions_of
from approver.kube.resource import Query
from approver.kube.restore import RestoreDetector
from approver.runtime.limiter import Backoff
from approver.runtime.store import Store
from approver.runtime.tasks import set_within

FRESH_FOR: float = 45
PROVE_EVERY = (26.0, 29.0)
# With the wait for a bookmark, a rest ends after two of the longest watches of an idle cache.
REST_FOR: float = 53
SOUND_AT_REST: float = 110  # A watch that has stalled is reported after this at the latest.
WAKE_WITHIN: float = 15
# etcd reports its progress every 5 s, and a bookmark comes 2 s before a watch's timeout.
BOOKMARK_WAIT: float = 8
EVENT_WAIT: float = 3  # For events that a list shows to be on their way.
EVENT_WAIT_ON_BUDGET = 30  # It slows a flooded watch down, and a new list would be no quicker.
REST_PER_COMPARISON = 2  # Times its duration, so comparisons take a third of the time at most.
COMPARISON_PAGE_SIZE = 2000
SHORT_LIST = 100  # Listing this many costs little more than reading the revision.
LISTED_PER_SECOND = 20_000
BUSY_WATCH_WAIT = 0.05  # In a burst, the next event comes sooner than this.
QUICK_EVENT_WAIT = 0.5
QUICK_PROOF_TIMEOUT = 2  # Its connection may be as frozen as the watch's.
RETRY = Backoff(first=0.2, longest=5)

METADATA_ONLY = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


class Prover:
    """For one list and the watches that follow it."""

    def __init__(
        self,
        store: Store[Any],
        progress: WatchProgress,
        path: str,
        query: Query,
        is_idle: Callable[[], bool],
    ) -> None:
        self.error: KubeError | None = None  # Why the last attempt failed, if it did.
        self._store, self._progress, self._path, self._query = store, progress, path, query
        self._interval = random.uniform(*PROVE_EVERY)
        self._comparison_took = 0.0  # Zero while bookmarks suffice.
        self._rested_at = 0.0
        self._is_idle, self._is_woken = is_idle, False
        self.is_awake = asyncio.Event()  # It is clear from the start of a rest to the next proof.
        self.is_awake.set()

    @property
    def next_deadline(self) -> float:
        """When the next proof stops waiting for a bookmark. A watch should time out then."""
        return self._next_proof + REST_FOR * self._is_idle() + BOOKMARK_WAIT

    @property
    def _next_proof(self) -> float:
        interval = max(self._interval - self._comparison_took, self._interval / 4)
        return (self._store.synced_at or 0.0) + interval

    async def run(self, client: Client, restores: RestoreDetector) -> NoReturn:
        """Raises KubeError when it is time to list again."""
        failures = 0
        while True:
            if await self._wait_until(self._next_proof) and self._is_idle():
                await self._rest()
            try:
                as_of = await self._prove(client)
                # That read may take 10 s, in which a fresh cache must not lapse.
                if is_stale := self._store.stale_reason(time.monotonic()):
                    await restores.check_newest(self._path)
            except KubeError as error:
                if isinstance(error, OutOfDateError) or has_code(error, 403, 404):
                    raise
                self.error, failures = error, failures + 1
                self._progress.require_comparison()
                await asyncio.sleep(max(error.retry_after, RETRY.delay(failures)))
            else:
                self.error, failures, now = None, 0, time.monotonic()
                self._store.mark_synced(now, FRESH_FOR, age=now - as_of)
                self.is_awake.set()
                if not is_stale:
                    await restores.check_newest(self._path)

    def wake(self) -> None:
        if not self.is_awake.is_set() and not self._is_woken:
            self._is_woken = True
            self._progress.require_comparison()  # That waits for no bookmark.

    async def _rest(self) -> None:
        store, self._is_woken = self._store, False
        self.is_awake.clear()
        if store.synced_at is not None and not store.fault(time.monotonic()):
            store.rests_until = store.synced_at + SOUND_AT_REST
            await self._wait_until(self._next_proof + REST_FOR)
        store.rests_until = min(store.rests_until, time.monotonic() + WAKE_WITHIN)

    async def _wait_until(self, deadline: float) -> bool:
        """False if a comparison is needed sooner."""
        return not await set_within(self._progress.needs_comparison, deadline - time.monotonic())

    async def read_revision(self, client: Client) -> int:
        """A consistent read, which a server that is cut off from etcd cannot answer."""
        reached = self._progress.revision
        query = {**self._query, "limit": 1}
        present = revision_of(await client.get(self._path, query, METADATA_ONLY, limited=False))
        self._check_not_restored(present, reached)
        return present

    async def prove_quickly(self, client: Client) -> bool:
        """Whether the watch delivers all earlier changes at once. It waits for no bookmark."""
        progress, size = self._progress, len(self._progress.versions)
        listing_takes = size / LISTED_PER_SECOND
        with suppress(TimeoutError):
            async with asyncio.timeout(QUICK_PROOF_TIMEOUT + 10 * listing_takes):
                if size > SHORT_LIST:
                    # That is the revision of all of etcd, which a quiet watch does not reach.
                    present = await self.read_revision(client)
                    wait = min(listing_takes, max(BUSY_WATCH_WAIT, listing_takes / 4))
                    if await progress.wait_until(lambda: progress.revision >= present, wait):
                        return True
                return await self._agrees_with_a_list(client, QUICK_EVENT_WAIT)
        return False

    async def compare(self, client: Client) -> None:
        """Returns if the cache has all that a list has. The watch goes on meanwhile."""
        wait = EVENT_WAIT_ON_BUDGET if client.budget.is_limited else EVENT_WAIT
        if not await self._agrees_with_a_list(client, wait):
            raise OutOfDateError(f"the watch of {self._store.name} has missed changes")

    async def _agrees_with_a_list(self, client: Client, wait: float) -> bool:
        progress, reached = self._progress, self._progress.revision
        with progress.recording() as changes:
            present, listed = await self._list_versions(client)
            self._check_not_restored(present, reached)
            differing = {key for key, _ in listed.items() ^ progress.versions.items()}

            def agrees() -> bool:
                # An event from after the list makes its key newer than the list, not wrong.
                return all(
                    changes.get(key, 0) > present or listed.get(key) == progress.versions.get(key)
                    for keys in (differing, changes)
                    for key in keys
                )

            began = time.monotonic()
            while not agrees():
                if (waited := time.monotonic() - began) > wait:
                    return False
                # Not at each event: that would be quadratic.
                await asyncio.sleep(min(0.002 + waited / 2, EVENT_WAIT / 30))
        # An older event that is still on its way would undo what has just been proven.
        progress.revision = max(progress.revision, present)
        return True

    async def _prove(self, client: Client) -> float:
        """Returns the time as of which the cache is current."""
        progress, began = self._progress, time.monotonic()
        is_suspect = progress.needs_comparison.is_set
        if not is_suspect():
            present = await self.read_revision(client)
            left = began + BOOKMARK_WAIT - time.monotonic()
            await progress.wait_until(lambda: progress.revision >= present or is_suspect(), left)
            if progress.revision >= present and not is_suspect():
                self._comparison_took = 0.0
                return began

        await asyncio.sleep(self._rested_at - time.monotonic())
        progress.needs_comparison.clear()
        began = time.monotonic()
        await self.compare(client)
        self._comparison_took = time.monotonic() - began
        self._rested_at = time.monotonic() + REST_PER_COMPARISON * self._comparison_took
        return began

    async def _list_versions(self, client: Client) -> tuple[int, Versions]:
        revision, versions = 0, Versions()
        async for page in client.pages(
            self._path,
            self._query,
            COMPARISON_PAGE_SIZE,
            METADATA_ONLY,
            on_retry=self._progress.require_comparison,
            limited=False,
        ):
            revision = revision_of(page)
            versions |= versions_of(page.pop("items"))
        return revision, versions

    def _check_not_restored(self, present: int, reached: int) -> None:
        if present < reached:
            raise OutOfDateError(
                f"the revision of {self._store.name} went back, as after a restore of etcd"
            )
