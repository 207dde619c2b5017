"""Counts strays: Machines that a set controls but does not select, and so replaces without end."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

import structlog
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from approver.cluster.live import LiveCluster
from approver.cluster.machinesets import machine_sets_of
from approver.kube.errors import FORBIDDEN_BACKOFF, KubeError
from approver.kube.informer import Informer
from approver.model.duration import MINUTE
from approver.model.machine import Machine
from approver.model.machineset import MachineSet, Membership
from approver.runtime.store import Store
from approver.runtime.troubles import Troubles

log = structlog.get_logger()


class Strays(Collector):
    def __init__(self, cluster: LiveCluster) -> None:
        self._tallies = [
            _Tally(store, machine_sets_of(resource, cluster.management))
            for resource, store in cluster.state.machines.items()
        ]

    async def run(self) -> None:
        await asyncio.gather(*(tally.run() for tally in self._tallies))

    def collect(self) -> Iterator[Metric]:
        family = GaugeMetricFamily(
            "machine_approver_stray_machines",
            "Machines that a MachineSet controls but its selector misses.",
            labels=["api_group", "machine_namespace", "machine_set"],
        )
        counts = {  # One group may be watched in two versions.
            (home.group, home.namespace, home.name): count
            for tally in self._tallies
            for home, count in tally.strays().items()
        }
        for labels, count in counts.items():
            family.add_metric(labels, count)
        yield family


class _Tally:
    """Counts Machines by set and labels, so that neither an event nor a scrape scans the fleet."""

    def __init__(self, machines: Store[Machine], sets: Informer[MachineSet]) -> None:
        self._machines, self._sets = machines, sets
        self._counts = Counter[Membership]()
        self._is_needed = asyncio.Event()
        machines.on_change.append(self._machine_changed)

    async def run(self) -> NoReturn:
        await self._is_needed.wait()  # So an API without sets costs not one request.
        is_known_to_lack, refusals = False, 0
        while True:
            began = time.monotonic()
            try:
                # Troubles of its own: these must not make the approver Degraded.
                await self._sets.run(Troubles(), give_up_on=(403,))
            except KubeError:
                if not is_known_to_lack:
                    loss = "stray Machines are not counted"
                    log.warning("missing right", list_and_watch=self._sets.store.name, so=loss)
                is_known_to_lack = True
            refusals = 1 if time.monotonic() - began > MINUTE else refusals + 1
            await asyncio.sleep(FORBIDDEN_BACKOFF.delay(refusals))

    def strays(self) -> Counter[MachineSet]:
        """For each set that has Machines. Nothing while either store is in doubt."""
        strays, now = Counter[MachineSet](), time.monotonic()
        if not (self._sets.store.doubt(now) or self._machines.doubt(now)):
            sets = {each.uid: each for each in self._sets.store.all()}
            for membership, count in self._counts.items():
                if home := sets.get(membership.set_uid):
                    strays[home] += count if home.selector.misses(membership.labels) else 0
        return strays

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        for machine, change in ((old, -1), (new, 1)):
            if machine and machine.membership and not machine.deleting:
                self._counts[machine.membership] += change
                if not self._counts[machine.membership]:
                    del self._counts[machine.membership]
                self._is_needed.set()
