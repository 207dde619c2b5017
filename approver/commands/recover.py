"""Runs `recover`: the controller's own engine, limited to a plan that the user has confirmed.

It takes no Lease. If a controller approves the same request, the second write gets a conflict.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from enum import StrEnum

import structlog
from msgspec import Struct
from msgspec.structs import replace

from approver.commands.advice import with_cluster
from approver.commands.connection import Connection
from approver.commands.fleet_pauses import FleetPauses
from approver.commands.loading import load_caches, require_requests_and_nodes
from approver.commands.machines import machines_for
from approver.commands.pause import how_to_resume
from approver.commands.pause_state import ActivePause, own_pause
from approver.commands.recovery_plan import (
    ConfirmedPlan,
    Intent,
    RecoveryStep,
    client_verdict,
    has_new_serving_certificate,
    needs_recovery,
    nodes_of,
    own_wait,
    plan_step,
)
from approver.commands.setup import Setup
from approver.commands.wait import SERVING_GRACE
from approver.engine.engine import Engine, EngineOptions
from approver.engine.outcomes import Approved, Evaluated, EvaluationFailed, Outcome
from approver.errors import UserError
from approver.kube.freshness import FRESH_FOR
from approver.model.policy import RecoveryMode
from approver.model.request import Kind
from approver.reporting.audit_log import log_outcome
from approver.rules.checks import Check
from approver.rules.reasons import Reason, fill_in_names
from approver.rules.waivers import Waivers
from approver.runtime.logsink import BLOCKED_AFTER, LogSink
from approver.runtime.tasks import owning_tasks

POLL = 1.0  # It reads only the caches.
GIVE_UP_AFTER = 60  # On a node that stays held for a reason that only a person can fix.

_RESOLVES_ITSELF = (Reason.SETTLING, Reason.UNVERIFIED, Reason.APPROVED, Reason.ISSUING)

log = structlog.get_logger()


class Stage(StrEnum):
    CLIENT = "client"  # Waits for its client certificate.
    REGISTERING = "registering"  # Has its client certificate, but is not Ready.
    SERVING = "serving"  # Waits for its serving certificate, or may still ask for one.
    READY = "ready"


class NodeProgress(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    stage: Stage
    approved: tuple[str, ...] = ()  # The CSRs that this run approved.
    reason: str = ""  # Why the node is stuck at this stage.
    detail: str = ""
    next_step: str = ""


@asynccontextmanager
async def recovering(
    connection: Connection, setup: Setup, waivers: Waivers, log_sink: LogSink
) -> AsyncIterator["RecoveryRun"]:
    """The settle time starts here, so it passes while the administrator reads the plan."""
    guarded = replace(setup.policy.node_recovery, mode=RecoveryMode.GUARDED)
    policy, plan = replace(setup.policy, node_recovery=guarded), ConfirmedPlan()
    machines, others = machines_for(setup, connection.management), FleetPauses(connection, setup)
    options = EngineOptions(
        policy=lambda: policy,
        pause_namespace=setup.namespace,
        log_sink=log_sink,
        dial_loopback=setup.dial_loopback,
        waivers=waivers,
        plan=plan,
        other_pauses=tuple(others.described),
        tenancy=machines.tenancy,
    )
    engine = Engine(connection.workload, setup.host_sources(machines.own), options)
    engine.outcomes.subscribe(log_outcome)
    await load_caches(engine.cluster, machines.listed, FRESH_FOR)
    require_requests_and_nodes(engine.cluster.state)
    await engine.pause.informer.load(FRESH_FOR)
    await others.load()
    run = RecoveryRun(engine, plan, waivers, setup, others)
    async with owning_tasks() as tasks, engine.running():
        for informer in machines.listed.informers.values():
            tasks.create_task(informer.run(engine.errors), name=informer.store.name)
        others.start(engine, tasks)
        yield run


class RecoveryRun:
    """Makes a plan, hands it to the engine once it is confirmed, and follows each node."""

    def __init__(
        self,
        engine: Engine,
        plan: ConfirmedPlan,
        waivers: Waivers,
        setup: Setup,
        others: FleetPauses,
    ) -> None:
        self._setup, self._other_pauses = setup, others.described
        self.state = engine.cluster.state
        self._engine, self._plan, self._waivers = engine, plan, waivers
        self._named_nodes = waivers.nodes | nodes_of(waivers.csrs, self.state)
        self._latest: dict[str, Evaluated] = {}
        self._bugs: dict[str, Exception] = {}
        self._changed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._approved: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
        engine.outcomes.subscribe(self._on_outcome)

    async def make_plan(self) -> list[RecoveryStep]:
        """A step for each node that was named or, if none was, for each that needs one."""
        nodes = self._named_nodes or {
            node
            for node in self.state.requests.terms("node")
            if needs_recovery(self._engine.evaluate_cached(node))
        }
        self._plan.nodes = set(nodes)
        return await asyncio.gather(*map(self._plan_for, sorted(nodes)))

    def active_pauses(self) -> list[ActivePause]:
        active = [own_pause(self._setup)] if self._engine.pause.exists else []
        for pause, description in self._other_pauses.items():
            if (blocker := pause.blocker()) and blocker.reason is description.reason:
                active.append(description)
        return list(dict.fromkeys(active))

    def check_not_paused(self) -> None:
        if blocker := self._engine.gate.pause_blocker():
            raise UserError(f"{blocker}. {self._next_step_for(blocker)}")

    async def carry_out(
        self,
        steps: Sequence[RecoveryStep],
        timeout: float,
        on_progress: Callable[[NodeProgress], None],
    ) -> list[NodeProgress]:
        """Approves only what the steps cover, since the administrator confirmed nothing else."""
        results = {step.node: _at_the_start(step) for step in steps}

        async def follow(node: str) -> None:
            async for progress in self._follow(node):
                results[node] = progress
                on_progress(progress)
            self._plan.remove(node)

        if confirmed := [step for step in steps if step.intent is not Intent.HOLD]:
            await self._require_writable_log(len(confirmed))
        self._plan.confirm(confirmed)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await asyncio.gather(*(follow(step.node) for step in confirmed))
        await self._engine.stop_writing()
        return [replace(each, approved=self._approved[each.node]) for each in results.values()]

    def _next_step_for(self, blocker: Check) -> str:
        reason, step = blocker.reason, blocker.next_step or blocker.reason.next_step
        pause = next(iter(self._engine.pause.store.all()), None)
        if reason is Reason.PAUSED and pause and not self._setup.cluster:
            return how_to_resume(pause.namespace)
        return self._runnable(step)

    def _runnable(self, step: str) -> str:
        return with_cluster(step, self._setup.cluster)

    def _on_outcome(self, outcome: Outcome) -> None:
        match outcome:
            case Approved(verdict):
                self._approved[verdict.request.node] += (verdict.request.name,)
            case Evaluated(decision):
                self._latest[decision.node] = outcome
                self._changed[decision.node].set()
            case EvaluationFailed(node, error):
                self._bugs[node] = error

    async def _require_writable_log(self, nodes: int) -> None:
        """Writes a test line, so that a broken log is noticed before the first approval."""
        log.info("recovering", nodes=nodes)
        log_sink = self._engine.gate.log_sink
        await asyncio.to_thread(log_sink.flush, 2 * BLOCKED_AFTER)
        if problem := log_sink.problem():
            raise UserError(
                f"Nothing was approved, because {problem}. Each approval must be logged there, so "
                "redirect it to a writable file."
            )

    async def _plan_for(self, node: str) -> RecoveryStep:
        decision = self._engine.evaluate_cached(node)
        with suppress(TimeoutError):
            async with asyncio.timeout(GIVE_UP_AFTER):
                await self._evaluate_again(node)
                while (decision := self._latest[node].decision).open_questions:
                    await self._wait_for_change(node)
        step = plan_step(decision, self._waivers.csrs, self._is_ready(node))
        return replace(step, next_step=self._runnable(step.next_step))

    async def _follow(self, node: str) -> AsyncIterator[NodeProgress]:
        progress, since = NodeProgress(node=node, stage=Stage.CLIENT), time.monotonic()
        await self._evaluate_again(node)
        while True:
            evaluated = self._latest[node]
            latest = progress if evaluated.decision.open_questions else self._progress_in(evaluated)
            if (latest.stage, latest.reason) != (progress.stage, progress.reason):
                since = time.monotonic()
            progress = replace(latest, approved=self._approved[node])
            lasted = time.monotonic() - since
            if progress.stage is Stage.SERVING and not progress.reason:
                has_serving = has_new_serving_certificate(evaluated.decision)
                if has_serving or not progress.approved or lasted >= SERVING_GRACE:
                    yield replace(progress, stage=Stage.READY)
                    return
            yield progress
            needs_a_person = progress.reason and progress.reason not in _RESOLVES_ITSELF
            if progress.reason == Reason.NOT_PLANNED or (needs_a_person and lasted > GIVE_UP_AFTER):
                return
            await self._wait_for_change(node)

    def _progress_in(self, evaluated: Evaluated) -> NodeProgress:
        decision = evaluated.decision
        progress = NodeProgress(node=decision.node, stage=Stage.SERVING)
        if verdict := client_verdict(decision, self._waivers.csrs):
            progress = replace(progress, stage=Stage.CLIENT)
        elif wait := own_wait(decision, Kind.SERVING):
            verdict = wait.verdict
        elif not self._is_ready(decision.node):
            step = "The Node is not Ready. On its host, run: journalctl -u kubelet"
            progress = replace(progress, stage=Stage.REGISTERING, next_step=step)
        for request in (each.request for each in decision.approvals):
            if blocker := evaluated.blockers.get(request.uid):
                step = fill_in_names(blocker.next_step or blocker.reason.next_step, request)
                return _held(progress, blocker.reason, blocker.seen, self._runnable(step))
        if verdict:
            return _held(
                progress, verdict.reason, verdict.detail, self._runnable(verdict.next_step)
            )
        return progress

    async def _evaluate_again(self, node: str) -> None:
        self._latest.pop(node, None)
        self._engine.queue.add(node)
        while node not in self._latest:
            await self._wait_for_change(node)

    async def _wait_for_change(self, node: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL):
                await self._changed[node].wait()
        self._changed[node].clear()
        if node in self._bugs:  # The controller would try again, but a person is waiting here.
            raise self._bugs[node]

    def _is_ready(self, name: str) -> bool:
        node = self.state.nodes.get(name)
        return node is not None and node.ready == "True"


def _at_the_start(step: RecoveryStep) -> NodeProgress:
    progress = NodeProgress(node=step.node, stage=Stage.CLIENT, reason=step.reason)
    if step.intent is Intent.HOLD:
        return replace(progress, detail=step.evidence, next_step=step.next_step)
    return progress


def _held(progress: NodeProgress, reason: Reason, detail: str, next_step: str) -> NodeProgress:
    return replace(progress, reason=reason, detail=detail, next_step=next_step)
