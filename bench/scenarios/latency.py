"""One node at a time, in a fleet in which nothing else happens."""

import asyncio
import statistics
import time
from dataclasses import dataclass
from functools import partial

from approver.sandbox.resources import CSRS
from bench.results import Outcome
from bench.stage import Plan, Player, Stage

SAMPLES = 40
PAUSE = 0.05
"""Before each sample, for the approver to take in what came before and fall quiet."""


@dataclass(frozen=True)
class Latency:
    nodes: int
    peer_rounds: int = 0

    async def __call__(self, plan: Plan) -> None:
        async with Stage.set_up(plan) as stage:
            await stage.settle(plan.sized(self.nodes))
            for contender in plan.order(1, self.peer_rounds):
                await stage.cluster.etcd.clear(CSRS)
                await stage.turn(contender, partial(_sample, stage))


async def _sample(stage: Stage, player: Player) -> Outcome:
    if not await player.warm_up():
        return Outcome.STALLED
    for kind, take in (("request", _new_request), ("address", _late_address)):
        waits: list[float] = []
        deadline = time.monotonic() + player.patience / 2
        while len(waits) < stage.plan.sized(SAMPLES) and time.monotonic() < deadline:
            if (wait := await take(stage, player)) is None:
                return Outcome.STALLED
            waits.append(1000 * wait)
        player.figures |= {
            f"{kind}_samples": len(waits),
            f"{kind}_median_ms": statistics.median(waits),
            f"{kind}_worst_ms": max(waits),
        }
    return Outcome.FINISHED


async def _new_request(stage: Stage, player: Player) -> float | None:
    [host] = await stage.provision(1)
    request = host.client_request()
    await asyncio.sleep(PAUSE)
    return await player.time_approval(request, stage.cluster.create(request))


async def _late_address(stage: Stage, player: Player) -> float | None:
    [host] = await stage.provision(1, addressed=False)
    request, machine = await stage.cluster.create(host.client_request()), host.machine()
    await asyncio.sleep(PAUSE)
    return await player.time_approval(request, stage.cluster.set_addresses(machine, host.addresses))
