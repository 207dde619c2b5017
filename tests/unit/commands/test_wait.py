"""`wait` judges the nodes while its watches keep changing the caches."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from approver.commands.wait.certificates import check_nodes
from approver.deployment.pauses import NOT_PAUSED
from approver.model.facts import Absent, Now, Observation
from approver.sandbox.objects import User, client_csr, node, serving_csr
from approver.snapshot.cached_facts import CachedFactProvider
from approver.snapshot.snapshot import Snapshot
from tests.support.world import World, issued

SERVED = 5


async def nothing_exists(_question):
    return Observation(Absent(), 0, 0)


async def check_while_adding(objs, after_turns, **options):
    world = World()
    world.now = Now(time.time(), time.monotonic())
    for name in (f"w{number}" for number in range(SERVED)):
        world.add(node(name))
        world.add(issued(serving_csr(name, [name])), age=600)
    snapshot = Snapshot(
        config=SimpleNamespace(
            policy=world.policy, dry_run=False, cluster="", inventory=None, basis=None
        ),
        state=world.state,
        machines=world.machines,
        listed_machines=world.machines,
        objects=None,
        history=None,
        cached_facts=CachedFactProvider(world.state, None, SimpleNamespace(fetch=nothing_exists)),
    )
    options = {"named": (), "count": 0} | options
    checking = asyncio.create_task(check_nodes(snapshot, pauses=NOT_PAUSED, **options))
    for _ in range(after_turns):
        await asyncio.sleep(0)
    assert not checking.done()
    for each in objs:
        world.add(each)
    return await checking


@pytest.mark.parametrize("after_turns", range(SERVED))
@pytest.mark.parametrize("options", [{}, {"named": ["new"]}, {"count": SERVED + 1}])
async def test_a_node_that_joins_during_the_check_is_waited_for(after_turns, options):
    objs = issued(client_csr("new")), node("new"), serving_csr("new", ["new"])

    result = await check_while_adding(objs, after_turns, **options)

    assert (result.open, [each.node for each in result.left]) == (False, ["new"])
    assert result.nodes_with_certificates == SERVED


@pytest.mark.parametrize("after_turns", range(SERVED))
async def test_a_node_that_asks_again_during_the_check_is_waited_for(after_turns):
    result = await check_while_adding([serving_csr("w0", ["w0"])], after_turns)

    assert (result.open, [each.node for each in result.left]) == (False, ["w0"])


@pytest.mark.parametrize(
    ("request_", "options"),
    [
        (client_csr("unknown"), {}),
        (client_csr("w0", requester=User("stranger", ())), {}),
        (serving_csr("w0", ["w0"]), {"selected": ["w1"]}),
    ],
)
async def test_a_request_that_is_not_waited_for_does_not_delay_the_end(request_, options):
    assert (await check_while_adding([request_], 2, **options)).open
