"""A missing route to the kubelets shows before any join is held."""

from approver.reporting.route_report import clusters_without_route, read_route
from approver.sandbox.kubelet_port import KUBELET_PORT
from approver.sandbox.management import Management
from approver.sandbox.objects import host_addresses, node
from approver.sandbox.resources import LEASES
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import QUICK_LEASE, altered, join
from tests.support.fleet import EAST, WEST

REACHABLE = "machine_approver_kubelets_reachable"
OFTEN = altered(
    "import approver.reporting.route_check as c; c.FIRST_AFTER = c.WHILE_ANSWERING = 0.1\n"
    "c.OTHERWISE = 0.1"
)


def ready_node(name, host):
    return node(name, host_addresses(name, host.ip), kubelet_port=KUBELET_PORT)


async def lease_says(cluster, read, expected):
    async def probe():
        ours = [each for each in await cluster.api.items(LEASES) if "approver" in str(each)]
        return [read(each) for each in ours] == [expected]

    await eventually(probe, f"the Lease to say {expected}")


async def test_the_leader_reports_whether_any_kubelet_answers(
    cluster, start_approver, kubelet_port
):
    one, other = await kubelet_port("down"), await kubelet_port("http")
    await cluster.create_all([ready_node("w1", one), ready_node("w2", other)])
    approver = await start_approver(*QUICK_LEASE, command=OFTEN)

    for state, has_route in (("down", False), ("self-signed", True), ("down", False)):
        await one.become(state)
        await approver.metric_is(has_route, REACHABLE)
        await lease_says(cluster, read_route, has_route)
    assert await approver.metric("machine_approver_probe_backlog") in (0, 1)


async def test_no_probe_counts_while_the_addresses_lead_to_another_networks_hosts(
    cluster, start_approver, kubelet_port
):
    host, other = [await kubelet_port("serving", "theirs") for _ in range(2)]
    await cluster.create(ready_node("w9", host))
    approver = await start_approver(command=OFTEN)
    await approver.metric_is(1, REACHABLE)  # One node alone cannot stop the probes.
    await cluster.create(ready_node("w8", other))
    await approver.logged(event="no route to the kubelets")

    request = await join(cluster)
    held = await approver.logged(event="waiting", node="w1", reason="HostSilent")
    assert "lead to other hosts" in held["detail"]
    await host.become("serving", "w9")
    await cluster.approved(request)


async def test_nothing_is_reported_if_no_rule_needs_a_route(
    cluster, start_approver, kubelet_port, config_flag
):
    await cluster.create(ready_node("w1", await kubelet_port("down")))
    flag = config_flag("nodeClientCert: {verifyHost: false}")
    approver = await start_approver(flag, command=OFTEN)

    async def is_silent():
        return await approver.metric(REACHABLE) is None

    await consistently(is_silent, duration=1)
    config_flag("{nodeClientCert: {verifyHost: false}, nodeRecovery: {mode: guarded}}")
    await approver.metric_is(0, REACHABLE)


async def test_a_fleet_names_the_clusters_without_a_route(cluster, start_approver, kubelet_port):
    management, host = await Management.on(cluster), await kubelet_port("down")
    added = await management.add(EAST, cluster.plane.kubeconfig())  # It manages itself.
    await management.add_machine(EAST, "w1", host_addresses("w1", host.ip), node_ref="w1")
    # Only the tenant's own Node lists this one, so it is not dialed.
    await cluster.create_all(
        [ready_node("w1", host), ready_node("w2", await kubelet_port("waiting"))]
    )
    flags = *await management.approver_flags(), *QUICK_LEASE
    approver = await start_approver(*flags, bare=True, command=OFTEN)

    await lease_says(cluster, clusters_without_route, [EAST])
    assert await approver.metric(REACHABLE, workload_cluster=EAST) == 0
    await host.become("waiting")
    await lease_says(cluster, clusters_without_route, [])
    await management.add_machine(WEST, "theirs", [("InternalIP", host.ip)])
    await lease_says(cluster, clusters_without_route, [EAST])
    annotations = {"machine-approver.internal/verify-host": "false"}
    await cluster.patch(added, {"metadata": {"annotations": annotations}})
    await lease_says(cluster, clusters_without_route, [])
