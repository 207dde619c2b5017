"""One process serves many Clusters: at its start, when idle, and while some of them misbehave.

A peer serves one cluster with each process, so it is measured on one of the same clusters.
"""

import asyncio
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import aiohttp

from approver.sandbox.cluster import Cluster
from approver.sandbox.partitions import Partitions
from approver.sandbox.resources import CSRS, Object, name_of
from approver.sandbox.slot import Approver
from approver.sandbox.waiting import for_each, in_background
from bench.approval_watch import ApprovalWatch
from bench.contenders import Contender
from bench.results import Outcome
from bench.scenarios.idle import post_statuses
from bench.testbed import Plan, RunningContender, Testbed
from bench.workload_clusters import WorkloadCluster, add_clusters, cluster_apart, prepare_joins

SAMPLES = 100
"""Joins in healthy clusters, spread evenly over the flood."""
HANG_FOR = 70
"""Seconds before the flood. By then, an idle cluster that hangs counts as unreachable."""
IDLE_FOR = 90
"""Long enough for every cache to rest and be proven again."""
PROBE_EVERY, PROBE_TIMEOUT, MAX_PROBES = 1, 1, 1000

_CLUSTER_API = "--api-group-version=cluster.x-k8s.io/v1beta2"
_STATE = "machine_approver_cluster_state"


@dataclass(frozen=True)
class Fleet:
    clusters: int
    nodes_each: int
    flood: int = 0

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed, Partitions.on(testbed.cluster.plane) as proxy:
            everyone = await add_clusters(
                testbed, proxy, plan.sized(self.clusters), self.nodes_each
            )
            for contender in plan.order(rounds=1, peer_rounds=int(self.flood > 0)):
                await testbed.cluster.etcd.clear(CSRS)
                await proxy.hang([])
                clusters = everyone[:1] if contender.is_peer else everyone
                pending = await testbed.cluster.create_all(await prepare_joins(testbed, clusters))
                await testbed.turn(
                    Contender(contender.label, [*contender.words, _CLUSTER_API]),
                    partial(self._measure, testbed, proxy, clusters, pending),
                    cluster_flags=await _cluster_flags(testbed, proxy, contender, clusters[0]),
                )

    async def _measure(
        self,
        testbed: Testbed,
        proxy: Partitions,
        clusters: Sequence[WorkloadCluster],
        pending: Sequence[Object],
        running: RunningContender,
    ) -> Outcome:
        async with in_background(_delete_approved(testbed.cluster, pending, running)):
            outcome = await _serve(pending, running)
        if outcome is not Outcome.FINISHED:
            return outcome
        await _stay_idle(testbed, clusters, running)
        if running.contender.is_peer or not self.flood:
            return Outcome.FINISHED
        return await _misbehave(testbed, proxy, clusters, testbed.plan.sized(self.flood), running)


@dataclass(frozen=True)
class FleetRestart:
    hanging: int
    healthy: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed, Partitions.on(testbed.cluster.plane) as proxy:
            everyone = await add_clusters(
                testbed, proxy, plan.sized(self.hanging) + self.healthy, 1
            )
            everyone.sort(key=lambda each: each.name)  # As they are listed: the healthy come last.
            await proxy.hang(each.name for each in everyone[: -self.healthy])
            for contender in plan.order(self.rounds, peer_rounds=0):
                await testbed.cluster.etcd.clear(CSRS)
                joins = await prepare_joins(testbed, everyone[-self.healthy :])
                await testbed.turn(
                    Contender(contender.label, [*contender.words, _CLUSTER_API]),
                    partial(_serve, await testbed.cluster.create_all(joins)),
                    cluster_flags=await _cluster_flags(testbed, proxy, contender, everyone[-1]),
                )


async def _serve(pending: Sequence[Object], running: RunningContender) -> Outcome:
    running.approvable |= set(map(name_of, pending))
    outcome, watch = await running.approves_all(), running.watch
    running.figures["served"] = len(watch.approved_at)
    if outcome is Outcome.FINISHED:
        took = running.figures["served_s"] = max(watch.approved_at.values()) - watch.began
        running.figures["waited_s"] = took - running.process.cpu_seconds()
    return outcome


async def _delete_approved(
    cluster: Cluster, pending: Sequence[Object], running: RunningContender
) -> None:
    """No signer runs, and a cluster is not idle while a request waits for one."""
    left = {name_of(each): each for each in pending}
    while left:
        await asyncio.sleep(1)
        for name in left.keys() & running.watch.approved_at:
            await cluster.delete(left.pop(name))


async def _cluster_flags(
    testbed: Testbed, proxy: Partitions, contender: Contender, first: WorkloadCluster
) -> list[str]:
    management = await testbed.cluster.kubeconfig()
    if not contender.is_peer:
        return ["--fleet", f"--kubeconfig={management}"]
    return [
        f"--management-cluster-kubeconfig={management}",
        f"--workload-cluster-kubeconfig={proxy.kubeconfig(first.name)}",
        f"--machine-namespace={first.namespace}",
        "--disable-status-controller",
    ]


