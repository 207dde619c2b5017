"""`status` probes a bounded number of hosts at once, and for a bounded time."""

import asyncio
import time
from collections import Counter
from types import SimpleNamespace

from approver.commands.shared.waiting_rows import evaluate_all_cached, make_rows
from approver.deployment.pauses import NOT_PAUSED
from approver.model.facts import Known, Now, Observation
from approver.rules.questions import Bans, PortState, ProbeResult
from approver.sandbox.objects import client_csr, loopback_ip, lost_host
from approver.snapshot import snapshot as snapshots
from approver.snapshot.cached_facts import CachedFactProvider, ProbingFactProvider
from tests.support.world import World


class Hosts:
    """The first host answers. A connection to any other hangs."""

    def __init__(self):
        self.dialled = []

    async def fetch(self, probe):
        if isinstance(probe, Bans):
            return Observation(Known({}), 0, 0)
        self.dialled.append(probe.ip)
        if probe.ip != loopback_ip(0):
            await asyncio.Future()
        return Observation(Known(ProbeResult(PortState.WAITING)), 0, 0)


def of_eight_lost_nodes(hosts):
    world = World("nodeRecovery: {mode: guarded}")
    world.now, world.state.active_since = Now(time.time(), time.monotonic()), None
    for number in range(8):
        for each in (*lost_host(f"w{number}", loopback_ip(number), 1), client_csr(f"w{number}")):
            world.add(each)
    cached = CachedFactProvider(world.state, objects=None, live=hosts)
    return snapshots.Snapshot(
        config=SimpleNamespace(policy=world.policy, dry_run=False, cluster="", inventory=None),
        state=world.state,
        machines=world.machines,
        listed_machines=world.machines,
        objects=None,
        history=None,
        cached_facts=cached,
        probing_facts=ProbingFactProvider(cached, hosts),
        live=hosts,
    )


async def test_a_host_that_was_not_reached_in_time_is_not_called_recovering(monkeypatch):
    monkeypatch.setattr(snapshots, "PROBED_AT_ONCE", 3)
    monkeypatch.setattr(snapshots, "PROBING_TIMEOUT", 0.2)
    hosts = Hosts()
    snapshot = of_eight_lost_nodes(hosts)
    for _ in range(2):
        decisions = await snapshot.probe_hosts(await evaluate_all_cached(snapshot))
    rows, _ = make_rows(snapshot, decisions, NOT_PAUSED)

    assert Counter(row.reason for row in rows) == {"Recovering": 1, "Unverified": 7}
    assert str(rows[-1].next_step).endswith("machine-approver explain w7")
    assert (len(set(hosts.dialled)), hosts.dialled.count(loopback_ip(0))) == (4, 1)


async def test_only_the_first_node_has_to_ask_for_the_bans():
    snapshot, asked = of_eight_lost_nodes(Hosts()), []

    async def fetch(question):
        asked.append(question)
        return await snapshot.cached_facts.fetch(question)

    for number in range(8):
        await snapshot.evaluate(f"w{number}", SimpleNamespace(fetch=fetch))

    assert asked.count(Bans()) == 1


async def test_other_tasks_run_between_nodes_that_need_no_fetch():
    snapshot, ran = of_eight_lost_nodes(Hosts()), asyncio.Event()
    asyncio.get_running_loop().call_soon(ran.set)

    await snapshot.evaluate_cached("without-requests")

    assert ran.is_set()
