"""Real nodes join while requests for nodes that do not exist pour in, as fast as they are taken."""

import asyncio
import statistics
from dataclasses import dataclass
from functools import partial

from approver.sandbox.resources import CSRS, Object
from approver.sandbox.waiting import for_each
from bench.results import Outcome
from bench.stage import Plan, Player, Stage

WAVES = 10
"""A real node asks in the middle of each, and a last one when the whole flood is pending."""


@dataclass(frozen=True)
class Flood:
    size: int

    async def __call__(self, plan: Plan) -> None:
        async with Stage.set_up(plan) as stage:
            bogus = [host.client_request() for host in stage.new_hosts(plan.sized(self.size))]
            for contender in plan.order(rounds=1, peer_rounds=1):
                await stage.cluster.etcd.clear(CSRS)
                await stage.turn(contender, partial(_withstand, stage, bogus))


async def _withstand(stage: Stage, bogus: list[Object], player: Player) -> Outcome:
    real = [host.client_request() for host in await stage.provision(WAVES + 1)]
    if not await player.warm_up():
        return Outcome.STALLED
    file, waits = stage.cluster.create, []
    for number, request in enumerate(real):
        wave = bogus[number::WAVES] if number < WAVES else []
        await for_each(wave[::2], file)
        wait, _ = await asyncio.gather(
            player.time_approval(request, file(request)), for_each(wave[1::2], file)
        )
        if wait is None:
            return Outcome.STALLED
        waits.append(1000 * wait)
    player.figures |= {"median_ms": statistics.median(waits), "worst_ms": max(waits)}
    return Outcome.FINISHED
