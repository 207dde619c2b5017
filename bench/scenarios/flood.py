"""Real nodes join while requests for nodes that do not exist pour in, as fast as they are taken."""

import asyncio
import statistics
from dataclasses import dataclass
from functools import partial

from approver.sandbox.resources import CSRS, Object
from approver.sandbox.waiting import for_each
from bench.results import Outcome
from bench.testbed import Plan, RunningContender, Testbed

WAVES = 10
"""A real node asks in the middle of each, and a last one when the whole flood is pending."""


@dataclass(frozen=True)
class Flood:
    size: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            bogus = [host.client_request() for host in testbed.new_hosts(plan.sized(self.size))]
            for contender in plan.order(rounds=1, peer_rounds=1):
                await testbed.cluster.etcd.clear(CSRS)
                await testbed.turn(contender, partial(_join_during_flood, testbed, bogus))


async def _join_during_flood(
    testbed: Testbed, bogus: list[Object], running: RunningContender
) -> Outcome:
    real = [host.client_request() for host in await testbed.provision(WAVES + 1)]
    if not await running.warm_up():
        return Outcome.STALLED
    file, waits = testbed.cluster.create, []
    for number, request in enumerate(real):
        wave = bogus[number::WAVES] if number < WAVES else []
        await for_each(wave[::2], file)
        wait, _ = await asyncio.gather(
            running.time_approval(request, file(request)), for_each(wave[1::2], file)
        )
        if wait is None:
            return Outcome.STALLED
        waits.append(1000 * wait)
    running.figures |= {"median_ms": statistics.median(waits), "worst_ms": max(waits)}
    return Outcome.FINISHED
