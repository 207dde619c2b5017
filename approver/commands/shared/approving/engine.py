"""The controller's own engine, as `recover` and `approve` run it: with waivers and a plan.

It takes no Lease. If a controller approves the same request, the second write gets a conflict.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from approver.advice.wording import Advice
from approver.commands.shared.approving.administrator import who_am_i
from approver.commands.shared.approving.unchanged_config import UnchangedConfig, unchanged_config
from approver.deployment.connection import Connection
from approver.deployment.fleet_pauses import FleetPauses
from approver.deployment.pauses import ActivePause, how_to_resume, own_pause
from approver.deployment.target import Target
from approver.engine.engine import Engine, EngineOptions
from approver.engine.evaluation import Evaluator
from approver.engine.outcomes import Approved, Evaluated, EvaluationFailed, Outcome, Unconfirmed
from approver.engine.write_gate import Plan
from approver.errors import UserError
from approver.hosts.all_sources import host_sources
from approver.kube.freshness import FRESH_FOR
from approver.model.approval import Approval
from approver.model.policy import RecoveryMode
from approver.model.request import Request
from approver.reporting.audit_log import log_outcome
from approver.rules.checks import Check
from approver.rules.next_step import NextStep, Part, next_step
from approver.rules.reasons import Reason
from approver.rules.verdict import Decision, Verdict
from approver.rules.waivers import Waivers
from approver.runtime.log import log
from approver.runtime.logsink import BLOCKED_AFTER, LogSink
from approver.runtime.tasks import owning_tasks, set_within
from approver.runtime.text import printable
from approver.snapshot.live_facts import history_facts
from approver.snapshot.loading import informers_of, load_each, require_requests_and_nodes
from approver.snapshot.machines import machines_for
from approver.terminal.output import confirm

POLL = 1.0  # It reads only the caches.
ANSWERS_TIMEOUT = 60  # For the facts that a plan needs.


@asynccontextmanager
async def running_engine(
    connection: Connection,
    target: Target,
    log_sink: LogSink,
    waivers: Waivers,
    plan: Plan,
    by: Approval,
) -> AsyncIterator["CommandEngine"]:
    """The settle time starts here, so it passes while the administrator reads the plan."""
    async with unchanged_config(connection, target) as unchanged:
        by = replace(by, administrator=await who_am_i(connection))
        engine = CommandEngine(connection, unchanged, log_sink, waivers, plan, by)
        async with engine.running():
            yield engine


class CommandEngine:
    """Lets a command wait for the engine's decisions, and tell a person what stops them."""

    def __init__(
        self,
        connection: Connection,
        unchanged: UnchangedConfig,
        log_sink: LogSink,
        waivers: Waivers,
        plan: Plan,
        approved_by: Approval,
    ) -> None:
        self.config = config = unchanged.config
        self.client, self.approved_by = connection.workload, approved_by
        self._unchanged = unchanged
        self._machines = machines_for(config, connection)
        self._fleet_pauses = FleetPauses(connection, config)
        guarded = replace(config.policy.node_recovery, mode=RecoveryMode.GUARDED)
        policy = replace(config.policy, node_recovery=guarded)
        history = history_facts(config, connection, approves=True)
        options = EngineOptions(
            policy=lambda: policy,
            pause_namespace=config.namespace or "",
            log_sink=log_sink,
            dial_loopback=config.dial_loopback,
            waivers=waivers,
            plan=plan,
            approved_by=approved_by,
            other_pauses=(*self._fleet_pauses.described, unchanged),
            tenancy=self._machines.tenancy,
            history=history,
            obeys_incumbent=config.obeys_incumbent,
        )
        hosts = host_sources(self._machines.own, config.inventory)
        self._engine = Engine(self.client, hosts, options)
        self._engine.outcomes.subscribe(partial(log_outcome, approved_by=approved_by))
        self._engine.outcomes.subscribe(self._on_outcome)
        self.state = self._engine.cluster.state
        history.requests = self.state.requests
        # These are keyed by the node's name.
        self.latest: dict[str, Evaluated] = {}
        self.approved: defaultdict[str, list[Verdict]] = defaultdict(list)
        self.unconfirmed: dict[str, Verdict] = {}
        self._bugs: dict[str, Exception] = {}
        self._changed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises KubeError if the requests, the Nodes or a pause cannot be listed."""
        engine, machines = self._engine, self._machines.listed
        await load_each(informers_of(engine.cluster, machines), FRESH_FOR)
        require_requests_and_nodes(self.state)
        await engine.pause.informer.load(FRESH_FOR)
        await self._fleet_pauses.load()
        async with owning_tasks() as tasks, engine.running():
            for informer in machines.informers.values():
                tasks.create_task(informer.run(engine.errors), name=informer.store.name)
            self._fleet_pauses.start(engine, tasks)
            yield

    def active_pauses(self) -> list[ActivePause]:
        active = [own_pause(self.config)] if self._engine.pause.exists else []
        for pause, description in self._fleet_pauses.described.items():
            if (blocker := pause.blocker()) and blocker.reason is description.reason:
                active.append(description)
        return list(dict.fromkeys(active))

    async def confirm(self, action: str, yes: bool) -> None:
        """Raises UserError if approvals are paused, or unless the administrator agrees."""
        if blocker := self._engine.gate.pause_blocker():
            raise UserError(f"{blocker}. {self.advice(self.step_for(blocker))}")
        await confirm(printable(f"{action} in {self.client.target}?"), yes)

    @property
    def has_config_changed(self) -> bool:
        return self._unchanged.blocker() is not None

    def step_for(self, blocker: Check) -> NextStep:
        pause = next(iter(self._engine.pause.store.all()), None)
        if blocker.reason is Reason.PAUSED and pause and not self.config.cluster:
            return next_step(how_to_resume(pause.namespace))
        return blocker.step

    def advice(self, *step: Part, request: Request | None = None) -> Advice:
        return Advice.about(request, *step, cluster=self.config.cluster)

    async def prepare_to_write(self, event: str, **fields: object) -> None:
        """Reads the config again, and writes a test line to notice a broken log in time."""
        await self._unchanged.require()
        log.info(event, **fields)
        log_sink = self._engine.gate.log_sink
        await asyncio.to_thread(log_sink.flush, 2 * BLOCKED_AFTER)
        if problem := log_sink.problem():
            raise UserError(
                f"Nothing was approved, because {problem}. Each approval must be logged there, so "
                "redirect it to a writable file."
            )

    def evaluate_cached(self, node: str) -> Decision:
        return self._engine.evaluate_cached(node)

    def has_no_host(self, node: str) -> bool:
        return not self.state.find_hosts(node)

    async def try_waivers(self, node: str, waivers: Waivers) -> Decision:
        """What a run with those waivers would decide. Nothing is approved on it."""
        engine = self._engine
        evaluator = Evaluator(self.state, engine.options.policy, engine.cluster.facts, (), waivers)
        return await evaluator.start(node).decide_with_fetches()

    async def evaluate_fully(self, node: str) -> Decision:
        """Waits for the facts that the rules ask for. One that does not come is Unverified."""
        decision = self.evaluate_cached(node)
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWERS_TIMEOUT):
                await self.evaluate_again(node)
                while (decision := self.latest[node].decision).open_questions:
                    await self.wait_for_change(node)
        return decision

    async def evaluate_again(self, node: str) -> None:
        self.latest.pop(node, None)
        self._engine.queue.add(node)
        while node not in self.latest:
            await self.wait_for_change(node)

    async def wait_for_change(self, node: str) -> None:
        await set_within(self._changed[node], POLL)
        self._changed[node].clear()
        if node in self._bugs:  # The controller would try again, but a person is waiting here.
            raise self._bugs[node]

    async def stop_writing(self) -> None:
        await self._engine.stop_writing()

    def _on_outcome(self, outcome: Outcome) -> None:
        match outcome:
            case Approved(verdict):
                self.approved[verdict.request.node].append(verdict)
            case Unconfirmed(verdict):
                self.unconfirmed[verdict.request.node] = verdict
            case Evaluated(decision):
                self.latest[decision.node] = outcome
                self._changed[decision.node].set()
            case EvaluationFailed(node, error):
                self._bugs[node] = error
