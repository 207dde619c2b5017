"""Without the policies, both reports come true. The runaway set is reported."""

import json
import shlex

from approver.sandbox import rights
from approver.sandbox.objects import client_csr, host_addresses, loopback_ip, machine
from approver.sandbox.resources import MACHINES, name_of
from approver.sandbox.rights import Rule
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.guards.machine_reports import Pool, copied_set
from tests.support.machine_sets import MachineSetController, sets_of
from tests.support.proxy import Fault
from tests.support.site import Site

STRAYS = "machine_approver_stray_machines"


async def test_unguarded_the_autoscaler_deletes_healthy_machines(cluster, api):
    pool = await Pool.create(cluster, api)

    await pool.autoscale()

    assert await pool.result() == (0, ["pool-2", "pool-0", "pool-1"])


async def test_a_runaway_set_is_reported(cluster, api, start_approver):
    await cluster.rights.grant(Rule(("list", "watch"), api.group, "machinesets"))
    await Pool.create(cluster, api)
    approver = await start_approver(f"--api-group-version={api.group}")
    runaway, controller = await cluster.create(copied_set(api)), MachineSetController(cluster, api)
    for _ in range(4):
        await controller.reconcile()

    await approver.metric_is(4, STRAYS, api_group=api.group, machine_set="copied")
    assert await approver.metric(STRAYS, machine_set="pool") == 0

    first, second, *_ = controller.created
    await cluster.delete(first)
    await cluster.patch(second, {"metadata": runaway["spec"]["template"]["metadata"]})
    await approver.metric_is(2, STRAYS)
    await cluster.delete(runaway)
    await approver.metric_is(0, STRAYS)


async def test_doctor_s_commands_stop_the_set_and_clean_up(cluster, api, command):
    pool = await Pool.create(cluster, api)
    await cluster.patch(pool.machines[0], {"metadata": {"labels": None}})
    await cluster.create(copied_set(api))
    for _ in range(3):
        await pool.controller.reconcile()

    async def findings():
        return json.loads((await command("doctor", "-o=json")).stdout)["checks"]["strays"]

    runaway, relabelled = await findings()
    assert (runaway["result"], relabelled["result"]) == ("fail", "warn")
    assert "copied does not select 3 of its Machines" in runaway["summary"]
    assert "=elsewhere, and the label is" in runaway["summary"]
    site = Site(cluster, cluster.plane.kubeconfig())
    for line in runaway["commands"] + relabelled["commands"]:
        _, verb, *words = shlex.split(line)
        await site.kubectl(verb, *words, *["--wait=false"] * (verb == "delete"))
    await pool.controller.reconcile()

    assert [name_of(each)[:4] for each in await cluster.api.items(api)] == ["pool"] * 3
    assert [each["result"] for each in await findings()] == ["ok"]


async def test_without_the_right_only_the_count_is_lost(cluster, proxy, start_approver):
    await cluster.rights.grant(rights.READ_POLICIES)
    await cluster.install(sets_of(MACHINES))
    approver = await start_approver(via=proxy)
    assert proxy.calls(resource="machinesets") == []

    await Pool.create(cluster)
    await approver.logged(event="missing right")
    await cluster.create(machine("w1", host_addresses("w1", loopback_ip(0))))
    await cluster.approved(await cluster.create(client_csr("w1")))

    await consistently(lambda: len(proxy.calls(resource="machinesets")) == 1, "a single refusal")
    assert len(approver.records(level="warning")) == 1
    assert approver.records(level="error") == []
    assert await approver.metric(STRAYS) is None
    await approver.ready()


async def test_one_403_does_not_turn_the_count_off(cluster, proxy, start_approver):
    await cluster.install(sets_of(MACHINES))
    await cluster.rights.grant(Rule(("list", "watch"), MACHINES.group, "machinesets"))
    refusal = proxy.inject(Fault("list", "machinesets", status=403, times=1))
    approver = await start_approver(via=proxy)
    await Pool.create(cluster)

    async def is_counted():
        return await approver.metric(STRAYS) == 0

    await eventually(is_counted)
    assert refusal.hits == 1
