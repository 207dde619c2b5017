"""The workers: take a node, decide, approve what passes, report, and say when to come back."""

import asyncio
import math
import random
from typing import NoReturn

import structlog
from cachetools import TTLCache
from msgspec.structs import replace

from approver.cluster.hearing import Court, Hearing
from approver.cluster.permit import Permit
from approver.cluster.writer import Writer, Written
from approver.controller.report import Report
from approver.kube.errors import KubeError
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Check, Decision, Verdict, Wait
from approver.runtime.queue import WorkQueue

# Changes wake a held node at once. This timer is for what cannot be watched, and for our own bugs.
SAFETY_NET = (25.0, 35.0)
SAFETY_NET_RATE = 40  # Decisions a second, at most, for holds that rest on the caches alone.
UNWRITTEN_TRIES = 5  # A lost race or a withheld write is ordinary until it repeats this often.
COSTLY_DECISION = 0.005  # Seconds of CPU. An ordinary node takes a twentieth of that.
REST_PER_COSTLY_DECISION = 9  # So one name with thousands of requests gets a tenth of the core.
LONGEST_REST = 30

_UNWRITTEN = {
    Written.LOST_RACE: "a conflict at each try: something keeps changing the request",
    Written.WITHHELD: "that the reads which it rests on expire before it can be sent",
}

log = structlog.get_logger()


class Reconciler:
    def __init__(
        self,
        queue: WorkQueue,
        court: Court,
        writer: Writer,
        permit: Permit,
        report: Report,
    ) -> None:
        self._queue, self._court, self._writer = queue, court, writer
        self._permit, self._report = permit, report
        # Tries that ended in no approval, by the CSR's uid.
        self._unwritten: TTLCache[str, int] = TTLCache(maxsize=100_000, ttl=60)

    async def work(self) -> NoReturn:
        while True:
            async with self._queue.take() as node:
                try:
                    if self._permit.is_on_duty():
                        await self._reconcile(node)
                except Exception:  # A fault of ours, met on one node, must not stop the rest.
                    self._report.fault(node)
                    self._queue.retry(node, at_least=SAFETY_NET[0])
            await asyncio.sleep(0)  # A hold awaits nothing, and a flood of them would hog the loop.

    async def _reconcile(self, node: str) -> None:
        hearing = Hearing(self._court, node)
        decision = await hearing.settle()
        retry_after = hearing.error.retry_after if hearing.error else None
        objections: dict[str, Check] = {}
        for verdict in decision.approvals:
            if objection := self._permit.objection():
                self._report.withheld(verdict, objection)
            else:
                objection, delay = await self._approve(verdict, hearing)
                if delay is not None:
                    retry_after = max(retry_after or 0.0, delay)
            if objection:
                objections[verdict.request.uid] = objection
        if self._permit.is_on_duty():
            waits = [_despite(wait, objections) for wait in decision.waits]
            self._report.decided(node, waits, is_final=not decision.needs)
        self._come_back(decision, hearing, retry_after)

    async def _approve(
        self, verdict: Verdict, hearing: Hearing
    ) -> tuple[Check | None, float | None]:
        """Returns what to report, and how soon to try again. Both are None after an approval."""
        request = verdict.request
        try:
            written = await self._writer.approve(verdict, hearing)
        except KubeError as error:
            return _write_failed(str(error)), error.retry_after
        if isinstance(written, Check):
            return written, 0.0
        if written is Written.APPROVED:
            self._report.approved(verdict)
            return None, None
        log.debug(written.value, node=request.node, csr=request.name)
        tries = self._unwritten[request.uid] = self._unwritten.get(request.uid, 0) + 1
        return _write_failed(_UNWRITTEN[written]) if tries >= UNWRITTEN_TRIES else None, 0.0

    def _come_back(self, decision: Decision, hearing: Hearing, retry_after: float | None) -> None:
        if hearing.cpu_seconds > COSTLY_DECISION:
            rest = min(REST_PER_COSTLY_DECISION * hearing.cpu_seconds, LONGEST_REST)
            self._queue.rest(decision.node, rest)
        if retry_after is not None:
            self._queue.retry(decision.node, at_least=retry_after)
            return
        self._queue.forget(decision.node)
        delay = decision.look_again
        if any(verdict.action is Action.HOLD for verdict in decision.verdicts):
            # What a dial or a read answered can change unseen. A cache cannot.
            requests = 0 if hearing.has_asked else len(self._court.state.requests)
            stretch = max(1.0, requests / SAFETY_NET_RATE / SAFETY_NET[0])
            delay = min(delay, stretch * random.uniform(*SAFETY_NET))
        if delay < math.inf:
            self._queue.wake_after(decision.node, delay)


def _write_failed(seen: str) -> Check:
    return Check(False, Reason.WRITE_FAILED, "the approval stored", seen)


def _despite(wait: Wait, objections: dict[str, Check]) -> Wait:
    """A node that passes every rule and still gets nothing is waiting too."""
    verdict = wait.verdict
    objection = objections.get(verdict.request.uid)
    if objection is None or verdict.finding is None:
        return wait
    finding = replace(verdict.finding, checks=[*verdict.finding.checks, objection])
    return replace(wait, verdict=Verdict(verdict.request, Action.HOLD, objection.reason, finding))
