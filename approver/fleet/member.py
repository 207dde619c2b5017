"""Keeps one Cluster's engine running. Nothing that goes wrong in it leaves this class."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

import msgspec

from approver.engine.engine import Engine, EngineOptions
from approver.engine.fact_fetcher import no_history
from approver.engine.outcomes import Approved, Outcome, Unconfirmed
from approver.fleet.cluster_events import ClusterEvents
from approver.fleet.clusters import ClusterPause
from approver.fleet.credentials import (
    ClusterCredentials,
    KubeconfigRefusedError,
    NoKubeconfigError,
    ServerChangedError,
)
from approver.fleet.machines import ClusterMachines, FleetMachines
from approver.fleet.quota import Quota
from approver.fleet.states import WORKLOAD_PAUSE_NAMESPACE, MemberState
from approver.history.cluster_histories import (
    WRITE_BURST,
    WRITES_PER_SECOND,
    ClusterHistories,
)
from approver.history.histories import Histories
from approver.history.recorder import Recorder
from approver.history.unwritten import UnwrittenEntries
from approver.kube.client import Client, ReplyCounts
from approver.kube.errors import KubeError, OverLimitError
from approver.model.cluster import FleetCluster
from approver.model.facts import Fact
from approver.reporting.attach import EngineReports, attach_reporting
from approver.reporting.event_writer import EventWriter
from approver.reporting.metrics import OutcomeMetrics
from approver.rules.questions import PastCertificates
from approver.runtime.limiter import Backoff, TokenBucket
from approver.runtime.log import log
from approver.runtime.log_scope import LogScope, current_scope
from approver.runtime.store import Store
from approver.runtime.tasks import owning_tasks

CHECK_EVERY, CHECK_AT_MOST_EVERY = 10.0, 0.5
LIST_WITHIN = 60  # A server can send a list a byte at a time.
READ_SECRET_WHILE_UNREACHABLE = 20.0  # Its CA or its server may have changed, which is no 401.
STARTS_AT_ONCE = 16
# A turn to start ends after this many looks: a second, or longer if the loop lags. By the clock,
# an overloaded process would start ever more clusters, and fall ever further behind.
LOOKS_AT_START = 50
LOOK_AT_START_EVERY, BUSY_SHARE = 0.02, 0.5
AWAIT_SECRET = Backoff(first=0.5, longest=15)
RESTART = Backoff(first=5, longest=60)


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetServices:
    """What all the members of a fleet use."""

    management: Client
    clusters: Store[FleetCluster]
    machines: FleetMachines
    options: EngineOptions
    new_limiter: Callable[[], TokenBucket]
    workload_replies: ReplyCounts
    metrics: OutcomeMetrics
    event_writer: EventWriter  # For Events on Clusters.
    histories: Histories | None
    may_record: Callable[[], bool]  # It stays true during a stop.
    # Hundreds of TLS handshakes at once would all time out, and then all be tried again.
    starting: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(STARTS_AT_ONCE))
    # Otherwise each member would open a connection of its own to the management cluster.
    reading_secrets: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(STARTS_AT_ONCE)
    )
    event_turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Member:
    def __init__(self, cluster: FleetCluster, shared: FleetServices) -> None:
        self.cluster = cluster
        self.reports: EngineReports | None = None  # While its engine runs.
        # It outlasts its engine while it has entries, which a stop must still write.
        self.recorder: Recorder | None = None
        self._unwritten = UnwrittenEntries()
        self._events = ClusterEvents(shared.management, shared.event_writer, shared.event_turn)
        self.log_scope = LogScope(str(cluster))
        self._shared, self._machines = shared, ClusterMachines(shared.machines, str(cluster))
        self._quota, self._limiter = Quota(), shared.new_limiter()
        self._history_limiter = TokenBucket(WRITES_PER_SECOND, WRITE_BURST)
        self._why_stopped = MemberState.STARTING, ""
        self._started_at = 0.0
        self._logged: MemberState | None = None
        self._has_event_for = MemberState.SERVED
        self._changed = asyncio.Event()

    @property
    def engine(self) -> Engine | None:
        return self.reports.engine if self.reports else None

    def state(self) -> tuple[MemberState, str]:
        """With what is wrong, if anything is."""
        engine, now = self.engine, time.monotonic()
        if engine is None or (not engine.has_listed and now - self._started_at < LIST_WITHIN):
            return self._why_stopped
        own = engine.cluster.state.requests, engine.cluster.state.nodes, engine.pause.store
        for store in own:
            if stale := store.fault(now):
                return MemberState.UNREACHABLE, engine.errors.lasting(0).get(store.name, stale)
        if self.cluster.paused:
            return MemberState.CLUSTER_PAUSED, ""
        return MemberState.PAUSED if engine.pause.exists else MemberState.SERVED, ""

    def update(self, cluster: FleetCluster) -> None:
        before, self.cluster = self.cluster, cluster
        if msgspec.structs.replace(before, version=cluster.version) != cluster:
            self._changed.set()
            if self.engine:
                self.engine.requeue_all()

    async def run(self) -> None:
        """Never returns."""
        async with owning_tasks() as tasks:
            tasks.create_task(self._events.run(), name="Events on the Cluster")
            await self._keep_serving()

    async def _keep_serving(self) -> NoReturn:
        current_scope.set(self.log_scope)
        # Nothing can be approved before that, and hundreds of engines would slow that list down.
        await self._machines.wait_for_first_list()
        failures = 0
        while True:
            began, backoff = time.monotonic(), RESTART
            try:
                await self._serve()
            except ServerChangedError:
                self._why_stopped, backoff = (MemberState.STARTING, ""), AWAIT_SECRET
            except (NoKubeconfigError, KubeError) as error:
                self._why_stopped, backoff = (MemberState.NO_KUBECONFIG, str(error)), AWAIT_SECRET
            except KubeconfigRefusedError as error:
                self._why_stopped = MemberState.KUBECONFIG_REFUSED, str(error)
                backoff = AWAIT_SECRET
            except OverLimitError as error:
                self._why_stopped = MemberState.OVER_LIMIT, str(error)
            except Exception as error:  # A tenant's server can send anything.
                self._why_stopped = MemberState.FAILED, type(error).__name__
                log.exception("engine failed")
            self._report_state()
            failures = 1 if time.monotonic() - began > 10 * CHECK_EVERY else failures + 1
            await asyncio.sleep(backoff.delay(failures))

    async def _serve(self) -> NoReturn:
        shared, cluster = self._shared, self.cluster
        credentials = ClusterCredentials(shared.management, cluster.namespace, cluster.name)
        async with shared.reading_secrets:
            await credentials.read()
        if self._why_stopped[0] in (MemberState.NO_KUBECONFIG, MemberState.KUBECONFIG_REFUSED):
            self._why_stopped = MemberState.STARTING, ""
        async with Client(credentials, self._limiter, self._quota) as client:
            client.replies = shared.workload_replies
            reports = self._new_engine(client)
            self.recorder = self._new_recorder(reports)
            try:
                async with (
                    reports.running(),
                    owning_tasks() as tasks,
                    self._started_in_turn(reports),
                ):
                    if self.recorder:
                        tasks.create_task(self.recorder.run(), name="history")
                    tasks.create_task(self._report_when_listed(reports.engine), name="first lists")
                    await self._watch_over(credentials)
            finally:
                self.reports = None
                if not self._unwritten:
                    self.recorder = None

    @asynccontextmanager
    async def _started_in_turn(self, reports: EngineReports) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            async with self._shared.starting:
                await stack.enter_async_context(reports.engine.running())
                self.reports, self._started_at = reports, time.monotonic()
                await keep_turn_to_start(reports.engine)
            yield

    def _new_engine(self, client: Client) -> EngineReports:
        shared = self._shared
        options = replace(
            shared.options,
            pause_namespace=WORKLOAD_PAUSE_NAMESPACE,
            history=self._past_certificates,
            other_pauses=(
                ClusterPause(shared.clusters, self.cluster, shared.management),
                *shared.options.other_pauses,
            ),
            tenancy=replace(self._machines.tenancy, cluster_record=lambda: self.cluster),
        )
        engine = Engine(client, [self._machines], options)
        reports = attach_reporting(
            engine,
            shared.metrics,
            how_to_resume=MemberState.PAUSED.next_step_for(str(self.cluster)),
            on_event=partial(self._events.about_request, self.cluster),
        )
        engine.outcomes.subscribe(self._charge_audit_line)
        return reports

    def _new_recorder(self, reports: EngineReports) -> Recorder | None:
        shared, cluster, state = self._shared, self.cluster, reports.engine.cluster.state
        if shared.histories is None:
            return None
        own = ClusterHistories(
            shared.histories,
            state,
            shared.may_record,
            cluster.namespace,
            cluster,
            self._history_limiter,
        )
        return Recorder(
            reports.engine, own, reports.other_approvals, self._unwritten, reports.clones
        )

    async def _past_certificates(self, node: str) -> Fact[PastCertificates]:
        return await (self.recorder.past_certificates if self.recorder else no_history)(node)

    def _charge_audit_line(self, outcome: Outcome) -> None:
        if isinstance(outcome, Approved | Unconfirmed):
            self._quota.charge_audit_line(sum(map(len, outcome.verdict.request.sans)))

    async def _report_when_listed(self, engine: Engine) -> None:
        await engine.wait_for_first_lists()
        self._changed.set()

    async def _watch_over(self, credentials: ClusterCredentials) -> NoReturn:
        """Reports the state, and reads the Secret again when that is due."""
        while True:
            self._changed.clear()
            due = credentials.read_again_at
            if self._report_state() is MemberState.UNREACHABLE:
                due = min(due, credentials.read_at + READ_SECRET_WHILE_UNREACHABLE)
            if time.monotonic() >= due:
                due = time.monotonic() + CHECK_EVERY
                with suppress(KubeError):  # The last good one may still work.
                    async with self._shared.reading_secrets:
                        await credentials.read()
                    due = credentials.read_again_at
            with suppress(TimeoutError):
                async with asyncio.timeout(min(CHECK_EVERY, due - time.monotonic())):
                    await asyncio.sleep(CHECK_AT_MOST_EVERY)  # It may log a line without limit.
                    await self._changed.wait()

    def _report_state(self) -> MemberState:
        state, problem = self.state()
        if state is not self._logged and state is not MemberState.STARTING:
            self._logged = state
            fields = {"problem": problem, "next_step": state.next_step_for(str(self.cluster))}
            with self.log_scope.unlimited():
                (log.info if state is MemberState.SERVED else log.warning)(
                    "cluster state", state=state.value, **{k: v for k, v in fields.items() if v}
                )
        # A follower writes no Event, and must write this one if it becomes the leader.
        is_news = state not in (self._has_event_for, MemberState.STARTING)
        if is_news and self._events.about_state(self.cluster, state, problem):
            self._has_event_for = state
        return state


async def keep_turn_to_start(engine: Engine) -> None:
    """The turns ration our CPU, so a cluster that hangs gives its own up once that is free."""
    for _ in range(LOOKS_AT_START):
        used = time.thread_time()
        await asyncio.sleep(LOOK_AT_START_EVERY)
        if engine.has_listed or time.thread_time() - used < BUSY_SHARE * LOOK_AT_START_EVERY:
            return
