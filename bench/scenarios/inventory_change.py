"""One host of a large inventory changes, again and again, while serving requests keep arriving."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from approver.sandbox import objects
from approver.sandbox.errors import SandboxError
from approver.sandbox.resources import CSRS, Object, name_of
from approver.sandbox.waiting import eventually, in_background
from bench.contenders import with_inventory
from bench.fleet import Host, inventory_of
from bench.results import OURS, Outcome
from bench.testbed import Plan, RunningContender, Testbed

CHANGES = 10
GAP = 0.02
"""Seconds between requests. A pause of the approver is seen to within this much."""
PAUSE = 0.25
"""Between periods, so that what one leaves behind does not count in the next."""
MAX_REQUESTS = 15_000


class Period(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def overlaps(self, other: "Period") -> bool:
        return self.start < other.end and other.start < self.end


class Change(NamedTuple):
    draft: Path
    proof: Object
    """A request that only the changed inventory allows."""


@dataclass(frozen=True)
class InventoryChange:
    hosts: int
    nodes: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            nodes = await testbed.add_joined_hosts(plan.sized(self.nodes))
            listed = min(plan.sized(self.hosts), self.hosts)  # No inventory may be larger.
            hosts = nodes + testbed.new_hosts(listed - len(nodes))
            times = min(max(2, round(CHANGES * plan.scale)), CHANGES)  # Each takes seconds.
            changing, *asking = nodes
            for _ in range(plan.rounds or 1):
                await testbed.cluster.etcd.clear(CSRS)
                path = testbed.cluster.plane.workspace.write("inventory.yaml", inventory_of(hosts))
                changes = [_prepare(testbed, hosts, changing) for _ in range(times)]
                contender = with_inventory(OURS, path, "--log-format=json")
                await testbed.turn(contender, partial(_measure, testbed, asking, path, changes))


def _prepare(testbed: Testbed, hosts: list[Host], changing: Host) -> Change:
    """Written beforehand: making the file would hold up the watch that times the approvals."""
    [unused] = testbed.new_hosts(1)
    content = inventory_of(hosts, moved={changing: unused.ip})
    draft = testbed.cluster.plane.workspace.write("inventory.new", content)
    return Change(draft, objects.serving_csr(changing.name, [changing.name, unused.ip]))


async def _measure(
    testbed: Testbed,
    asking: list[Host],
    path: Path,
    changes: list[Change],
    running: RunningContender,
) -> Outcome:
    file, first = testbed.cluster.create, asking[-1].serving_request()
    if await running.time_approval(first, file(first)) is None:
        return Outcome.STALLED
    running.figures["unchanged_mib"] = running.process.peak_memory() / 2**20
    filed_at: dict[str, float] = {}
    reloads, quiet = [], []
    async with in_background(_ask_steadily(testbed, asking, running, filed_at)):
        for draft, proof in changes:
            await asyncio.sleep(PAUSE)
            reload = await _reload(running, draft, path)
            if reload is None or await running.time_approval(proof, file(proof)) is None:
                return Outcome.STALLED
            await asyncio.sleep(PAUSE)
            reloads.append(reload)
            quiet.append(await _leave_alone(reload.seconds))
        # The load goes on until these are approved. One that is cut off may never be filed.
        measured, approved_at = dict(filed_at), running.watch.approved_at
        if not await running.until(lambda: approved_at.keys() >= measured.keys()):
            return Outcome.STALLED
    waits = [Period(filed, approved_at[name]) for name, filed in measured.items()]
    running.figures |= wait_figures("reload", waits, reloads) | wait_figures("quiet", waits, quiet)
    running.figures |= {
        "changes": len(reloads),
        "apply_median_s": statistics.median(each.seconds for each in reloads),
        "apply_worst_s": max(each.seconds for each in reloads),
    }
    return Outcome.FINISHED


async def _ask_steadily(
    testbed: Testbed, hosts: list[Host], running: RunningContender, filed_at: dict[str, float]
) -> None:
    """It does not wait for approvals, or a pause of the approver would also pause the load."""
    gap = max(GAP, 1 / len(hosts))  # In a small fleet, a request would supersede the last one.
    for host in itertools.islice(itertools.cycle(hosts), MAX_REQUESTS):
        request = host.serving_request()
        running.approvable.add(name_of(request))
        began = filed_at[name_of(request)] = time.monotonic()
        await testbed.cluster.create(request)
        await asyncio.sleep(began + gap - time.monotonic())
    raise SandboxError(f"the changes were not over after {MAX_REQUESTS:,} requests")


async def _reload(running: RunningContender, draft: Path, path: Path) -> Period | None:
    """From the change of the file until the approver logs that. None if it never does."""

    def loads() -> int:
        running.process.check_running()
        return len(running.process.records(event="inventory loaded"))

    before, began = loads(), time.monotonic()
    draft.replace(path)
    try:
        await eventually(lambda: loads() > before, timeout=running.patience)
    except TimeoutError:
        return None
    return Period(began, time.monotonic())


async def _leave_alone(seconds: float) -> Period:
    began = time.monotonic()
    await asyncio.sleep(seconds)
    return Period(began, time.monotonic())


def wait_figures(kind: str, waits: Sequence[Period], periods: Sequence[Period]) -> dict[str, float]:
    """Of the requests that were pending at any moment of these periods."""
    within = [1000 * wait.seconds for wait in waits if any(map(wait.overlaps, periods))]
    return {
        f"{kind}_samples": len(within),
        f"{kind}_median_ms": statistics.median(within),
        f"{kind}_worst_ms": max(within),
    }
