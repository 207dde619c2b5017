"""Records one cluster's certificates, after its approvals and never in their way.

An entry is made from the CSR alone, and adding it twice changes nothing. So a new leader simply
records every issued CSR again.
"""

import asyncio
import math
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

import structlog

from approver.engine.engine import Engine
from approver.engine.outcomes import Approved, LeadershipChanged, Outcome
from approver.engine.write_gate import NotLeaderError
from approver.kube.errors import KubeError, has_code
from approver.model.duration import MINUTE
from approver.model.history import MAX_CERTIFICATES, with_entries
from approver.model.request import Kind, Request, State
from approver.reporting.history.cluster_histories import ClusterHistories, NoRoomError
from approver.reporting.history.entry import certified_node, entry_for
from approver.reporting.other_approvals import OtherApprovals
from approver.runtime.limiter import Backoff

DELAY = 2.0  # So a node that renews in a loop gets one write in this time, after all the others.
QUIET_FOR = 0.5  # A write waits this long after an approval, but never for longer.
MAX_UNWRITTEN_NODES = 20_000
LOOK_FOR_MACHINE_EVERY = 10.0
CLEAN_UP_EVERY = 10 * MINUTE
RETRY = Backoff(first=0.5, longest=60)

log = structlog.get_logger()


class _Unwritten(NamedTuple):
    due: float
    requests: dict[str, Request]  # By uid. They stay here even if the CSR is deleted.


class Recorder:
    def __init__(self, engine: Engine, histories: ClusterHistories, others: OtherApprovals) -> None:
        self.histories = histories
        self._engine, self._state, self._holds = engine, engine.cluster.state, others.holds
        self._unwritten: dict[str, _Unwritten] = {}  # By node, the longest waiting first.
        self._done: set[str] = set()  # The uids of the cached CSRs that need no write.
        self._scan_at, self._clean_up_at, self._approved_at = 0.0, 0.0, -math.inf
        self._failures, self._has_warned = 0, False
        self._changed = asyncio.Event()
        engine.outcomes.subscribe(self._on_outcome)

    @property
    def unwritten(self) -> int:
        return sum(len(each.requests) for each in self._unwritten.values())

    async def run(self) -> NoReturn:
        with (
            self._state.requests.subscribed(self._request_changed, self._changed.set),
            self._state.nodes.subscribed(None, self._changed.set),
            self.histories.all.store.subscribed(None, self._scan_soon),
        ):
            while True:
                self._changed.clear()
                next_step = await self._step()
                with suppress(TimeoutError):
                    delay = min(next_step - time.monotonic(), CLEAN_UP_EVERY)
                    async with asyncio.timeout(delay):
                        await self._changed.wait()

    async def _step(self) -> float:
        """Returns when it has more to do. Nothing that goes wrong here may stop the approvals."""
        try:
            return await self._do_what_is_due()
        except NotLeaderError:
            self._scan_at = 0.0
            return math.inf
        except KubeError as error:
            at_least = error.retry_after
        except Exception:
            at_least = MINUTE
            log.exception("history failed")
        self._failures += 1
        await asyncio.sleep(max(at_least, RETRY.delay(self._failures)))
        return 0.0

    async def _do_what_is_due(self) -> float:
        if not self._is_recording():
            self._unwritten.clear()
            self._done.clear()
            self._scan_at = 0.0
        if not (self._is_recording() and self.histories.all.is_fresh):
            return math.inf
        if time.monotonic() >= self._scan_at:
            self._scan_at = math.inf
            for request in self._state.requests.all():
                self._offer(request)
        for node, (due, _) in self._unwritten.items():
            if time.monotonic() >= due:
                await self._record(node)
            return due
        if time.monotonic() >= self._clean_up_at:
            self._clean_up_at = time.monotonic() + MINUTE  # If it fails, or cannot tell yet.
            if await self.histories.clean_up(self._let_approvals_go_first):
                self._clean_up_at = time.monotonic() + CLEAN_UP_EVERY
        return min(self._scan_at, self._clean_up_at)

    async def _record(self, node: str) -> None:
        await self._let_approvals_go_first()
        requests = list(self._unwritten.pop(node).requests.values())
        entries = [entry_for(each, self._holds.get(each.uid)) for each in requests]
        try:
            await self.histories.change(node, lambda history: with_entries(history, entries))
        except (KubeError, NoRoomError) as error:
            if isinstance(error, KubeError) and not has_code(error, 400, 413, 422):
                for request in requests:
                    self._add(node, request)
                raise
            self._drop(node, len(requests), str(error))
        self._failures = 0
        self._done |= {each.uid for each in requests if self._state.requests.get(each.name)}

    async def _let_approvals_go_first(self) -> None:
        has_just_approved = time.monotonic() - self._approved_at < QUIET_FOR
        if has_just_approved or self._engine.queue.has_urgent_work:
            await asyncio.sleep(QUIET_FOR)

    def _is_recording(self) -> bool:
        return self._engine.gate.may_write() and self.histories.all.is_served

    def _on_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, Approved):
            self._approved_at = time.monotonic()
        elif isinstance(outcome, LeadershipChanged):
            self._scan_soon()

    def _scan_soon(self) -> None:
        self._scan_at = 0.0
        self._changed.set()

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._done.discard(old.uid)
        if new and new.state is State.ISSUED and self._is_recording():
            self._offer(new)

    def _offer(self, request: Request) -> None:
        is_new = request.state is State.ISSUED and request.uid not in self._done
        node = certified_node(request) if is_new else None
        if node is None:
            return
        if not self.histories.may_have_one(node):  # Its Machine may name it only after the join.
            self._scan_at = min(self._scan_at, time.monotonic() + LOOK_FOR_MACHINE_EVERY)
            self._changed.set()
        elif node in self._unwritten or len(self._unwritten) < MAX_UNWRITTEN_NODES:
            self._add(node, request)
        else:
            self._drop(node, 1, f"{MAX_UNWRITTEN_NODES:,} other nodes wait to be recorded")

    def _add(self, node: str, request: Request) -> None:
        if not self._unwritten:
            self._changed.set()
        _, requests = self._unwritten.setdefault(node, _Unwritten(time.monotonic() + DELAY, {}))
        requests[request.uid] = request
        if len(requests) > len(Kind) * MAX_CERTIFICATES:  # The oldest would not be kept anyway.
            by_kind = [[each for each in requests.values() if each.kind is kind] for kind in Kind]
            commonest = max(by_kind, key=len)
            del requests[min(commonest, key=_issued_at).uid]

    def _drop(self, node: str, count: int, why: str) -> None:
        self.histories.all.writes["dropped"] += count
        if not self._has_warned:
            self._has_warned = True
            log.warning("certificate not recorded", node=node, problem=why)


def _issued_at(request: Request) -> float:
    return request.certificate.starts if request.certificate else 0.0
