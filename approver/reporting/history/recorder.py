"""Records one cluster's certificates, after its approvals and never in their way.

An entry is made from the CSR alone, and adding it twice changes nothing. So a new leader simply
records every issued CSR again.
"""

import asyncio
import math
import time
from contextlib import suppress
from typing import NoReturn

import structlog

from approver.engine.engine import Engine
from approver.engine.outcomes import Approved, LeadershipChanged, Outcome
from approver.engine.write_gate import NotLeaderError
from approver.kube.errors import KubeError, has_code
from approver.model.duration import MINUTE
from approver.model.history import Entry, with_entries
from approver.model.request import Request, State
from approver.reporting.history.cluster_histories import ClusterHistories, NoRoomError
from approver.reporting.history.entry import certified_node, entry_for, with_hold
from approver.reporting.history.entry_queue import EntryQueue
from approver.reporting.other_approvals import OtherApprovals
from approver.runtime.limiter import Backoff

DELAY = 2.0  # So a node that renews in a loop gets one write in this time, after all the others.
QUIET_FOR = 0.5  # A write waits this long after an approval, but never for longer.
MAX_QUEUED = 2000  # The other certificates wait in their CSRs, for the next scan.
SCAN_AFTER = 10.0
CLEAN_UP_EVERY = 10 * MINUTE
AFTER_FAILURES = Backoff(first=0.1, longest=10)  # In a row, of any nodes.

log = structlog.get_logger()


class Recorder:
    def __init__(self, engine: Engine, histories: ClusterHistories, others: OtherApprovals) -> None:
        self.histories = histories
        self._engine, self._state, self._holds = engine, engine.cluster.state, others.holds
        self._queue = EntryQueue()
        self._taken: set[str] = set()  # The uids of the cached CSRs that are queued or written.
        self._failures = 0
        self._scan_at, self._clean_up_at, self._approved_at = 0.0, 0.0, -math.inf
        self._wakes_at, self._has_warned = 0.0, False
        self._changed = asyncio.Event()
        engine.outcomes.subscribe(self._on_outcome)

    @property
    def unwritten(self) -> int:
        return len(self._queue)

    async def run(self) -> NoReturn:
        with (
            self._state.requests.subscribed(self._request_changed, self._changed.set),
            self._state.nodes.subscribed(None, self._changed.set),
            self.histories.all.store.subscribed(None, self._scan_soon),
        ):
            while True:
                self._changed.clear()
                self._wakes_at = await self._step()
                with suppress(TimeoutError):
                    delay = min(self._wakes_at - time.monotonic(), CLEAN_UP_EVERY)
                    async with asyncio.timeout(delay):
                        await self._changed.wait()

    async def _step(self) -> float:
        """Returns when it has more to do. Nothing that goes wrong here may stop the approvals."""
        try:
            return await self._do_what_is_due()
        except NotLeaderError:
            self._start_over()
            return math.inf
        except KubeError as error:
            self._failures += 1
            await asyncio.sleep(max(error.retry_after, AFTER_FAILURES.delay(self._failures)))
        except Exception:
            log.exception("history failed")
            await asyncio.sleep(MINUTE)
        return 0.0

    async def _do_what_is_due(self) -> float:
        if not self._is_recording():
            self._start_over()
        if not (self._is_recording() and self.histories.all.is_fresh):
            return math.inf
        if time.monotonic() >= self._scan_at:
            await self._scan()
        if time.monotonic() >= self._queue.next_due():
            await self._let_approvals_go_first()
            await self._record(*self._queue.pop())
        if time.monotonic() >= self._clean_up_at:
            await self._clean_up()
        return min(self._scan_at, self._clean_up_at, self._queue.next_due())

    def _start_over(self) -> None:
        self._queue, self._taken, self._scan_at = EntryQueue(), set(), 0.0

    async def _scan(self) -> None:
        self._scan_at, client = math.inf, self._engine.cluster.client
        for name in [each.name for each in self._state.requests.all() if self._is_new(each)]:
            if request := self._state.requests.get(name):
                with client.charging():
                    self._offer(request)
            await asyncio.sleep(client.quota.debt if client.quota else 0)

    async def _clean_up(self) -> None:
        is_done = False
        try:
            is_done = await self.histories.clean_up(self._let_approvals_go_first)
        finally:
            self._clean_up_at = time.monotonic() + (CLEAN_UP_EVERY if is_done else SCAN_AFTER)

    async def _record(self, node: str, queued: list[Entry]) -> None:
        entries = [with_hold(each, self._holds.get(each.csr_uid)) for each in queued]
        try:
            await self.histories.change(node, lambda history: with_entries(history, entries))
        except (KubeError, NoRoomError) as error:
            if isinstance(error, KubeError) and not has_code(error, 400, 413, 422):
                self._queue.retry_later(node, queued, time.monotonic())
                raise
            self._drop(node, len(queued), str(error))
        self._queue.succeeded(node)
        self._failures = 0

    async def _let_approvals_go_first(self) -> None:
        has_just_approved = time.monotonic() - self._approved_at < QUIET_FOR
        if has_just_approved or self._engine.queue.has_urgent_work:
            await asyncio.sleep(QUIET_FOR)

    def _is_recording(self) -> bool:
        return self._engine.gate.may_write() and self.histories.all.is_served

    def _on_outcome(self, outcome: Outcome) -> None:
        # A node that is in the queue already may be renewing in a loop, which is no burst.
        if isinstance(outcome, Approved) and outcome.verdict.request.node not in self._queue:
            self._approved_at = time.monotonic()
        elif isinstance(outcome, LeadershipChanged):
            self._scan_soon()

    def _scan_soon(self) -> None:
        self._scan_at = 0.0
        self._changed.set()

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._taken.discard(old.uid)
        if new and self._is_new(new) and self._is_recording():
            if self._state.requests.is_replacing:  # All of a list arrives in one step.
                self._scan_soon()
            else:
                self._offer(new)

    def _is_new(self, request: Request) -> bool:
        return request.state is State.ISSUED and request.uid not in self._taken

    def _offer(self, request: Request) -> None:
        node = certified_node(request) if self._is_new(request) else None
        if node is None:
            return
        # In a fleet, its Machine may name it only after the join.
        if len(self._queue) < MAX_QUEUED and self.histories.may_have_one(node):
            self._queue.add(node, entry_for(request), time.monotonic() + DELAY)
            self._taken.add(request.uid)
        else:
            self._scan_at = min(self._scan_at, time.monotonic() + SCAN_AFTER)
        if min(self._scan_at, self._queue.next_due()) < self._wakes_at:
            self._changed.set()

    def _drop(self, node: str, count: int, why: str) -> None:
        self.histories.all.writes["dropped"] += count
        if not self._has_warned:
            self._has_warned = True
            log.warning("certificate not recorded", node=node, problem=why)
