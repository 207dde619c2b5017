"""One cluster's approver: its caches, workqueue, workers and writer.

The way of a CSR:

1. An informer (`kube/informer.py`) puts it into a cache (`state.py`).
2. An event handler (`handlers.py`) adds the name of its node to the workqueue.
3. A worker (`reconciler.py`) evaluates that node (`evaluation.py`), which calls the rules
   (`rules/decide.py`) and fetches the facts that they ask for.
4. If a rule grants the request and the write gate is open (`write_gate.py`), the writer
   (`writer.py`) sends the approval.
5. The outcome is published (`outcomes.py`) to the log, the metrics and the Events.

An engine knows nothing of the process: not of signals, the Lease or the HTTP server.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from typing import Any

from approver.engine.background import BackgroundFetcher
from approver.engine.catch_ups import SharedCatchUps
from approver.engine.connected_cluster import ConnectedCluster
from approver.engine.evaluation import Evaluator
from approver.engine.fact_fetcher import ReadHistory, no_history
from approver.engine.handlers import EventHandlers
from approver.engine.node_lookup import AbsentNodes, SilentNodes
from approver.engine.outcomes import LeadershipChanged, OutcomeStream
from approver.engine.pause import AnyPause, Pause
from approver.engine.reconciler import Reconciler
from approver.engine.state import EGRESS_IPS, INCUMBENT_CONFIG, NODES
from approver.engine.tenancy import Tenancy
from approver.engine.write_gate import NoRestrictions, Plan, WriteGate
from approver.engine.writer import Writer
from approver.hosts.source import HostSource
from approver.kube.client import Client
from approver.kube.informer import Informer
from approver.model.approval import Approval
from approver.model.policy import Policy
from approver.model.request import Request
from approver.rules.verdict import Decision, Verdict
from approver.rules.waivers import NO_WAIVERS, Waivers
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.logsink import LogSink
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Cache
from approver.runtime.tasks import owning_tasks, set_within

BUSY_FROM = 512  # Nodes whose answers wait for a worker. They take well under a second.
WAIT_FOR_WAKING = 1  # Seconds, for each cache.

_NOT_OBEYED = "cluster-machine-approver's nodeClientCert.disabled is not obeyed"


@dataclass(frozen=True, slots=True, kw_only=True)
class EngineOptions:
    policy: Callable[[], Policy]  # Call `requeue_all` when what it returns has changed.
    pause_namespace: str  # Of the ConfigMap that pauses approvals. Empty means any namespace.
    log_sink: LogSink  # Nothing is approved while it cannot take an audit line.
    is_leader: Callable[[], bool] = lambda: True  # Call `leadership_changed` when it changes.
    dry_run: bool = False
    dial_loopback: bool = True
    workers: int = 32
    waivers: Waivers = NO_WAIVERS
    plan: Plan = field(default_factory=NoRestrictions)
    approved_by: Approval = field(default_factory=Approval)  # A command, its user and the note.
    other_pauses: Sequence[AnyPause] = ()  # Call `requeue_all` when one ends.
    tenancy: Tenancy | None = None  # For a cluster of a fleet.
    history: ReadHistory = no_history
    # Whether client requests are held if cluster-machine-approver's ConfigMap may not be read.
    obeys_incumbent: bool = False

    def may_write(self) -> bool:
        """Unlike the write gate, it stays true during a stop, when histories are still written."""
        return self.is_leader() and not self.dry_run


class Engine:
    """It runs once. To start again, create a new one."""

    def __init__(self, client: Client, hosts: Sequence[HostSource], options: EngineOptions) -> None:
        self.cluster = ConnectedCluster(
            client,
            hosts,
            dial_loopback=options.dial_loopback,
            policy=options.policy,
            tenancy=options.tenancy,
            history=options.history,
            obeys_incumbent=options.obeys_incumbent,
        )
        state = self.cluster.state
        self.outcomes = OutcomeStream()
        self.errors = ErrorTracker()
        self.queue = WorkQueue(is_urgent=state.is_known, is_expiring=state.has_csr_near_timeout)
        self.pause = Pause(client, options.pause_namespace)
        pauses = self.pause, *options.other_pauses
        self.gate = WriteGate(
            options.is_leader, pauses, options.log_sink, options.dry_run, options.plan
        )
        # No node can join while one of these is stale.
        self.readiness_stores: list[Cache] = [*state.client_rule_stores, self.pause.store]
        self.reported_stores: list[Cache] = [*state.host_stores]
        self.workers_started = asyncio.Event()
        self.options, self._has_run = options, False
        self._evaluator = Evaluator(
            state, options.policy, self.cluster.facts, waivers=options.waivers
        )
        self._with_answers = self._evaluator
        self._writer = Writer(client, state.requests, self.gate, self.outcomes, options.approved_by)
        self._handlers = EventHandlers(
            state,
            self.pause.store,
            self.queue,
            self._writer.is_own_write,
            self.workers_started.is_set,
        )
        self._informers = [
            *(each for resource, each in self.cluster.informers.items() if resource != EGRESS_IPS),
            self.pause.informer,
        ]
        for informer in self._informers if options.tenancy else ():
            informer.is_idle = state.has_only_issued_requests  # Most clusters of a fleet do.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Approves requests until the block ends. If one of its tasks fails, so does the block."""
        if self._has_run:
            raise RuntimeError("an engine runs only once")
        self._has_run = True
        with self._handlers.subscribed(), closing(self.queue):
            async with aclosing(self.cluster), owning_tasks() as tasks:
                self.leadership_changed()
                self._start_tasks(tasks)
                with closing(self.gate):
                    yield
                await self.stop_writing()

    async def stop_writing(self) -> None:
        """Sends no further approval, and waits for the replies to those that were sent."""
        self.gate.close()
        await self._writer.drain()

    @property
    def is_idle(self) -> bool:
        """Whether no approval is in flight."""
        return self._writer.is_idle

    @property
    def has_listed(self) -> bool:
        """Whether the first attempt to fill each of its own caches has ended, even if it failed."""
        return all(informer.first_list_ended.is_set() for informer in self._informers)

    async def wait_for_first_lists(self) -> None:
        for informer in self._informers:
            await informer.first_list_ended.wait()

    def obeyed_pause(self) -> str:
        """The uid of the pause, once no approval is in flight any more. Otherwise it is empty."""
        return self.pause.uid if self.is_idle else ""

    def leadership_changed(self) -> None:
        """A new leader evaluates every node, and starts each recovery's settle time again."""
        self.cluster.state.active_since = time.monotonic()
        self.outcomes.publish(LeadershipChanged())
        self.requeue_all()

    def requeue_all(self) -> None:
        self._handlers.requeue_all()

    def evaluate_cached(self, node: str) -> Decision:
        """Decides on the caches alone. It fetches, approves and publishes nothing."""
        return self._evaluator.start(node).decide()

    def judge_alone(self, request: Request, fresh_at: float) -> Verdict:
        """Decides on the caches and the answers so far, as if this were its node's only request."""
        return self._with_answers.judge_alone(
            request, self.cluster.facts.admission.latest, fresh_at
        )

    def _start_tasks(self, tasks: asyncio.TaskGroup) -> None:
        cluster = self.cluster
        absent_nodes = AbsentNodes(cluster.client, self.queue, cluster.informers[NODES])
        silent_nodes = SilentNodes(cluster.client, self.queue, cluster.informers[NODES])
        admission = cluster.facts.admission
        admission.if_no_bans = "bans are not obeyed"
        admission.on_read = self.pause.read_ahead  # So that a lone request waits for both at once.
        fetcher = BackgroundFetcher(cluster.facts, self.queue.resume, self.errors, tasks)
        catch_ups = SharedCatchUps(fetcher, self.queue)
        cluster.facts.prober.is_busy = lambda: self.queue.resumed > BUSY_FROM
        providers = admission, silent_nodes, absent_nodes, catch_ups, fetcher
        evaluator = replace(self._evaluator, background=providers)
        self._with_answers = evaluator
        reconciler = Reconciler(
            self.queue,
            evaluator,
            self._writer,
            self.gate,
            self.outcomes,
            cluster.client.budget,
            self._wake_caches,
        )

        for informer in self._informers:
            tasks.create_task(self._watch(informer), name=informer.store.name)
        if EGRESS_IPS in cluster.informers:
            tasks.create_task(self._watch_egress_ips(), name="egress IPs")
        tasks.create_task(self.pause.run_reads(), name="pause")
        tasks.create_task(absent_nodes.run(), name="absent nodes")
        tasks.create_task(silent_nodes.run(), name="silent nodes")
        tasks.create_task(catch_ups.run(), name="catch-ups")
        tasks.create_task(self._start_workers(tasks, reconciler), name="start workers")

    async def _wake_caches(self) -> None:
        """Without this wait, a request would first be reported as Unverified."""
        events = [each.wake() for each in self._informers] if self.options.tenancy else ()
        for proven in events:
            if not proven.is_set():
                await set_within(proven, WAIT_FOR_WAKING)

    async def _watch(self, informer: Informer[Any]) -> None:
        if informer.resource == INCUMBENT_CONFIG and not self.options.obeys_incumbent:
            await informer.run_if_allowed(self.errors, so=_NOT_OBEYED)
        self.reported_stores.append(informer.store)
        await informer.run(self.errors)

    async def _watch_egress_ips(self) -> None:
        # Few clusters have them, and the RBAC of cluster-machine-approver does not cover them.
        await self.cluster.facts.ovn_found.wait()
        await self._watch(self.cluster.informers[EGRESS_IPS])

    async def _start_workers(self, tasks: asyncio.TaskGroup, reconciler: Reconciler) -> None:
        # Before the first lists, every node would be reported as Unverified.
        await self.wait_for_first_lists()
        for source in self.cluster.state.hosts:
            await source.wait_for_first_list()
        self.workers_started.set()
        self.requeue_all()
        for number in range(self.options.workers):
            tasks.create_task(reconciler.work(), name=f"worker {number}")
