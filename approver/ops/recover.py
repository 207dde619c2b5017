"""Lets lost nodes back in on an administrator's command, by the controller's own rules and writer.

It takes no Lease. Beside a controller, whoever writes second loses an ordinary race.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from approver.cluster.errands import Errands
from approver.cluster.hearing import Court, Hearing
from approver.cluster.live import LiveCluster
from approver.cluster.pause import Pause
from approver.cluster.permit import Permit
from approver.cluster.state import EGRESS_IPS
from approver.cluster.writer import Writer, Written
from approver.errors import UserError
from approver.kube.errors import KubeError
from approver.kube.freshness import FRESH_FOR
from approver.model.policy import Policy, RecoveryMode
from approver.model.request import Kind
from approver.ops.gate import SERVING_GRACE
from approver.ops.recovery_plan import (
    Intent,
    Step,
    client_verdict,
    has_new_serving_certificate,
    needs_recovery,
    nodes_of,
    own_wait,
    plan_step,
)
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, Decision, Verdict
from approver.rules.waivers import Waivers
from approver.runtime.logsink import LogSink
from approver.runtime.tasks import owning_tasks
from approver.runtime.troubles import Troubles

IN_FLIGHT = 32
POLL = 1.0  # In memory.
PATIENCE = 60  # With a hold that only a person can lift.

_IN_MOTION = (Reason.SETTLING, Reason.UNVERIFIED, Reason.APPROVED, Reason.ISSUING)


class Stage(StrEnum):
    CLIENT = "client"  # Waits for its client certificate.
    REGISTERING = "registering"  # Has it, but is not Ready.
    SERVING = "serving"  # Waits for its serving certificate, or may yet ask for one.
    READY = "ready"


class Outcome(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    stage: Stage
    approved: tuple[str, ...] = ()  # The CSRs that this run approved.
    reason: str = ""  # Why it is no further.
    detail: str = ""
    next_step: str = ""


@asynccontextmanager
async def recovering(
    cluster: LiveCluster, policy: Policy, waivers: Waivers, pause_namespace: str, log_sink: LogSink
) -> AsyncIterator["Recovery"]:
    """The period begins here, so it runs while the plan is being read."""
    pause, troubles = Pause(cluster.workload, pause_namespace), Troubles()
    await cluster.load(FRESH_FOR)
    await pause.informer.load(FRESH_FOR)
    cluster.state.on_duty_since = time.monotonic()
    guarded = replace(policy.node_recovery, mode=RecoveryMode.GUARDED)
    async with owning_tasks() as tasks:
        for informer in (*cluster.informers.values(), pause.informer):
            if informer.resource != EGRESS_IPS:
                tasks.create_task(informer.run(troubles), name=informer.store.name)
            else:
                informer.store.distrust("recover does not watch EgressIPs")
        tasks.create_task(pause.serve_reads(), name="pause")
        permit = Permit(lambda: True, pause, log_sink)
        yield Recovery(cluster, replace(policy, node_recovery=guarded), waivers, permit, tasks)


class Recovery:
    def __init__(
        self,
        cluster: LiveCluster,
        policy: Policy,
        waivers: Waivers,
        permit: Permit,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._state, self._waivers, self._pause = cluster.state, waivers, permit.pause
        self._woken: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        errands = Errands(cluster.observer, lambda node: self._woken[node].set(), Troubles(), tasks)
        self._court = Court(cluster.state, lambda: policy, cluster.observer, errands, waivers)
        self._writer = Writer(cluster.workload, cluster.state.requests, permit)
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._chosen = nodes_of(waivers.csrs, cluster.state)

    async def plan(self) -> list[Step]:
        """A step for each node that was named or, if none was, that needs one."""
        nodes = self._waivers.nodes | self._chosen or {
            node
            for node in self._state.requests.terms("node")
            if needs_recovery(Hearing(self._court, node).decide())
        }
        return await asyncio.gather(*map(self._plan, sorted(nodes)))

    def is_paused(self) -> bool:
        return self._pause.exists

    def check_not_paused(self) -> None:
        if objection := self._pause.objection():
            raise UserError(f"approvals are paused: {objection}")

    async def carry_out(
        self, plan: Sequence[Step], timeout: float, on_progress: Callable[[Outcome], None]
    ) -> list[Outcome]:
        """Approves only what the plan covers: nobody agreed to more."""
        outcomes = {step.node: _at_the_start(step) for step in plan}

        async def follow(step: Step) -> None:
            async for outcome in self._follow(step):
                outcomes[step.node] = outcome
                on_progress(outcome)

        agreed = [step for step in plan if step.intent is not Intent.HOLD]
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await asyncio.gather(*map(follow, agreed))
        return list(outcomes.values())

    async def _plan(self, node: str) -> Step:
        decision = Hearing(self._court, node).decide()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while (decision := await self._hear(node)).needs:
                    await self._pause_for(node)
        return plan_step(decision, self._waivers.csrs, self._is_ready(node))

    async def _follow(self, step: Step) -> AsyncIterator[Outcome]:
        node = step.node
        outcome, since = Outcome(node=node, stage=Stage.CLIENT), time.monotonic()
        while True:
            async with self._slots:
                hearing = Hearing(self._court, node)
                decision = await hearing.settle()
                latest = await self._approve(
                    step, decision, hearing, self._assess(decision, outcome)
                )
            if decision.needs:  # Whatever it says meanwhile is no news.
                latest = replace(outcome, approved=latest.approved)
            if (latest.stage, latest.reason) != (outcome.stage, outcome.reason):
                since = time.monotonic()
            outcome, lasted = latest, time.monotonic() - since
            if outcome.stage is Stage.SERVING and not outcome.reason:
                may_yet_ask = outcome.approved and not has_new_serving_certificate(decision)
                if lasted >= SERVING_GRACE or not may_yet_ask:
                    yield replace(outcome, stage=Stage.READY)
                    return
            yield outcome
            is_stuck = outcome.reason and outcome.reason not in _IN_MOTION and lasted > PATIENCE
            if is_stuck or outcome.reason == Reason.NOT_PLANNED:
                return
            await self._pause_for(node)

    def _assess(self, decision: Decision, before: Outcome) -> Outcome:
        outcome = Outcome(node=before.node, stage=Stage.SERVING, approved=before.approved)
        if verdict := client_verdict(decision, self._waivers.csrs):
            return _waiting_on(verdict, replace(outcome, stage=Stage.CLIENT))
        if wait := own_wait(decision, Kind.SERVING):
            return _waiting_on(wait.verdict, outcome)
        if not self._is_ready(before.node):
            step = "Read its kubelet's log: the Node is not Ready."
            return replace(outcome, stage=Stage.REGISTERING, next_step=step)
        return outcome

    async def _approve(
        self, step: Step, decision: Decision, hearing: Hearing, outcome: Outcome
    ) -> Outcome:
        for verdict in decision.approvals:
            request = verdict.request
            if not step.covers(verdict):
                return _because(outcome, Reason.NOT_PLANNED, f"{request.name} passes only now")
            if objection := self._pause.objection():
                return _because(outcome, objection.reason, str(objection))
            try:
                written = await self._writer.approve(verdict, hearing)
            except KubeError as error:
                return _because(outcome, Reason.WRITE_FAILED, str(error))
            if isinstance(written, Check):
                return _because(outcome, written.reason, str(written))
            if written is Written.APPROVED:
                outcome = replace(outcome, approved=(*outcome.approved, request.name))
        return outcome

    async def _hear(self, node: str) -> Decision:
        async with self._slots:
            return await Hearing(self._court, node).settle()

    async def _pause_for(self, node: str) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken[node].wait(), POLL)
        self._woken[node].clear()

    def _is_ready(self, name: str) -> bool:
        node = self._state.nodes.get(name)
        return node is not None and node.ready == "True"


def _at_the_start(step: Step) -> Outcome:
    outcome = Outcome(node=step.node, stage=Stage.CLIENT, reason=step.reason)
    if step.intent is Intent.HOLD:
        return replace(outcome, detail=step.evidence, next_step=step.next_step)
    return outcome


def _waiting_on(verdict: Verdict, outcome: Outcome) -> Outcome:
    return _because(outcome, verdict.reason, verdict.detail)


def _because(outcome: Outcome, reason: Reason, detail: str) -> Outcome:
    return replace(outcome, reason=reason, detail=detail, next_step=reason.next_step)