async def _stay_idle(
    testbed: Testbed, clusters: Sequence[WorkloadCluster], running: RunningContender
) -> None:
    testbed.plan.on_step(f"{running.contender.label}: idle")
    # Neighbours in this list are in different clusters.
    hosts = [host for row in zip(*(each.nodes for each in clusters), strict=True) for host in row]
    await testbed.cluster.etcd.clear(CSRS)
    window = running.patience if running.contender.is_peer else testbed.plan.sized(IDLE_FOR)
    cpu = running.process.cpu_seconds()
    took = await post_statuses(testbed, hosts, window)
    memory = running.process.peak_memory() / 2**20
    running.figures |= {
        "core_percent": 100 * (running.process.cpu_seconds() - cpu) / took,
        "idle_mib": memory,
        "each_mib": memory / len(clusters),
    }


async def _misbehave(
    testbed: Testbed,
    proxy: Partitions,
    clusters: Sequence[WorkloadCluster],
    flood: int,
    running: RunningContender,
) -> Outcome:
    """A tenth of the clusters hang, and then another is flooded, while nodes join in the rest."""
    plan, count = testbed.plan, max(1, len(clusters) // 10)
    hanging, healthy = clusters[:count], clusters[count:]
    sampled = [healthy[n % len(healthy)] for n in range(plan.sized(SAMPLES))]
    real, unheard = await prepare_joins(testbed, sampled), await prepare_joins(testbed, hanging)
    probes: list[bool] = []
    # On the shared server, each request would be offered to every cluster's watch. That would
    # slow the other clusters' server, which a flood in a real fleet does not.
    async with (
        cluster_apart(testbed, len(clusters[0].nodes)) as (flooded, its_server),
        ApprovalWatch.on(its_server.api) as its_watch,
        in_background(_probe_readiness(running.process, probes)),
    ):
        bogus = [flooded.client_request(host) for host in testbed.new_hosts(flood)]
        [last] = await prepare_joins(testbed, [flooded])
        plan.on_step(f"{count:,} clusters hang")
        await proxy.hang(each.name for each in hanging)
        await testbed.cluster.create_all(unheard)  # If one is approved, its cluster did not hang.
        await asyncio.sleep(min(plan.sized(HANG_FOR), HANG_FOR))

        plan.on_step(f"{count:,} clusters hang, and one is flooded")
        began, waits = time.monotonic(), []
        for number, request in enumerate(real):
            wave = bogus[number :: len(real)]
            if (wait := await _join_during(its_server, wave, testbed, request, running)) is None:
                return Outcome.STALLED
            waits.append(1000 * wait)
        running.figures["flood_s"] = time.monotonic() - began

        # The flooded cluster may be held, so this request need not be approved.
        began, name, approved_at = time.monotonic(), name_of(last), its_watch.approved_at
        await its_server.create(last)
        if await its_watch.until(lambda: name in approved_at, running.patience):
            running.figures["flooded_ms"] = 1000 * (approved_at.pop(name) - began)
        running.watch.approved_at |= approved_at  # Any that is left makes the turn a fault.
        states = await _states(running.process)
    running.notes["flooded_state"] = states[flooded.name]
    running.figures |= {
        "samples": len(waits),
        "median_ms": statistics.median(waits),
        "worst_ms": max(waits),
        "unreachable": list(states.values()).count("Unreachable"),
        "probes": len(probes),
        "failed_probes": probes.count(False),
    }
    return Outcome.FINISHED


async def _join_during(
    flooded: Cluster,
    wave: Sequence[Object],
    testbed: Testbed,
    request: Object,
    running: RunningContender,
) -> float | None:
    """The real node asks a third of the way through the wave, which does not pause for it."""
    is_due = asyncio.Event()

    async def pour(number: int) -> None:
        if number >= len(wave) // 3:
            is_due.set()
        await flooded.create(wave[number])

    async def join() -> float | None:
        await is_due.wait()
        return await running.time_approval(request, testbed.cluster.create(request))

    wait, _ = await asyncio.gather(join(), for_each(range(len(wave)), pour))
    return wait


async def _probe_readiness(process: Approver, probes: list[bool]) -> None:
    """As a kubelet would, but more often."""
    for _ in range(MAX_PROBES):
        try:
            async with asyncio.timeout(PROBE_TIMEOUT):
                status, _page = await process.get("/readyz")
            probes.append(status == 200)
        except (aiohttp.ClientError, TimeoutError):
            probes.append(False)
        await asyncio.sleep(PROBE_EVERY)


async def _states(process: Approver) -> dict[str, str]:
    samples = [each.labels for each in await process.metrics() if each.name == _STATE]
    return {each["workload_cluster"]: each["state"] for each in samples}
