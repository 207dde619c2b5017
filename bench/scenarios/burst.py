"""Many requests at once. They are filed first, so that filing does not set the pace."""

import asyncio
import os
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from approver.sandbox.api import Api
from approver.sandbox.resources import CSRS, MACHINES, ResourceType, name_of
from bench.contenders import LIMIT_CLIENT
from bench.delay import delayed
from bench.results import OURS, Outcome
from bench.testbed import Plan, RunningContender, Testbed


@dataclass(frozen=True)
class Burst:
    size: int
    rounds: int
    peer_rounds: int = 0
    beside: int = 0
    serving: bool = False
    round_trip: float = 0
    own_core: bool = False  # The control plane gets the other cores.
    release: str = ""  # The label of an earlier release that takes part in every round, if given.
    bare_lists: bool = False  # Whether to time them before each of our turns.

    async def __call__(self, plan: Plan) -> None:
        cores = os.sched_getaffinity(0)
        ours = {max(cores)} if self.own_core else cores
        try:
            os.sched_setaffinity(0, cores - ours or cores)  # A new process inherits it.
            async with Testbed.set_up(plan) as testbed:
                names = await self._file_requests(testbed)  # It starts the hosts, on those cores.
                os.sched_setaffinity(0, ours)
                await self._take_turns(testbed, names)
        finally:
            os.sched_setaffinity(0, cores)

    async def _take_turns(self, testbed: Testbed, names: set[str]) -> None:
        others = [
            LIMIT_CLIENT,
            *(each for each in testbed.plan.peers if each.label == self.release),
        ]
        pending, plane = await testbed.dump(CSRS), testbed.cluster.plane
        way = delayed(plane.url, self.round_trip) if self.round_trip else nullcontext(plane.url)
        async with way as url:
            for contender in testbed.plan.order(self.rounds, self.peer_rounds, *others):
                await testbed.load(CSRS, pending)
                is_timed = self.bare_lists and contender.label == OURS
                lists_s = await _time_lists(testbed.cluster.api) if is_timed else 0
                await testbed.turn(contender, partial(drain, names, lists_s=lists_s), url=url)

    async def _file_requests(self, testbed: Testbed) -> set[str]:
        size = testbed.plan.sized(self.size)
        if self.beside:
            await testbed.add_joined_hosts(testbed.plan.sized(self.beside))
        if self.serving:
            requests = [host.serving_request() for host in await testbed.add_joined_hosts(size)]
        else:
            requests = [host.client_request() for host in await testbed.provision(size)]
        testbed.plan.on_step(f"filing {size:,} requests")
        await testbed.cluster.create_all(requests)
        return set(map(name_of, requests))


async def _time_lists(api: Api) -> float:
    """Of the Machines and the requests, side by side and in pages."""

    async def read(resource: ResourceType) -> None:
        query = {"limit": "500"}
        while True:
            page = await api.request("GET", resource.path(), params=query)
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    began = time.monotonic()
    await asyncio.gather(read(MACHINES), read(CSRS))
    return time.monotonic() - began


async def drain(names: set[str], running: RunningContender, lists_s: float = 0) -> Outcome:
    running.approvable = names
    if lists_s:
        running.figures["lists_s"] = lists_s
    approved_at, figures = running.watch.approved_at, running.figures
    if not await running.until(lambda: approved_at):
        return Outcome.STALLED
    clocks = {"cpu_ms": running.process.cpu_seconds, "servers_ms": running.plane.cpu_seconds}
    seen_first, at_first = len(approved_at), {name: read() for name, read in clocks.items()}
    outcome = await running.approves_all()
    used = {name: read() - at_first[name] for name, read in clocks.items()}

    first, *later = approved_at.values()
    figures |= {"approved": len(approved_at), "start_s": first - running.watch.began}
    if later:
        # A slow peer approves in batches, so the wait for the next one is part of its pace.
        end = later[-1] if outcome is Outcome.FINISHED else time.monotonic()
        figures["per_s"] = len(later) / (end - first)
    if count := len(approved_at) - seen_first:
        figures |= {name: 1000 * seconds / count for name, seconds in used.items()}
    return outcome
