"""Puts the parts together. Every task has a name, and the death of one ends them all."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from approver.cluster.errands import Errands
from approver.cluster.hearing import Court
from approver.cluster.live import LiveCluster
from approver.cluster.pause import Pause
from approver.cluster.permit import Permit
from approver.cluster.state import EGRESS_IPS
from approver.cluster.writer import Writer
from approver.controller.census import Census
from approver.controller.clusteroperator import ClusterOperator
from approver.controller.configfile import ConfigFile
from approver.controller.events import Outbox, Recorder
from approver.controller.gauges import Gauges
from approver.controller.health import Health
from approver.controller.reconciler import Reconciler
from approver.controller.report import Report
from approver.controller.settings import Settings
from approver.controller.strays import Strays
from approver.controller.wakes import Wakes
from approver.kube.client import Client
from approver.kube.informer import Informer
from approver.kube.lease import Elector
from approver.model.configmap import ConfigMap
from approver.rules.reasons import Reason
from approver.runtime.logsink import LogSink
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store
from approver.runtime.tasks import owning_tasks
from approver.runtime.troubles import Troubles

log = structlog.get_logger()


class Controller:
    def __init__(
        self,
        settings: Settings,
        config: ConfigFile,
        cluster: LiveCluster,
        lease_client: Client,
        log_sink: LogSink,
    ) -> None:
        self._settings, self._config, self._cluster = settings, config, cluster
        self.troubles = Troubles()
        self.registry = CollectorRegistry()
        state, election = cluster.state, settings.election
        state.dial_loopback = settings.dial_loopback
        self._queue = WorkQueue(is_urgent=state.knows, is_expiring=state.is_about_to_drop_a_key)
        outbox = Outbox()
        self._report = Report(self.registry, cluster.workload.clock.now, outbox)
        self._pause = Pause(cluster.workload, settings.namespace)
        self._wakes = Wakes(state, self._pause.store, self._queue)
        self._elector = election and Elector(lease_client, election, self._begin_afresh)
        leads = self._elector.leads if self._elector else lambda: True
        self._permit = Permit(leads, self._pause, log_sink, settings.dry_run)
        self._pause.store.on_change.append(_log_pause)
        self._writer = Writer(cluster.workload, state.requests, self._permit)
        self._recorder = Recorder(outbox, self._permit, self.registry)
        self._needed = [*state.essential, self._pause.store]
        self._watched: list[Store[Any]] = []
        self._strays = Strays(cluster)
        self._register_gauges()
        self._begin_afresh()

    def unready(self) -> list[str]:
        """What keeps every node from joining."""
        stale = [store.name for store in self._needed if store.doubt(time.monotonic())]
        problems = [f"not fresh: {', '.join(stale)}"] if stale else []
        if blocked := self._permit.log_sink.problem():
            problems.append(f"audit log blocked: {blocked}")
        return problems

    async def run(self, stop: asyncio.Event) -> None:
        """Once told to stop, it finishes the writes in flight, and only then lets the Lease go."""
        try:
            async with owning_tasks() as tasks:
                for name, job in self._jobs(tasks).items():
                    tasks.create_task(job, name=name)
                await stop.wait()
                self._permit.revoke()
                await self._writer.drain()
        finally:
            if self._elector:
                await self._elector.release()

    def _jobs(self, tasks: asyncio.TaskGroup) -> dict[str, Coroutine[Any, Any, Any]]:
        settings, cluster, queue = self._settings, self._cluster, self._queue
        census = Census(cluster.workload, queue, cluster.state.nodes)
        errands = Errands(cluster.observer, queue.wake, self.troubles, tasks, census)
        court = Court(cluster.state, lambda: self._config.policy, cluster.observer, errands)
        reconciler = Reconciler(queue, court, self._writer, self._permit, self._report)
        informers = [each for each in cluster.informers.values() if each.resource != EGRESS_IPS]
        informers.append(self._pause.informer)

        jobs: dict[str, Coroutine[Any, Any, Any]] = {
            "census": census.run(),
            "config": self._config.follow(self._wakes.everyone),
            "egress IPs": self._watch_egress_ips(),
            "pause": self._pause.serve_reads(),
            "strays": self._strays.run(),
        }
        for informer in informers:
            jobs[informer.store.name] = self._watch(informer)
        for number in range(settings.workers):
            jobs[f"worker {number}"] = self._work(reconciler, informers)
        if not settings.dry_run:
            jobs["events"] = self._recorder.run(cluster.workload)
        if self._elector:
            jobs["election"] = self._elector.run(self.troubles)
        if (version := settings.release_version) is not None:
            health = Health(self._needed, self.troubles, self._report, queue, self._permit.log_sink)
            operator = ClusterOperator(
                cluster.workload, version, settings.namespace, self._permit, health
            )
            jobs[operator.informer.store.name] = operator.informer.run(self.troubles)
            jobs["clusteroperator"] = operator.run(self.troubles)
        return jobs

    async def _watch(self, informer: Informer[Any]) -> None:
        self._watched.append(informer.store)
        await informer.run(self.troubles)

    async def _watch_egress_ips(self) -> None:
        # Few clusters need them, and the incumbent's rights do not cover them.
        await self._cluster.observer.ovn_found.wait()
        await self._watch(self._cluster.informers[EGRESS_IPS])

    async def _work(self, reconciler: Reconciler, informers: list[Informer[Any]]) -> None:
        # Any sooner, and every node would be decided, and reported, as Unverified first.
        for informer in informers:
            await informer.tried.wait()
        await reconciler.work()

    def _begin_afresh(self) -> None:
        """At the start, and whenever we gain or lose the Lease."""
        self._cluster.state.on_duty_since = time.monotonic()
        self._report.clear()
        self._wakes.everyone()

    def _register_gauges(self) -> None:
        ProcessCollector(registry=self.registry)
        gauges = Gauges(
            cluster=self._cluster,
            watched=self._watched,
            queue=self._queue,
            report=self._report,
            permit=self._permit,
            config=self._config,
        )
        self.registry.register(gauges)
        self.registry.register(self._strays)


def _log_pause(old: ConfigMap | None, new: ConfigMap | None) -> None:
    if old is None:
        log.warning("paused", next_step=Reason.PAUSED.next_step)
    elif new is None:
        log.info("resumed")
