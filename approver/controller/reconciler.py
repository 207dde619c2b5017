"""The workers: take a node, decide, approve what passes, report, and say when to come back."""

import asyncio
import math
import random
from typing import NoReturn

import structlog
from msgspec.structs import replace

from approver.cluster.hearing import Court, Hearing
from approver.cluster.writer import Writer, Written
from approver.controller.permit import Permit
from approver.controller.report import Report
from approver.kube.errors import KubeError
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Check, Decision, Verdict, Wait
from approver.runtime.queue import WorkQueue

# Changes wake a held node at once. This timer is for what cannot be watched, and for our own bugs.
SAFETY_NET = (25.0, 35.0)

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
            try:
                if objection := self._permit.objection():
                    objections[verdict.request.uid] = objection
                    self._report.withheld(verdict, objection)
                elif not await self._approve(verdict, hearing):
                    retry_after = retry_after or 0.0
            except KubeError as error:
                failure = Check(False, Reason.WRITE_FAILED, "the approval stored", str(error))
                objections[verdict.request.uid] = failure
                retry_after = max(retry_after or 0.0, error.retry_after)
        if self._permit.is_on_duty():
            waits = [_despite(wait, objections) for wait in decision.waits]
            self._report.decided(node, waits, is_final=not decision.needs)
        self._come_back(decision, retry_after)

    async def _approve(self, verdict: Verdict, hearing: Hearing) -> bool:
        written = await self._writer.approve(verdict, hearing)
        if written is Written.APPROVED:
            self._report.approved(verdict)
        else:
            log.debug(written.value, node=verdict.request.node, csr=verdict.request.name)
        return written is Written.APPROVED

    def _come_back(self, decision: Decision, retry_after: float | None) -> None:
        if retry_after is not None:
            self._queue.retry(decision.node, at_least=retry_after)
            return
        self._queue.forget(decision.node)
        delay = decision.look_again
        if any(verdict.action is Action.HOLD for verdict in decision.verdicts):
            delay = min(delay, random.uniform(*SAFETY_NET))
        if delay < math.inf:
            self._queue.wake_after(decision.node, delay)


def _despite(wait: Wait, objections: dict[str, Check]) -> Wait:
    """A node that passes every rule and still gets nothing is waiting too."""
    verdict = wait.verdict
    objection = objections.get(verdict.request.uid)
    if objection is None or verdict.finding is None:
        return wait
    finding = replace(verdict.finding, checks=[*verdict.finding.checks, objection])
    return replace(wait, verdict=Verdict(verdict.request, Action.HOLD, objection.reason, finding))
