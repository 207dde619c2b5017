"""Records one cluster's certificates, after its approvals and never in their way.

An entry or a use is made from the CSR alone, and adding it twice changes nothing. So a new leader
simply records every CSR again.
"""

import asyncio
import math
import time
from collections import Counter
from contextlib import closing, suppress

from approver.engine.engine import Engine
from approver.engine.outcomes import Approved, LeadershipChanged, Outcome
from approver.engine.write_gate import NotLeaderError
from approver.history.cluster_histories import ClusterHistories, NoRoomError
from approver.history.entry import certified_node, entry_for, with_hold
from approver.history.format import with_entries
from approver.history.past_certificates import past_certificates
from approver.history.unwritten import UnwrittenEntries
from approver.history.uses import read_clones, with_uses
from approver.kube.errors import KubeError, has_code
from approver.model.duration import MINUTE
from approver.model.facts import Absent, Fact, Unknown
from approver.model.fields import Json
from approver.model.request import Request, State
from approver.reporting.certificate_uses import uses_in
from approver.reporting.clones import CloneReports
from approver.reporting.other_approvals import OtherApprovals
from approver.rules.questions import HISTORY_FORBIDDEN, PastCertificates
from approver.runtime.limiter import Backoff
from approver.runtime.log import log
from approver.runtime.queue import WorkQueue
from approver.runtime.tasks import owning_tasks, set_within

DELAY = 2.0  # So a node that renews in a loop gets one write in this time, after all the others.
QUIET_FOR = 0.5  # A write waits this long after an approval, but never for longer.
MAX_QUEUED = 2000  # The other certificates wait in their CSRs, for the next scan.
SCAN_AFTER = 10.0
CLEAN_UP_EVERY = 10 * MINUTE
RETRY = Backoff(first=0.5, longest=60)  # For each node.
AFTER_FAILURES = Backoff(first=0.1, longest=10)  # In a row, of any nodes.
USUAL_CONFLICTS = 3  # In a row. More are a refusal.
# A stop: within a pod's 30 s, and with time left to release the Lease.
FINISH_WITHIN, AWAIT_SIGNER, FINISH_POLL = 15.0, 3.0, 0.1
FORBIDDEN_IN_DOUBT = 2 * MINUTE  # An API server that restarts forbids everything for a moment.

# Keys of the workqueue, beside the nodes. No node can have such a name.
_SCAN, _CLEAN_UP = "(scan)", "(clean up)"


