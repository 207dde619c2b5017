"""The admission policies, against what the real managers do with the objects that they admit."""

import copy
from datetime import UTC, datetime

import pytest

from approver.sandbox.resources import name_of
from tests.support.api.waiting import consistently
from tests.support.guards.admission_policies import refusal
from tests.support.machine_sets import CAPI_SET
from tests.system.cluster_api.kinds import GROUP, PAUSED
from tests.system.cluster_api.workload import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"


async def copy_of(cluster, workload, name):
    """A MachineDeployment with the stored spec of another, as `kubectl get -o yaml` gives it."""
    first = await cluster.create(workload.build.machine_deployment(f"{name}-first", 0))
    second = workload.build.machine_deployment(name, 1)
    second["spec"] = copy.deepcopy(first["spec"]) | {"replicas": 1}
    assert second["spec"]["selector"]["matchLabels"][DEPLOYMENT_LABEL] == name_of(first)
    return second


async def machines_of(cluster, workload, deployment):
    path = workload.build.resource("Machine").path(namespace=workload.build.namespace)
    params = {"labelSelector": f"{DEPLOYMENT_LABEL}={name_of(deployment)}"}
    return (await cluster.api.request("GET", path, params=params))["items"]


async def test_a_copied_deployment_makes_no_machine(cluster, workload, policies):
    copied = await copy_of(cluster, workload, "copied")
    said = await refusal(cluster.create(copied))
    assert f"the selector requires {DEPLOYMENT_LABEL}=copied-first" in said

    # One that is older than the policies cannot create the MachineSet that would run away.
    copied["metadata"]["annotations"] = {PAUSED: "true"}
    async with policies.lifted():
        copied = await cluster.create(copied)
    await cluster.patch(copied, {"metadata": {"annotations": {PAUSED: None}}})

    async def has_nothing():
        sets = await workload.owned(copied, "MachineSet")
        return not sets and not await machines_of(cluster, workload, copied)

    await consistently(has_nothing, "no MachineSet and no Machine", duration=5)

    # The refusal's advice works.
    labels = {DEPLOYMENT_LABEL: "copied"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
    await cluster.patch(copied, {"spec": spec})
    [machine_set] = await workload.owns(copied, 1, "MachineSet")
    await workload.owns(machine_set, 1)


async def test_doctor_s_cure_ends_a_runaway(cluster, workload, policies, doctor_says, shell):
    async with policies.lifted():
        runaway = await cluster.create(await copy_of(cluster, workload, "runaway"))

        async def runs_away():
            return len(await machines_of(cluster, workload, runaway)) >= 3

        await until(runs_away, "three Machines for one replica")

    async def is_cured():
        findings = await doctor_says("strays")
        for finding in findings:
            for line in finding["commands"]:
                await shell(line)
            if "finally run: " in finding["nextStep"]:
                last_steps.add(finding["nextStep"].partition("finally run: ")[2])
        return [each["result"] for each in findings] == ["ok"]

    last_steps = set()
    await until(is_cured, "doctor to find no strays")
    [machine_set], [resume] = await workload.owned(runaway, "MachineSet"), last_steps
    await cluster.delete(runaway)
    await workload.reaches(
        machine_set, lambda each: "deletionTimestamp" in each["metadata"], "to be deleted"
    )
    await shell(resume)

    await workload.gone(machine_set)
    await workload.gone(runaway)
    assert await machines_of(cluster, workload, runaway) == []


async def test_a_stale_set_name_in_the_template_alone_is_harmless(cluster, workload):
    machine_set = workload.build.machine_set("stale", 1, {"pool": "stale"})
    machine_set["spec"]["template"]["metadata"]["labels"][CAPI_SET] = "elsewhere"
    machine_set = await cluster.create(machine_set)
    [machine] = await workload.owns(machine_set, 1)
    assert machine["metadata"]["labels"][CAPI_SET] == "stale"

    async def has_one():
        return len(await workload.owned(machine_set)) == 1

    await consistently(has_one, "one Machine", duration=3)


async def test_a_machine_cannot_be_marked_for_a_second_scale_down(cluster, workload):
    machine_set = await cluster.create(workload.build.machine_set("marks", 2))
    machine, other = await workload.owns(machine_set, 2)
    await workload.add_node(other)

    def mark():
        annotations = {f"{GROUP}/delete-machine": str(datetime.now(UTC))}
        return refusal(cluster.patch(machine, {"metadata": {"annotations": annotations}}))

    # The hook keeps the Machine for as long as a slow host would.
    hook = f"pre-terminate.delete.hook.machine.{GROUP}/test"
    await cluster.patch(machine, {"metadata": {"annotations": {hook: "test"}}})
    assert not await mark()
    assert "has no Node and is already marked" in await mark()
    await cluster.patch(machine_set, {"spec": {"replicas": 1}})
    await workload.reaches(
        machine, lambda each: "deletionTimestamp" in each["metadata"], "to be deleted"
    )
    assert "already being deleted" in await mark()

    await cluster.patch(machine, {"metadata": {"annotations": {hook: None}}})
    assert list(map(name_of, await workload.owns(machine_set, 1))) == [name_of(other)]
