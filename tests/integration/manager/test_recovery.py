import asyncio
import sys
import time
from datetime import datetime

import pytest

from approver.sandbox import rights
from approver.sandbox.api import User
from approver.sandbox.objects import (
    BOOTSTRAPPER,
    client_csr,
    conditions,
    loopback_ip,
    lost_host,
    node,
    node_lease,
    serving_csr,
    timestamp,
)
from approver.sandbox.resources import name_of
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import (
    GUARDED,
    QUICK_LEASE,
    A,
    B,
    lost_node,
    minutes,
    old_machine,
    report_in,
)
from tests.support.proxy import Fault

SETTLE = 3
CSRS = "certificatesigningrequests"


def when(record):
    return datetime.fromisoformat(record["time"]).timestamp()


@pytest.fixture
def start(start_approver, config_flag):
    return lambda *flags, **options: start_approver(config_flag(GUARDED), *flags, **options)


@pytest.fixture
async def w1(cluster, open_port):
    """A node that has been silent for a day, though its host is up."""
    await cluster.create_all([old_machine(), lost_node(port=await open_port(A))])


async def test_of_a_days_requests_the_newest_is_approved_with_its_evidence(cluster, w1, start):
    requester = User(BOOTSTRAPPER.name, BOOTSTRAPPER.groups[1:])
    backlog = [client_csr("w1", requester=requester, age=minutes(15 * at + 1)) for at in range(96)]
    newest, *_ = await cluster.create_all(backlog)
    approver = await start()
    message = conditions(await cluster.approved(newest))["Approved"]["message"]
    assert all(
        each in message for each in ("recovery rule", "last heartbeat at", f"{A} port", "3s")
    )

    await report_in(cluster)
    await cluster.issued(await cluster.create(serving_csr("w1", ["w1", A])))
    await approver.metric_is(2, "machine_approver_approvals_total")
    assert await approver.metric("machine_approver_approvals_total", path="recovery") == 1
    assert (await approver.logged(rule="recovery"))["evidence"] in message
    assert len(approver.records(event="missing right", get="kube-node-lease/leases")) == 1


async def test_these_stay_out(cluster, open_port, start):
    await cluster.rights.grant(rights.READ_NODE_LEASES)
    expected = {
        "heartbeating": "NodeAlive",
        "leased": "NodeAlive",
        "down": "HostSilent",
        "another-instance": "IdentityMismatch",
        "deleting": "MachineNotLive",
        "self-reported": "HostSilent",
        "shared-address": "HostSilent",
        "gone": "NodeGone",
    }
    ip = {name: loopback_ip(at) for at, name in enumerate([*expected, "control", "elsewhere"])}
    machines = {
        name: old_machine(name, ip[name], provider_id=name) for name in [*expected, "control"]
    }
    nodes = {name: lost_node(name, ip[name], await open_port(ip[name])) for name in machines}
    nodes["heartbeating"] = node("heartbeating", kubelet_port=await open_port(ip["heartbeating"]))
    nodes["down"] = lost_node("down", ip["down"], cluster.plane.workspace.reserve_port())
    nodes["another-instance"]["spec"]["providerID"] = "replaced"
    machines["deleting"]["metadata"] |= {"deletionTimestamp": timestamp(), "finalizers": ["a/b"]}
    machines["self-reported"] = old_machine("self-reported", ip["elsewhere"])
    machines["neighbour"] = old_machine("neighbour", ip["shared-address"])
    del nodes["gone"]
    leases = [node_lease("leased", minutes(1)), node_lease("control", minutes(31))]
    await cluster.create_all([*machines.values(), *nodes.values(), *leases])
    requests = await cluster.create_all(map(client_csr, expected))

    approver = await start()
    for name, reason in expected.items():
        await approver.logged(event="waiting", node=name, reason=reason)
    await cluster.approved(await cluster.create(client_csr("control")))  # A whole period later.
    await cluster.stays_pending(*requests)


@pytest.mark.parametrize("watch", ["flowing", "frozen"])
async def test_a_second_key_during_the_period_keeps_both_out(cluster, proxy, w1, start, watch):
    approver = await start(via=proxy)
    first = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="Settling")
    if watch == "frozen":
        proxy.freeze(CSRS, new_watches=False)
    second = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="Contested")
    await cluster.stays_pending(first, second, duration=SETTLE + 1)

    proxy.thaw(CSRS)
    deleted_at = time.time()
    await cluster.delete(second)
    await cluster.approved(first)
    assert when(await approver.logged(event="approved")) - deleted_at >= SETTLE


@pytest.mark.parametrize("new_watches", ["hang", "end with nothing to tell"])
async def test_with_every_watch_frozen_no_period_ends(cluster, proxy, w1, start, new_watches):
    approver = await start(via=proxy)
    first = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="Settling")
    proxy.freeze(CSRS)
    if new_watches != "hang":  # As from a server whose watch cache has stalled.
        proxy.inject(Fault("watch", CSRS, status=200))
    await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="Unverified")
    assert await cluster.is_pending(first)