class Recorder:
    def __init__(
        self,
        engine: Engine,
        histories: ClusterHistories,
        others: OtherApprovals,
        entries: UnwrittenEntries,
        clones: CloneReports,
    ) -> None:
        """In a fleet, `entries` outlasts a Cluster's engine."""
        self.histories, self._entries, self._others = histories, entries, others
        # A node whose writes fail comes after those not yet tried.
        self._queue: WorkQueue = WorkQueue(
            is_urgent=lambda key: not self._queue.failures(key), shards=1, backoff=RETRY
        )
        self._engine, self._state, self._holds = engine, engine.cluster.state, others.holds
        # The cached CSRs that are queued or written, by uid, and whether each was issued by then.
        self._taken: dict[str, bool] = {}
        self._clones = clones
        # By node, the clones in writes that got no reply, and so may have been stored.
        self._sent_clones: dict[str, set[frozenset[str]]] = {}
        self._failures = 0
        self._approved_at = -math.inf
        self._is_scan_planned = self._has_warned = False
        self._changed = asyncio.Event()
        self._working: asyncio.Task[None] | None = None
        engine.outcomes.subscribe(self._on_outcome)

    @property
    def unwritten(self) -> int:
        """A former leader keeps its queue for its next term, but has nothing to do."""
        return len(self._entries) if self._is_recording() else 0

    async def past_certificates(self, node: str) -> Fact[PastCertificates]:
        """Answers the rules from memory."""
        histories = self.histories.all
        if not histories.is_fresh:
            await histories.wait_for_first_list()
        history, now = self.histories.find(node), time.monotonic()
        was_just_listed = now - (histories.store.synced_at or -math.inf) < FORBIDDEN_IN_DOUBT
        if histories.store.is_forbidden and not (history and was_just_listed):
            return HISTORY_FORBIDDEN
        if stale := histories.store.stale_reason(now):
            return Unknown(stale)
        if not histories.is_served:
            return Absent("The CRD of the certificate history is not installed")
        requests = self._state.requests.find("node", node)
        return past_certificates(
            history, requests, self._entries.of(node), self._entries.uses_of(node)
        )

    async def run(self) -> None:
        """Never returns. It goes on queueing while `finish` writes."""
        self._scan_soon()
        self._queue.add(_CLEAN_UP)
        for node in self._entries.nodes():
            self._queue.add_after(node, DELAY)
            self._promote_if_against_rules(node)
        with (
            closing(self._queue),
            self._state.requests.subscribed(self._request_changed, self._changed.set),
            self._state.nodes.subscribed(None, self._changed.set),
            self.histories.all.store.subscribed(None, self._scan_soon),
        ):
            async with owning_tasks() as tasks:
                self._working = tasks.create_task(self._work(), name="history writes")
                await asyncio.Future()

    async def finish(self) -> None:
        """For a stop: writes what is queued, and first what the next leader could not know."""
        if self._working:
            self._working.cancel()  # It may be in a backoff, or in a write that hangs.
        with suppress(TimeoutError, NotLeaderError):
            async with asyncio.timeout(FINISH_WITHIN):
                await self._write_all()
        if self.unwritten:
            log.warning(
                "stopped before all certificates were recorded",
                unwritten=len(self._entries),
                against_rules=sum(map(self._entries.against_rules, self._entries.nodes())),
                so="the next leader records those whose CSR still exists, without a verdict",
            )

    async def _write_all(self) -> None:
        signed_by, tries = time.monotonic() + AWAIT_SIGNER, Counter[str]()
        while self._is_recording():
            # What the next leader can find again gets one try, so that it is not kept waiting.
            left = [
                each for each in self._entries.nodes() if not tries[each] or self._only_here(each)
            ]
            is_early = self._others.is_looking_again or (not left and self._awaits_signer())
            if is_early and time.monotonic() < signed_by:
                await asyncio.sleep(FINISH_POLL)
                continue
            if not left:
                return
            node = min(
                left,
                key=lambda each: (
                    tries[each] // USUAL_CONFLICTS,
                    not self._entries.against_rules(each),
                    not self._only_here(each),
                ),
            )
            try:
                await self._record(node)
            except KubeError:
                tries[node] += 1
                if self._only_here(node):
                    await asyncio.sleep(FINISH_POLL)

    def _only_here(self, node: str) -> bool:
        entries = self._entries.of(node)
        return any(each.held_as or each.csr_uid not in self._taken for each in entries)

    def _awaits_signer(self) -> bool:
        """Whether a request that was approved against the rules has no certificate yet."""
        return any(
            each.state is State.APPROVED and (hold := self._holds.get(each.uid)) and hold.is_refusal
            for each in self._state.requests.all()
        )

    async def _work(self) -> None:
        """Nothing that goes wrong here may stop the approvals."""
        while True:
            async with self._queue.take() as key:
                await self._wait_until_recording()
                try:
                    await self._do(key)
                except NotLeaderError:
                    self._queue.add(key)
                except KubeError as error:
                    self._failures += 1
                    backoff = AFTER_FAILURES.delay(self._failures)
                    await asyncio.sleep(max(error.retry_after, backoff))
                except Exception:
                    log.exception("history failed")
                    self._queue.retry(key)
                    await asyncio.sleep(MINUTE)
                self._promote_if_against_rules(key)
            await asyncio.sleep(0)  # Neither taking a key nor its work need yield.

    async def _wait_until_recording(self) -> None:
        while not (self._is_recording() and self.histories.all.is_fresh):
            if self.histories.all.is_off:  # What was written may be gone with the CRD.
                self._taken.clear()
            self._changed.clear()
            await set_within(self._changed, CLEAN_UP_EVERY)

    async def _do(self, key: str) -> None:
        if key == _SCAN:
            await self._scan()
        elif key == _CLEAN_UP:
            await self._clean_up()
        else:
            await self._let_approvals_go_first()
            await self._record(key)

    async def _scan(self) -> None:
        self._is_scan_planned, client = False, self._engine.cluster.client
        for name in [each.name for each in self._state.requests.all() if self._is_new(each)]:
            if request := self._state.requests.get(name):
                with client.budget.charging():
                    self._offer(request)
            await asyncio.sleep(client.budget.debt)

    async def _clean_up(self) -> None:
        is_done = False
        try:
            is_done = await self.histories.clean_up(self._let_approvals_go_first)
        finally:
            self._queue.add_after(_CLEAN_UP, CLEAN_UP_EVERY if is_done else SCAN_AFTER)

    async def _record(self, node: str) -> None:
        """Raises KubeError, and the entries then stay queued, whatever the refusal."""
        histories, unwritten = self.histories, self._entries.of(node)
        entries = [with_hold(each, self._holds.get(each.csr_uid)) for each in unwritten]
        uses = self._entries.uses_of(node)
        now = min(time.time(), histories.all.clock.now())  # Either may be wrong.

        def edit(history: Json) -> Json:
            edited, found = with_uses(with_entries(history, entries, now), uses, now)
            for clone in found:
                self._sent_clones.setdefault(node, set()).add(clone.pair)
            return edited

        try:
            self._report_clones(node, await histories.change(node, edit))
        except KubeError as error:
            self._queue.retry(node)
            if has_code(error, 404, 409) and self._queue.failures(node) > USUAL_CONFLICTS:
                histories.all.note_failure(error)
            raise
        except NoRoomError as error:
            self._drop(node, len(entries), str(error))
        self._entries.remove(node, entries, uses)
        self._queue.forget(node)
        self._failures = 0
        if self._entries.has(node):
            self._queue.add_after(node, DELAY)

    def _report_clones(self, node: str, stored: Json) -> None:
        """Only the write that adds a pair reports it, so no other leader will."""
        clones, sent = read_clones(stored), self._sent_clones.pop(node, ())
        for clone in clones:
            if clone.pair in sent:
                self._clones.report(node, clone)
        self._clones.note_reported(clones)

    def _promote_if_against_rules(self, node: str) -> None:
        if self._entries.against_rules(node):
            self._queue.promote(node)

    async def _let_approvals_go_first(self) -> None:
        has_just_approved = time.monotonic() - self._approved_at < QUIET_FOR
        if has_just_approved or self._engine.queue.has_urgent_work:
            await asyncio.sleep(QUIET_FOR)

    def _is_recording(self) -> bool:
        return self.histories.may_write() and not self.histories.all.is_off

    def _on_outcome(self, outcome: Outcome) -> None:
        # A node that is in the queue already may be renewing in a loop, which is no burst.
        if isinstance(outcome, Approved) and not self._entries.of(outcome.verdict.request.node):
            self._approved_at = time.monotonic()
        elif isinstance(outcome, LeadershipChanged):
            self._sent_clones.clear()
            self._scan_soon()

    def _scan_soon(self) -> None:
        self._is_scan_planned = True
        self._queue.resume(_SCAN)
        self._changed.set()

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._taken.pop(old.uid, None)
        if new and self._is_new(new) and self._is_recording():
            if self._state.requests.is_replacing:  # All of a list arrives in one step.
                self._scan_soon()
            else:
                self._offer(new)

    def _is_new(self, request: Request) -> bool:
        if request.state is State.ISSUED:
            return not self._taken.get(request.uid)
        return bool(request.used_certificate) and request.uid not in self._taken

    def _offer(self, request: Request) -> None:
        is_issued = request.state is State.ISSUED
        node = certified_node(request) if is_issued else request.node
        if node is None or not self._is_new(request):
            return
        hold = self._holds.get(request.uid)
        limit = 2 * MAX_QUEUED if hold and hold.is_refusal else MAX_QUEUED
        # In a fleet, its Machine may name it only after the join.
        if len(self._entries) < limit and self.histories.may_have_one(node):
            if not self._entries.has(node):  # A node that is waiting already keeps its place.
                self._queue.add_after(node, DELAY)
            if node == request.node:
                self._entries.add_uses(node, uses_in(request))
            if is_issued:
                self._entries.add(node, with_hold(entry_for(request), hold))
                self._promote_if_against_rules(node)
            self._taken[request.uid] = is_issued
        elif not self._is_scan_planned:
            self._is_scan_planned = True
            self._queue.add_after(_SCAN, SCAN_AFTER, resume=True)

    def _drop(self, node: str, count: int, why: str) -> None:
        self.histories.all.writes["dropped"] += count
        if not self._has_warned:
            self._has_warned = True
            log.warning("certificate not recorded", node=node, problem=why)
