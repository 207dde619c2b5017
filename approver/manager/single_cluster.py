"""The one cluster of a controller without --fleet: its hosts, engine, reports and history."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

from prometheus_client.core import Metric as Family

from approver.engine.engine import Engine, EngineOptions
from approver.engine.fact_fetcher import no_history
from approver.history.cluster_histories import ClusterHistories
from approver.history.histories import Histories
from approver.history.recorder import QUIET_FOR, Recorder
from approver.history.unwritten import UnwrittenEntries
from approver.hosts.all_sources import host_sources
from approver.hosts.machines import MachineSource
from approver.kube.client import Client
from approver.manager.ignored_machines import warn_of_ignored_machines
from approver.manager.inventory_file import InventoryFile
from approver.manager.settings import Settings
from approver.model.facts import Fact
from approver.reporting import catalog
from approver.reporting.attach import EngineReports, attach_reporting
from approver.reporting.clusteroperator import ClusterOperator
from approver.reporting.gauges import openshift_gauges
from approver.reporting.health import Health
from approver.reporting.metrics import OutcomeMetrics
from approver.reporting.pause_report import inventory_report
from approver.reporting.route_report import route_report
from approver.rules.questions import PastCertificates
from approver.runtime.tasks import owning_tasks, set_within

BACKLOG_GOES_FIRST_FOR = 30


class SingleCluster:
    def __init__(
        self,
        settings: Settings,
        options: EngineOptions,
        metrics: OutcomeMetrics,
        inventory: InventoryFile | None,
        *,
        workload: Client,
        management: Client,
        renew_lease: Callable[[], None],
    ) -> None:
        flags = settings.flags
        self._settings, self._inventory = settings, inventory
        self.machines = MachineSource(flags.scope, management)
        warn_of_ignored_machines(self.machines)
        hosts = host_sources(self.machines, inventory.source if inventory else None)
        engine = Engine(workload, hosts, replace(options, history=self._past_certificates))
        self._engine, self.errors, self.pause = engine, engine.errors, engine.pause
        self.readiness_stores = engine.readiness_stores
        self.reported_stores = engine.reported_stores
        self.workload_replies = workload.replies
        self._reports = attach_reporting(engine, metrics, has_inventory=bool(inventory))
        self._reports.route.on_change = renew_lease
        self.histories = Histories(workload, flags.namespace) if flags.reads_history else None
        self._recorder = self._new_recorder(self.histories) if self.histories else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._reports.running(), owning_tasks() as tasks, self._engine.running():
            self._start_tasks(tasks)
            yield
            await self._engine.stop_writing()
            if self._recorder:
                await self._recorder.finish()

    def reports(self) -> list[EngineReports]:
        return [self._reports]

    def recorders(self) -> list[Recorder]:
        return [self._recorder] if self._recorder else []

    def may_write(self) -> bool:
        return self._engine.gate.may_write()

    def requeue_all(self) -> None:
        self._engine.requeue_all()

    def leadership_changed(self) -> None:
        self._engine.leadership_changed()

    def lease_report(self) -> dict[str, str]:
        return inventory_report(bool(self._inventory)) | route_report(self._reports.route.has_route)

    def gauges(self) -> Iterator[Family]:
        yield from openshift_gauges(self._engine.cluster.state)
        has_route = self._reports.route.has_route
        yield catalog.KUBELETS_REACHABLE.with_values(
            {} if has_route is None else {(None,): has_route}
        )
        yield catalog.LOG_LINES_DROPPED.with_values({(None,): self._engine.gate.log_sink.dropped})
        if self._inventory:
            source = self._inventory.source
            yield catalog.INVENTORY_HOSTS.with_value(len(source.inventory.hosts))
            yield catalog.INVENTORY_REJECTED.with_value(bool(source.rejection))

    async def _past_certificates(self, node: str) -> Fact[PastCertificates]:
        return await (self._recorder.past_certificates if self._recorder else no_history)(node)

    def _new_recorder(self, histories: Histories) -> Recorder:
        engine, namespace = self._engine, self._settings.flags.namespace
        own = ClusterHistories(histories, engine.cluster.state, engine.options.may_write, namespace)
        return Recorder(
            engine, own, self._reports.other_approvals, UnwrittenEntries(), self._reports.clones
        )

    async def _watch_histories(self, histories: Histories) -> None:
        """Their list can be long, so a backlog goes first, unless a rule needs a history."""
        await self._engine.workers_started.wait()
        deadline = time.monotonic() + BACKLOG_GOES_FIRST_FOR
        while self._engine.queue.has_urgent_work and time.monotonic() < deadline:
            if await set_within(histories.wanted, QUIET_FOR):
                break
        await histories.watch(self.errors, after=self._engine.cluster.state.nodes)

    def _start_tasks(self, tasks: asyncio.TaskGroup) -> None:
        settings, engine = self._settings, self._engine
        for informer in self.machines.informers.values():
            tasks.create_task(informer.run(self.errors), name=informer.store.name)
        if self._inventory:
            tasks.create_task(self._inventory.follow(), name="inventory")
        if recorder := self._recorder:
            tasks.create_task(self._watch_histories(recorder.histories.all), name="histories")
            tasks.create_task(recorder.run(), name="history")
        if settings.flags.updates_cluster_operator:
            operator = ClusterOperator(
                engine.cluster.client,
                settings.release_version,
                settings.flags.namespace,
                engine.gate,
                Health(engine, self._reports.waiting),
            )
            tasks.create_task(operator.informer.run(self.errors), name="clusteroperator watch")
            tasks.create_task(operator.run(self.errors), name="clusteroperator")
