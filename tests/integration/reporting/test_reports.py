"""The commands, the alerts and the ClusterOperator tell the same story."""

import time
from datetime import timedelta

from approver.commands.shared.kubectl_flags import EXIT_NODES_LEFT
from approver.sandbox import objects
from approver.sandbox.objects import client_csr, node, service_account, serving_csr
from approver.sandbox.resources import CLUSTER_OPERATORS
from tests.support.api.waiting import consistently
from tests.support.controller import OPERATOR, A, B, degraded, degraded_as, minutes, new_machine
from tests.support.monitoring.prometheus import scraped

LIVE_FOR = 5  # Seconds that are left to the last request when the story begins.


async def test_a_node_that_asks_for_an_address_that_its_machine_lacks(
    cluster, start_approver, command, prometheus
):
    await cluster.install(CLUSTER_OPERATORS)
    machine, _ = await cluster.create_all([new_machine(node_ref="w1"), node("w1")])
    approver = await start_approver()
    await degraded_as(cluster, "AsExpected")
    pages = [await approver.metrics()]
    ages = [minutes(age) - timedelta(seconds=LIVE_FOR) for age in (45, 30, 15)]
    await cluster.create_all(serving_csr("w1", ["w1", A, B], age=age) for age in ages)
    given_up_at = time.monotonic() + LIVE_FOR + 1
    said = await degraded_as(cluster, "NodesWaiting")
    assert "AddressMismatch: w1." in said["message"]
    pages.append(await approver.metrics())

    async def stays_degraded():
        return await degraded(cluster) == said

    async def everything_tells():
        explained = await command("explain", "w1")
        assert any(B in line for line in explained.stdout.splitlines() if "does not list" in line)
        gate = await command("wait", "--timeout=0")
        assert gate.returncode == EXIT_NODES_LEFT
        assert "w1" in gate.stdout
        assert "AddressMismatch" in gate.stdout
        pages.append(await approver.metrics())
        assert await stays_degraded()

    await consistently(stays_degraded, duration=given_up_at - time.monotonic())
    await everything_tells()  # No request is live.
    request = await cluster.create(serving_csr("w1", ["w1", A, B]))
    await everything_tells()

    await cluster.set_addresses(machine, [*objects.host_addresses("w1", A), ("InternalIP", B)])
    await cluster.issued(request)
    await degraded_as(cluster, "AsExpected")
    assert (await command("wait", "w1", "--timeout=20s")).returncode == 0
    assert "AddressMismatch" not in (await command("explain", "w1")).stdout
    await approver.metric_is(0, "machine_approver_waiting_nodes")
    pages += [await approver.metrics()] * 6
    # The alert looks back 5 minutes. Without that it must hold as well, on each scrape alone.
    long = "NodeWaitingTooLong"
    assert prometheus.firing(scraped(*pages), [0, 1, 9]) == {0: "", 1: long, 9: ""}
    for page in pages[1:4]:
        assert prometheus.firing(scraped(page), [0]) == {0: long}


async def test_what_a_scale_up_and_other_requesters_leave_behind_is_no_alarm(
    cluster, start_approver, command, prometheus
):
    await cluster.install(CLUSTER_OPERATORS)
    alarm = {"conditions": [{"type": "Degraded", "status": "True", "reason": "NodesWaiting"}]}
    await cluster.patch(await cluster.create(OPERATOR), {"status": alarm}, subresource="status")
    for number in range(20):
        name, ip = f"w{number}", objects.loopback_ip(number)
        host = [new_machine(name, ip, node_ref=name, age=minutes(110)), node(name)]
        joins = [client_csr(name, age=minutes(age)) for age in (106, 91)]
        await cluster.create_all([*host, *joins, serving_csr(name, [ip], age=minutes(76))])
    unrecognized = service_account("db", "operator")
    for age in map(minutes, (46, 31, 16, 1)):
        await cluster.create(client_csr("unheard-of", age=age))
        await cluster.create(serving_csr("w0", [A], requester=unrecognized, age=age))
    approver = await start_approver()

    await degraded_as(cluster, "AsExpected")
    await approver.metric_is(2, "machine_approver_waiting_nodes", known="false")
    assert await approver.metric("machine_approver_waiting_nodes", known="true") is None
    assert (await command("wait", "--timeout=0")).returncode == 0
    assert prometheus.firing(scraped(*[await approver.metrics()] * 61), [60]) == {60: ""}
    assert (await degraded(cluster))["status"] == "False"
