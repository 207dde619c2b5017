"""Puts the parts together. Every task has a name, and the death of one ends them all."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector

from approver.cluster.hearing import Court
from approver.cluster.observer import Observer
from approver.cluster.state import EGRESS_IPS, ClusterState, pause_switch
from approver.cluster.writer import Writer
from approver.controller.census import Census
from approver.controller.clusteroperator import ClusterOperator
from approver.controller.configfile import ConfigFile
from approver.controller.errands import Errands
from approver.controller.gauges import Gauges
from approver.controller.permit import Permit
from approver.controller.reconciler import Reconciler
from approver.controller.report import Report
from approver.controller.settings import Settings
from approver.controller.wakes import Wakes
from approver.kube.client import Client
from approver.kube.informer import Informer, Mirror
from approver.kube.lease import Elector
from approver.model.configmap import ConfigMap, read_configmap
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store
from approver.runtime.troubles import Troubles


class Clients(NamedTuple):
    workload: Client
    management: Client
    lease: Client  # Apart, so that no burst of ours can cost us the Lease.


class Controller:
    def __init__(self, settings: Settings, config: ConfigFile, clients: Clients) -> None:
        self._settings, self._config, self._clients = settings, config, clients
        self._server_time = clients.workload.clock.now
        self.troubles = Troubles()
        self.registry = CollectorRegistry()
        self._state = ClusterState(settings.machines, skip_abandoned_at=self._server_time)
        self._queue = WorkQueue(is_urgent=self._state.knows)
        self._wakes = Wakes(self._state, self._queue)
        self._report = Report(self.registry, self._server_time)

        election = settings.election
        self._elector = election and Elector(clients.lease, election, self._leadership_changed)
        self._pause = Store[ConfigMap]("configmaps/machine-approver-pause")
        self._pause.on_change.append(lambda _old, _new: self._wakes.everyone())
        self._pause.on_trusted.append(self._wakes.everyone)
        leads = self._elector.leads if self._elector else lambda: True
        self._permit = Permit(leads, self._pause, settings.dry_run)
        self._writer = Writer(clients.workload, self._state.requests, self._permit.allows)

        mirrors = self._state.mirrors()
        mirrors[pause_switch(settings.namespace)] = Mirror(
            self._pause, lambda obj, _: read_configmap(obj)
        )
        self._informers = {
            resource: Informer(
                clients.management if resource in self._state.machines else clients.workload,
                resource,
                mirror,
            )
            for resource, mirror in mirrors.items()
        }
        self._watched: list[Store[Any]] = []
        self._register_gauges()

    def unready(self) -> list[str]:
        """The stores without which nobody joins, and on which we cannot rely."""
        state, now = self._state, time.monotonic()
        needed: list[Store[Any]] = [state.requests, state.nodes, *state.machines.values()]
        return [store.name for store in (*needed, self._pause) if store.doubt(now)]

    async def run(self, stop: asyncio.Event) -> None:
        """Once told to stop, it finishes the writes in flight, and only then lets the Lease go."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, job in self._jobs(tasks).items():
                    tasks.create_task(job, name=name)
                await stop.wait()
                self._permit.revoke()
                await self._writer.drain()
                raise _StoppedError
        except* _StoppedError:
            pass
        if self._elector:
            await self._elector.release()

    def _jobs(self, tasks: asyncio.TaskGroup) -> dict[str, Coroutine[Any, Any, Any]]:
        settings, client, queue = self._settings, self._clients.workload, self._queue
        observer, census = Observer(client), Census(client, queue, self._state.nodes)
        errands = Errands(observer, census, queue, self.troubles, tasks)
        court = Court(
            self._state, lambda: self._config.policy, self._server_time, observer, errands
        )
        reconciler = Reconciler(queue, court, self._writer, self._permit, self._report)

        jobs: dict[str, Coroutine[Any, Any, Any]] = {
            "census": census.run(),
            "config": self._config.follow(self._wakes.everyone),
        }
        for resource, informer in self._informers.items():
            # Few clusters need EgressIPs, and the incumbent's rights do not cover them.
            when = errands.ovn_found if resource == EGRESS_IPS else None
            jobs[informer.store.name] = self._watch(informer, when)
        for number in range(settings.workers):
            jobs[f"worker {number}"] = self._work(reconciler)
        if self._elector:
            jobs["election"] = self._elector.run(self.troubles)
        if settings.release_version is not None:
            operator = ClusterOperator(
                client, settings.release_version, settings.namespace, self._permit.is_on_duty
            )
            jobs[operator.informer.store.name] = operator.informer.run(self.troubles)
            jobs["clusteroperator"] = operator.run(self.troubles)
        return jobs

    async def _watch(self, informer: Informer[Any], when: asyncio.Event | None) -> None:
        if when is not None:
            await when.wait()
        self._watched.append(informer.store)
        await informer.run(self.troubles)

    async def _work(self, reconciler: Reconciler) -> None:
        # Any sooner, and every node would be decided, and reported, as Unverified first.
        for resource, informer in self._informers.items():
            if resource != EGRESS_IPS:
                await informer.tried.wait()
        await reconciler.work()

    def _leadership_changed(self) -> None:
        self._report.clear()
        self._wakes.everyone()

    def _register_gauges(self) -> None:
        ProcessCollector(registry=self.registry)
        gauges = Gauges(
            state=self._state,
            watched=self._watched,
            queue=self._queue,
            report=self._report,
            permit=self._permit,
            config=self._config,
            clients={"workload": self._clients.workload, "management": self._clients.management},
            server_time=self._server_time,
        )
        self.registry.register(gauges)


class _StoppedError(Exception):
    """Ends the task group, and with it every task."""
