"""The proxy that makes many workload clusters of one API server."""

import asyncio

import pytest

from approver.sandbox.objects import node
from approver.sandbox.partitions import Partitions, in_partition
from approver.sandbox.resources import NODES, name_of
from approver.sandbox.waiting import eventually, in_background
from tests.support.api.waiting import consistently

EAST, WEST = "team-a/prod", "team-b/prod"


@pytest.fixture
async def partitions(cluster):
    async with Partitions.on(cluster.plane) as partitions:
        yield partitions


async def test_a_cluster_lists_its_own_objects_page_by_page(cluster, partitions):
    for home, name in ((EAST, "a"), (WEST, "b"), (EAST, "c")):
        await cluster.create(in_partition(home, node(name)))

    async with partitions.connect(EAST) as east:

        async def lists_its_own():
            return list(map(name_of, await east.items(NODES))) == ["a", "c"]

        await eventually(lists_its_own, "the API server's cache to catch up")
        first = await east.request("GET", NODES.path(), params={"limit": "1"})
        rest = await east.items(NODES, **{"continue": first["metadata"]["continue"]})
        assert [list(map(name_of, page)) for page in (first["items"], rest)] == [["a"], ["c"]]
        assert await east.items(NODES, labelSelector="absent") == []


async def test_a_cluster_that_hangs_sends_nothing_until_it_is_released(cluster, partitions):
    seen = {EAST: [], WEST: []}

    async def follow(home, api):
        async for _, each in api.watch(NODES, version):
            seen[home].append(name_of(each))

    _, version = await cluster.api.snapshot(NODES)
    async with (
        partitions.connect(EAST) as east,
        partitions.connect(WEST) as west,
        in_background(follow(EAST, east), follow(WEST, west)),
    ):
        await east.create(in_partition(EAST, node("a")))
        await eventually(lambda: seen[EAST], "the watch to be open")
        await partitions.hang([EAST])
        listing = asyncio.ensure_future(east.items(NODES))
        for home, name in ((EAST, "b"), (WEST, "c")):
            await cluster.create(in_partition(home, node(name)))
        await eventually(lambda: seen[WEST] == ["c"], "the other cluster's event")
        await consistently(lambda: seen[EAST] == ["a"] and not listing.done(), duration=0.3)

        await partitions.hang([])

        assert list(map(name_of, await listing)) == ["a", "b"]
        await eventually(lambda: seen == {EAST: ["a", "b"], WEST: ["c"]}, "the event kept back")
