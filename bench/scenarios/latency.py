"""One node at a time, in a fleet in which nothing else happens."""

import asyncio
import statistics
import time
from dataclasses import dataclass
from functools import partial

from approver.sandbox.resources import CSRS
from bench.results import Outcome
from bench.testbed import Plan, RunningContender, Testbed

SAMPLES = 40
PAUSE = 0.05
"""Before each sample, for the approver to take in what came before and fall quiet."""


@dataclass(frozen=True)
class Latency:
    nodes: int
    peer_rounds: int = 0

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            await testbed.add_joined_hosts(plan.sized(self.nodes))
            for contender in plan.order(1, self.peer_rounds):
                await testbed.cluster.etcd.clear(CSRS)
                await testbed.turn(contender, partial(_sample, testbed))


async def _sample(testbed: Testbed, running: RunningContender) -> Outcome:
    if not await running.warm_up():
        return Outcome.STALLED
    for kind, take in (("request", _new_request), ("address", _late_address)):
        waits: list[float] = []
        deadline = time.monotonic() + running.patience / 2
        while len(waits) < testbed.plan.sized(SAMPLES) and time.monotonic() < deadline:
            if (wait := await take(testbed, running)) is None:
                return Outcome.STALLED
            waits.append(1000 * wait)
        running.figures |= {
            f"{kind}_samples": len(waits),
            f"{kind}_median_ms": statistics.median(waits),
            f"{kind}_worst_ms": max(waits),
        }
    running.figures["rest_mib"] = running.process.resident_memory() / 2**20
    return Outcome.FINISHED


async def _new_request(testbed: Testbed, running: RunningContender) -> float | None:
    [host] = await testbed.provision(1)
    request = host.client_request()
    await asyncio.sleep(PAUSE)
    return await running.time_approval(request, testbed.cluster.create(request))


async def _late_address(testbed: Testbed, running: RunningContender) -> float | None:
    [host] = await testbed.provision(1, addressed=False)
    request, machine = await testbed.cluster.create(host.client_request()), host.machine()
    await asyncio.sleep(PAUSE)
    return await running.time_approval(
        request, testbed.cluster.set_addresses(machine, host.addresses)
    )
