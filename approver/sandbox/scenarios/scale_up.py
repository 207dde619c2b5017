"""A replay of the scale-up that makes cluster-machine-approver stop approving.

Machines get their addresses half an hour late. Meanwhile each kubelet gives up on a request every
15 minutes and files another. That half hour is written first, dated back, and then
the approver starts: by its own clock, a key that it saw arrive would compete for 15 minutes.
"""

import asyncio
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from approver.sandbox import objects
from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.kubelet import REAL_TIME, Bootstrap, Kubelet, Timing
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.resources import name_of
from approver.sandbox.scenarios.impostors import (
    Impostor,
    ask_before,
    create_targets,
    file_impostors,
)
from approver.sandbox.scenarios.script import (
    OnProgress,
    Progress,
    Report,
    Script,
    certificate_steps,
    mebibytes,
    seconds,
)
from approver.sandbox.scenarios.tracking import StalledError, Tally, Tracker, replaying
from approver.sandbox.slot import OUR_COMMAND, OUR_FLAGS, Approver
from approver.sandbox.waiting import in_background

REQUESTS_PER_KUBELET = 3
"""At 0, 15 and 30 minutes."""
CYCLE = timedelta(seconds=REAL_TIME.patience[-1] + REAL_TIME.retry_gaps[-1])
"""From one request of a kubelet to its next."""
_ABANDONED = (2 * CYCLE, CYCLE)
TIMING = Timing(serving_delay=2)
NOTICE = 1.0
"""How long before its address a node's last request is filed: the approver has surely seen it."""


@dataclass(frozen=True)
class ScaleUpReport(Report):
    """Also has numbers. Times are in seconds, or None if the run did not get far enough."""

    joined: int
    """Nodes that were issued both certificates."""
    abandoned_approved: int
    median_wait: float | None
    """From a Machine's address to its node's client approval."""
    last_approval_lag: float | None
    """From the last address to the last client approval."""
    peak_memory: int


def script(nodes: int) -> Script:
    title = f"A scale-up by {nodes:,}, with late addresses"
    story = (
        "The Machines get their addresses half an hour late. We skip that half hour.",
        "Every 15 minutes, each kubelet abandons its request and files another.",
        "A thief asks for one more Machine's name before its host is up.",
    )
    steps = {
        "requests": ("Requests filed while waiting", REQUESTS_PER_KUBELET * nodes),
        "addresses": ("Machines given addresses", nodes),
        **certificate_steps(nodes),
    }
    return Script(title, story, steps, "Every node joined, and no impostor did.", replay)


async def replay(
    plane: ControlPlane,
    nodes: int,
    on_progress: OnProgress = lambda _: None,
    *,
    peer: Sequence[str] | None = None,
    stall_timeout: float = 30,
) -> ScaleUpReport:
    """Run the scenario against our approver, or against the command line `peer`."""
    async with Cluster.on(plane) as cluster, Bootstrap.on(plane) as bootstrap:
        scenario = _ScaleUpReplay(cluster, bootstrap, nodes, logs_reasons=not peer)
        await scenario.write_first_half_hour()
        command, flags = (peer, ()) if peer else (OUR_COMMAND, OUR_FLAGS)
        approver = Approver(plane.workspace, await cluster.kubeconfig(), flags, command=command)
        with replaying(plane, approver):
            await approver.ready("/metrics" if peer else "/readyz")
            tracker = Tracker(plane, approver, scenario.progress, on_progress, stall_timeout)
            return await scenario.run(tracker)