async def test_a_second_key_stays_out_while_the_first_is_approved_but_not_issued(
    cluster, w1, start
):
    cluster.plane.stop_signer()
    approver = await start()
    await cluster.approved(await cluster.create(client_csr("w1")))
    second = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", csr=name_of(second), reason="Contested")
    await cluster.stays_pending(second, duration=SETTLE + 1)


async def test_a_request_that_lies_in_wait_for_the_host_to_boot_stays_out(
    cluster, kubelet_port, start
):
    host = await kubelet_port("down")
    await cluster.create_all(lost_host("w1", host.ip, host.port))
    approver = await start()
    thiefs = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="HostSilent")
    await cluster.stays_pending(thiefs, duration=SETTLE)
    await host.become("waiting")
    await approver.logged(event="waiting", reason="Settling")
    await report_in(cluster)
    await approver.logged(event="waiting", reason="NodeAlive")
    await cluster.stays_pending(thiefs, duration=SETTLE)


@pytest.mark.parametrize("told_by", ["the watch", "the live read"])
async def test_a_node_that_comes_back_before_the_write_keeps_its_identity(
    cluster, proxy, w1, start, told_by
):
    approver = await start(via=proxy)
    if told_by == "the watch":  # The live read is made in time, and is out of date on arrival.
        slow = proxy.inject(Fault("get", "nodes", hold_reply=asyncio.Event()))
        request = await cluster.create(client_csr("w1"))
        await eventually(lambda: any(call.status for call in proxy.calls("get", "nodes")))
        await report_in(cluster)
        await cluster.create(node("marker"))
        await approver.metric_is(102, "mapi_max_pending_csr")
        slow.hold_reply.set()
    else:
        proxy.freeze("nodes")
        await report_in(cluster)
        request = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="NodeAlive")
    assert await cluster.is_pending(request)


async def test_a_new_leader_starts_the_period_again(cluster, w1, start):
    leader = await start(*QUICK_LEASE)
    await leader.logged(event="leading")
    follower = await start(*QUICK_LEASE)
    request = await cluster.create(client_csr("w1"))
    await leader.logged(event="waiting", reason="Settling")
    leader.kill()  # The follower has then known the request for longer than a period.
    await cluster.approved(request, timeout=30)
    took_over, approved = [await follower.logged(event=each) for each in ("leading", "approved")]
    assert when(approved) - when(took_over) >= SETTLE


async def test_a_restart_or_an_outage_starts_the_period_again(cluster, w1, start):
    request = await cluster.create(client_csr("w1", age=minutes(5)))
    first = await start()
    await first.logged(event="waiting", reason="Settling")
    first.kill()
    second = await start()
    await second.logged(event="waiting", reason="Settling")
    cluster.plane.stop_api_server()
    await second.logged(event="trouble")
    await consistently(lambda: second.exit_code is None, duration=SETTLE)  # A whole period.
    back = time.time()
    await cluster.plane.start_api_server()
    await cluster.approved(request, timeout=40)
    assert when(await second.logged(event="approved")) - back >= SETTLE


@pytest.mark.parametrize("skew", [-1200, 1200], ids=["slow", "fast"])
async def test_our_own_clock_does_not_matter(cluster, open_port, w1, start, skew):
    nearly = lost_node("nearly", B, await open_port(B), silent_for=minutes(20))
    await cluster.create_all([old_machine("nearly", B), nearly, client_csr("nearly")])
    await cluster.create(client_csr("w1", age=minutes(16)))
    request = await cluster.create(client_csr("w1"))
    skewed = f"import time; real = time.time; time.time = lambda: real() + {skew}"
    approver = await start(command=(sys.executable, "-c", f"{skewed}; import approver.__main__"))
    await cluster.approved(request)
    assert [each["reason"] for each in approver.records(node="nearly")] == ["NodeAlive"]


async def test_a_fast_date_does_not_end_a_contest(cluster, w1, proxy, start):
    proxy.date_skew = 180
    await cluster.create(client_csr("w1", age=minutes(12.1)))
    approver = await start(via=proxy)
    thief = await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", csr=name_of(thief), reason="Contested")
    await cluster.stays_pending(thief, duration=SETTLE + 1)


async def test_a_loopback_address_is_not_dialled_when_that_is_turned_off(cluster, w1, start):
    approver = await start("--dial-loopback=false")
    await cluster.create(client_csr("w1"))
    held = await approver.logged(event="waiting", reason="HostSilent")
    assert A in held["detail"]
    assert "not probed" in held["detail"]
    assert "--dial-loopback" in held["detail"]


async def test_one_403_does_not_hide_a_live_lease(cluster, w1, proxy, start):
    await cluster.rights.grant(rights.Rule(("get",), "coordination.k8s.io", "leases"))
    await cluster.create(node_lease("w1"))
    proxy.inject(Fault("get", "leases", status=403, times=1))
    approver = await start(via=proxy)
    await cluster.create(client_csr("w1"))
    await approver.logged(event="waiting", reason="NodeAlive")
    assert not approver.records(event="missing right", get="kube-node-lease/leases")
