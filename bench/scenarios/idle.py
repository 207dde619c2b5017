"""A fleet that posts its status, and nothing to approve."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from functools import partial

from approver.sandbox import objects
from approver.sandbox.proxy import Proxy
from approver.sandbox.resources import CSRS, NODES
from bench.fleet import Host
from bench.results import Outcome
from bench.stage import Plan, Player, Stage

STATUS_PERIOD = 300
"""Seconds between a kubelet's reports when nothing changes: its nodeStatusReportFrequency."""
WINDOW = 60
"""Long enough for every cache to be proven twice."""


@dataclass(frozen=True)
class Idle:
    nodes: int

    async def __call__(self, plan: Plan) -> None:
        async with Stage.set_up(plan) as stage, Proxy.start(stage.cluster.plane) as proxy:
            hosts = await stage.settle(plan.sized(self.nodes))
            for contender in plan.order(rounds=1, peer_rounds=1):
                await stage.cluster.etcd.clear(CSRS)
                await stage.turn(contender, partial(_rest, stage, proxy, hosts), url=proxy.url)


async def _rest(stage: Stage, proxy: Proxy, hosts: list[Host], player: Player) -> Outcome:
    await player.process.ready("/metrics" if player.contender.is_peer else "/readyz")
    await asyncio.sleep(1)
    proxy.forget_calls()
    window = min(stage.plan.sized(WINDOW), player.patience)
    began, cpu = time.monotonic(), player.process.cpu_seconds()
    for number in itertools.count():
        due = min(number * STATUS_PERIOD / len(hosts), window)
        await asyncio.sleep(began + due - time.monotonic())
        if due == window:
            break
        await _post_status(stage, hosts[number])
    cpu = player.process.cpu_seconds() - cpu
    others = [call for call in proxy.calls() if call.verb != "watch" and call.resource != "leases"]
    player.figures |= {
        "core_percent": 100 * cpu / (time.monotonic() - began),
        "other_requests": len(others),
    }
    return Outcome.FINISHED


async def _post_status(stage: Stage, host: Host) -> None:
    heartbeat = {"type": "Ready", "lastHeartbeatTime": objects.timestamp()}
    await stage.cluster.api.request(
        "PATCH",
        f"{NODES.path(host.name)}/status",
        {"status": {"conditions": [heartbeat]}},
        content_type="application/strategic-merge-patch+json",
    )