class _ScaleUpReplay:
    def __init__(
        self, cluster: Cluster, bootstrap: Bootstrap, nodes: int, *, logs_reasons: bool
    ) -> None:
        self._cluster, self._requests = cluster, bootstrap.requests
        self._logs_reasons = logs_reasons
        self._machines, self._tally = MachineController(cluster), Tally()
        victims_ip, *ips = unused_ips(nodes + 1)
        self._victim = Kubelet(bootstrap, "new-0", victims_ip, listens=True)
        self._kubelets = [
            Kubelet(bootstrap, f"worker-{n}", ip, timing=TIMING) for n, ip in enumerate(ips)
        ]

    async def write_first_half_hour(self) -> None:
        cluster, fleet = self._cluster, self._kubelets
        await self._machines.provision(*(each.name for each in fleet), age=_ABANDONED[0])
        for age in _ABANDONED:
            requests = (objects.client_csr(each.name, age=age) for each in fleet)
            for kubelet, request in zip(fleet, await cluster.create_all(requests), strict=True):
                kubelet.client_requests.append(request)
        await create_targets(cluster, self._victim)

    async def run(self, tracker: Tracker) -> ScaleUpReport:
        self._tracker, self._approver = tracker, tracker.approver
        started = time.monotonic()
        stall = None
        with self._requests.listen(self._tally.on_change):
            for request in self._requests.objects():
                self._tally.on_change(request, True)
            impostors = await file_impostors(self._cluster)
            self._thief = await ask_before(self._cluster, self._victim)
            try:
                await self._scale_up()
            except StalledError as error:
                stall = str(error)
            await self._tally.catch_up(self._cluster.api)
        return self._report([self._thief, *impostors], time.monotonic() - started, stall)

    async def _scale_up(self) -> None:
        fleet = self._kubelets
        async with in_background(self._machines.run(), *(kubelet.run() for kubelet in fleet)):
            await self._tracker.until(lambda: all(map(_has_waited_half_an_hour, fleet)))
            await self._await_news_of_thief()
            async with in_background(self._victim.run()):
                await self._tracker.until(lambda: bool(self._victim.client_requests))
                await asyncio.sleep(NOTICE)
                ips = {kubelet.name: kubelet.ip for kubelet in fleet}
                async with in_background(self._machines.report_addresses(ips)):
                    await self._tracker.until(lambda: all(map(_has_joined, fleet)))
                await self._await_news_of_thief()

    async def _await_news_of_thief(self) -> None:
        """Its reason is noted at once, because it changes again when the victim's host stops."""
        await self._tracker.until(self._has_news_of_thief)
        if reason := self._thief.reason(self._approver):
            self._thief = replace(self._thief, course=(*self._thief.course, reason))

    def _has_news_of_thief(self) -> bool:
        if not self._logs_reasons or name_of(self._thief.request) in self._tally.approved_at:
            return True
        return self._thief.reason(self._approver) not in (None, *self._thief.course)

    def progress(self) -> Progress:
        fleet = self._kubelets
        return {
            # Later requests are left out: a kubelet that asks for ever makes no progress.
            "requests": sum(min(len(each.client_requests), REQUESTS_PER_KUBELET) for each in fleet),
            "addresses": len(self._machines.addressed_at),
            "client_certificates": sum(each.client_credential is not None for each in fleet),
            "serving_certificates": sum(map(_has_joined, fleet)),
        }

    def _report(
        self, impostors: Sequence[Impostor], duration: float, stall: str | None
    ) -> ScaleUpReport:
        fleet, approved_at = self._kubelets, self._tally.approved_at
        addressed_at = self._machines.addressed_at
        abandoned = [name_of(request) for each in fleet for request in each.client_requests[:-1]]
        approvals = [
            (addressed_at.get(kubelet.name, math.inf), approved_at[name])
            for kubelet in fleet
            for name in map(name_of, kubelet.client_requests)
            if name in approved_at
        ]
        waits = [approved - addressed for addressed, approved in approvals if approved >= addressed]
        lag = None
        if all(each.client_credential and each.name in addressed_at for each in fleet):
            lag = max(approved for _, approved in approvals) - max(addressed_at.values())
        joined, memory = sum(map(_has_joined, fleet)), self._approver.peak_memory()
        wasted = sum(name in approved_at for name in abandoned)
        median = statistics.median(waits) if waits else None
        figures = {
            "Nodes with both certificates": f"{joined:,} of {len(fleet):,}",
            "Requests pending at the peak": f"{self._tally.peak_pending:,}",
            "Abandoned requests skipped": f"{len(abandoned) - wasted:,} of {len(abandoned):,}",
            "Address to approval, median": seconds(median),
            "Last address to last approval": seconds(lag),
            "Controller's peak memory": mebibytes(memory),
            "Whole replay": seconds(duration),
        }
        failures = {
            "nodes that did not join": len(fleet) - joined,
            "abandoned requests approved": wasted,
            "requests approved before their Machine had an address": len(approvals) - len(waits),
        }
        outcomes = [each.outcome(self._approver, approved_at) for each in impostors]
        return ScaleUpReport(
            figures, outcomes, failures, stall, joined, wasted, median, lag, memory
        )


def _has_waited_half_an_hour(kubelet: Kubelet) -> bool:
    let_in_early = kubelet.client_credential is not None
    return let_in_early or len(kubelet.client_requests) >= REQUESTS_PER_KUBELET


def _has_joined(kubelet: Kubelet) -> bool:
    return kubelet.serving_credential is not None
