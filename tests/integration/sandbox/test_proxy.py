import asyncio
import time
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime

import aiohttp
import pytest

from approver.sandbox.api import ApiError
from approver.sandbox.objects import node
from approver.sandbox.resources import NODES, name_of
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.proxy import Fault


@asynccontextmanager
async def get_nodes(cluster, proxy, query):
    headers = {"Authorization": f"Bearer {cluster.plane.admin_token}"}
    tls = cluster.plane.server_ca.client_context()
    async with (
        aiohttp.ClientSession(proxy.url, headers=headers) as session,
        session.get(NODES.path() + query, ssl=tls) as reply,
    ):
        yield reply


async def next_node(api):
    listing = await api.request("GET", NODES.path())
    async for _, obj in api.watch(NODES, listing["metadata"]["resourceVersion"]):
        return name_of(obj)
    return None


async def test_a_frozen_watch_is_silent_until_it_thaws(cluster, proxy, api):
    watching = asyncio.create_task(next_node(api))
    await eventually(lambda: proxy.open_watches("nodes"))

    proxy.freeze("nodes")
    await cluster.create(node("w1"))
    assert await api.find(NODES.path("w1"))
    await consistently(lambda: not watching.done(), duration=0.3)
    proxy.thaw("nodes")

    assert await watching == "w1"
    assert [call.verb for call in proxy.calls(resource="nodes")] == ["list", "watch", "get"]


async def test_a_cut_watch_ends_uncleanly(proxy, api):
    watching = asyncio.create_task(next_node(api))
    await eventually(lambda: proxy.open_watches("nodes"))

    proxy.cut("nodes")

    with pytest.raises(aiohttp.ClientError):
        await watching
    await eventually(lambda: not proxy.open_watches("nodes"))


async def test_a_held_reply_tells_of_the_past(cluster, proxy, api):
    release = asyncio.Event()
    proxy.inject(Fault("get", "nodes", hold_reply=release))
    reading = asyncio.create_task(api.find(NODES.path("w1")))
    await eventually(lambda: [call for call in proxy.calls() if call.status])

    await cluster.create(node("w1"))
    assert not reading.done()
    release.set()

    assert await reading is None


@pytest.mark.parametrize(("query", "status"), [("", None), ("?watch=true", None), ("", 503)])
async def test_the_date_of_every_reply_is_skewed(cluster, proxy, query, status):
    proxy.date_skew = 180
    proxy.inject(Fault(status=status))

    async with get_nodes(cluster, proxy, query) as reply:
        (date,) = reply.headers.getall("Date")

    assert parsedate_to_datetime(date).timestamp() == pytest.approx(time.time() + 180, abs=5)


async def watch_for_a_second(cluster, proxy, since):
    """All that a watch of Nodes carries. Raises unless it ends cleanly."""
    query = f"?watch=true&resourceVersion={since}&timeoutSeconds=1"
    async with get_nodes(cluster, proxy, query) as reply:
        reply.raise_for_status()
        return await reply.read()


async def test_a_muted_watch_ends_on_time_and_never_goes_on_after_a_gap(cluster, proxy):
    _, since = await cluster.api.snapshot(NODES)
    watching = asyncio.create_task(watch_for_a_second(cluster, proxy, since))
    await eventually(lambda: proxy.open_watches("nodes"))

    proxy.mute("nodes")
    await cluster.create(node("w1"))
    proxy.unmute("nodes")
    await cluster.create(node("w2"))

    assert await watching == b""
    assert (await watch_for_a_second(cluster, proxy, since)).count(b"ADDED") == 2


async def test_a_throttled_watch_carries_everything_at_its_rate(cluster, proxy):
    _, since = await cluster.api.snapshot(NODES)
    large = node("w1")
    large["metadata"]["annotations"] = {"filler": "x" * 20_000}
    await cluster.create(large)
    proxy.throttle("nodes", 10_000)

    began = time.monotonic()
    carried = await watch_for_a_second(cluster, proxy, since)

    assert time.monotonic() - began > 2
    assert b"x" * 20_000 in carried


async def test_a_delayed_page_tells_of_the_past(cluster, proxy, api):
    slow = proxy.delay_pages("nodes", 1)
    began = time.monotonic()
    listing = asyncio.create_task(api.items(NODES))
    await eventually(lambda: [call for call in proxy.calls() if call.status])

    await cluster.create(node("w1"))

    assert len(await api.items(NODES, limit="1")) == 1
    assert await listing == []
    assert time.monotonic() - began > 1
    assert slow.hits == 1


async def test_an_unavailable_proxy_answers_503(proxy, api):
    with proxy.unavailable(), pytest.raises(ApiError, match="503"):
        await api.items(NODES)

    assert await api.items(NODES) == []
