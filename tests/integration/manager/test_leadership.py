import re
import signal
from datetime import datetime

from approver.sandbox.objects import client_csr
from approver.sandbox.resources import LEASES, manifest
from approver.sandbox.rights import NAMESPACE
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import APPROVALS, QUICK_LEASE, join
from tests.support.proxy import Fault

LEASE = manifest(LEASES, "cluster-machine-approver-leader", NAMESPACE)


async def two_replicas(start_approver, **leader_options):
    leader = await start_approver(*QUICK_LEASE, **leader_options)
    await leader.logged(event="leading")
    follower = await start_approver(*QUICK_LEASE)
    await follower.logged(event="following")
    return leader, follower


async def lease_spec(cluster):
    return (await cluster.get(LEASE))["spec"]


async def test_on_sigterm_the_leader_finishes_its_write_and_then_releases(
    cluster, proxy, start_approver
):
    leader, follower = await two_replicas(start_approver, via=proxy)
    first = await lease_spec(cluster)
    assert (first["leaseDurationSeconds"], first["leaseTransitions"]) == (6, 0)
    assert re.fullmatch(r".*:\d\d\.\d{6}Z", first["renewTime"])
    assert [await each.metric("machine_approver_leader") for each in (leader, follower)] == [1, 0]

    slow = proxy.inject(Fault(*APPROVALS, delay=1))
    await join(cluster)
    await eventually(lambda: slow.hits)
    assert await leader.terminate() == 0
    events = [record["event"] for record in leader.records()]
    assert events[-3:] == ["approved", "lease released", "stopped"]

    await cluster.approved(await join(cluster, "w2"))
    await follower.logged(event="approved", node="w2")
    assert follower.records(node="w1") == []
    assert (await lease_spec(cluster))["leaseTransitions"] == 1


async def test_a_frozen_leader_is_replaced_once_its_lease_runs_out_and_writes_no_more(
    cluster, proxy, start_approver
):
    leader, follower = await two_replicas(start_approver, via=proxy)
    leader.send_signal(signal.SIGSTOP)
    request = await join(cluster)
    renewed = datetime.fromisoformat((await lease_spec(cluster))["renewTime"])
    await cluster.approved(request)
    took_over = datetime.fromisoformat((await follower.logged(event="leading"))["time"])
    assert (took_over - renewed).total_seconds() >= 6

    leader.send_signal(signal.SIGCONT)
    await leader.logged(event="not leading")
    await cluster.approved(await join(cluster, "w2"))
    assert proxy.calls(*APPROVALS) == []


async def test_a_leader_that_cannot_renew_stops_writing_and_later_resumes(
    cluster, proxy, start_approver
):
    leader = await start_approver(*QUICK_LEASE, via=proxy)
    await leader.logged(event="leading")
    fault = proxy.inject(Fault(resource="leases", status=500))
    await leader.logged(event="not leading")
    request = await join(cluster)
    await cluster.stays_pending(request)
    proxy.remove(fault)
    await cluster.approved(request)


async def test_another_holders_own_duration_counts_even_if_its_lease_is_deleted(
    cluster, start_approver
):
    spec = {"holderIdentity": "go", "leaseDurationSeconds": 137}
    await cluster.create(LEASE | {"spec": spec | {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    quick = ("--leader-elect-lease-duration=1s", "--leader-elect-renew-deadline=0.9s")
    follower = await start_approver(*QUICK_LEASE, *quick, "--leader-elect-retry-period=0.1s")
    await follower.logged(event="following", leader="go")
    request = await join(cluster)
    await cluster.stays_pending(request, duration=1.5)
    await cluster.delete(LEASE)
    await consistently(lambda: not follower.records(event="leading"), duration=0.5)

    await cluster.create(LEASE | {"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})
    await cluster.approved(request)


async def test_the_same_process_outlives_an_outage_longer_than_its_lease(cluster, start_approver):
    leader = await start_approver(*QUICK_LEASE)
    await leader.logged(event="leading")
    cluster.plane.stop_api_server()
    await leader.logged(event="not leading")
    await consistently(lambda: leader.exit_code is None, duration=3)
    assert await leader.get("/healthz") == (200, "ok\n")

    await cluster.plane.start_api_server()
    await cluster.approved(await join(cluster))
    assert "Traceback" not in leader.output()


async def test_a_lease_namespace_that_does_not_exist_gets_one_line(cluster, start_approver):
    approver = await start_approver(*QUICK_LEASE, "--leader-elect-resource-namespace=nowhere")
    await cluster.create(client_csr("w1"))
    record = await approver.logged(event="trouble")
    assert "--leader-elect-resource-namespace" in record["problem"]
    await consistently(lambda: len(approver.records(level="error")) == 1, duration=1.5)
