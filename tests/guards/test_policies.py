"""The admission policies, on a control plane of their own: it remembers every paramKind."""

import pytest

from approver.sandbox.api import ApiError
from approver.sandbox.machine_sets import (
    CAPI_CLUSTER,
    CAPI_SET,
    INFRASTRUCTURES,
    OPENSHIFT_CLUSTER,
    MachineSetController,
    delete_mark,
    infrastructure,
    machine_set,
    sets_of,
)
from approver.sandbox.objects import MACHINE_NAMESPACE, machine
from approver.sandbox.resources import CAPI_MACHINES_V1BETA2 as CAPI
from approver.sandbox.resources import MACHINES, name_of, resource_of
from approver.sandbox.waiting import consistently, eventually
from manifests.render import CHART, MANIFESTS
from tests.guards.reports import Pool, copied_set
from tests.install.site import Site

FLAT = MANIFESTS / "guards.yaml"


@pytest.fixture
async def site(private_cluster):
    cluster = await private_cluster(signer=False)
    for resource in (CAPI, sets_of(CAPI), sets_of(MACHINES)):
        await cluster.install(resource)
    await cluster.ensure_namespace(MACHINE_NAMESPACE)
    return Site(cluster, cluster.plane.kubeconfig())


async def refusal(attempt):
    try:
        await attempt
    except ApiError as error:
        assert "ValidatingAdmissionPolicy" in str(error)  # noqa: PT017
        return str(error).replace('\\"', "'")
    return None


async def refusal_of(cluster, obj):
    path = resource_of(obj).path(namespace=obj["metadata"]["namespace"])
    return await refusal(cluster.api.request("POST", path, obj, params={"dryRun": "All"}))


async def publish_name(cluster):
    await cluster.install(INFRASTRUCTURES)
    await cluster.create(infrastructure())


async def test_a_copied_set_is_refused_and_nothing_else_is(site):
    cluster = site.cluster
    old = [await cluster.create(copied_set(api, "old")) for api in (MACHINES, CAPI)]
    await site.kubectl("apply", "-f", FLAT)

    async def is_accepted():
        return not await refusal_of(cluster, copied_set(MACHINES))

    await eventually(lambda: refusal_of(cluster, copied_set(CAPI)))
    await consistently(is_accepted, "acceptance without the Infrastructure API")
    await cluster.install(INFRASTRUCTURES)
    await consistently(is_accepted, "acceptance without Infrastructure `cluster`")
    await cluster.create(infrastructure(""))
    await consistently(is_accepted, "acceptance without a name")
    await cluster.patch(infrastructure(), infrastructure())
    # The API server looks for new kinds every 30 s.
    said = await eventually(lambda: refusal_of(cluster, copied_set(MACHINES)), timeout=60)

    assert "is 'elsewhere', but this cluster is 'sandbox'" in said
    assert "is 'elsewhere', but this set is 'copied'" in await refusal_of(cluster, copied_set(CAPI))
    foreign = machine_set("a", 1, api=CAPI, labels={CAPI_CLUSTER: "other"})
    assert "is 'other', but spec.clusterName is 'sandbox'" in await refusal_of(cluster, foreign)
    by_expression = machine_set("a", 1)
    by_expression["spec"]["selector"] = {
        "matchExpressions": [{"key": OPENSHIFT_CLUSTER, "operator": "In", "values": ["other"]}]
    }
    assert "is 'other'" in await refusal_of(cluster, by_expression)
    for accepted in (
        machine_set("a", 1),
        machine_set("a", 1, api=CAPI),
        machine_set("a" * 64, 1, api=CAPI, labels={CAPI_SET: "hash_AAAAAA_z"}),
        machine_set("a", 1) | {"spec": {}},
        machine_set("a", 1, api=CAPI) | {"spec": {}},
    ):
        assert not await refusal_of(cluster, accepted)

    for api, existing in zip((MACHINES, CAPI), old, strict=True):
        target = (f"--namespace={MACHINE_NAMESPACE}", sets_of(api).full_name, "old")
        said = await site.kubectl("patch", *target, "--type=merge", '-p={"spec":{"replicas":0}}')
        assert "Warning" in said
        assert '"elsewhere"' in said
        await cluster.delete(existing)

        assert await refusal(cluster.create(copied_set(api)))
        controller = MachineSetController(cluster, api)
        await controller.reconcile()
        assert controller.created == []


async def test_the_autoscaler_removes_only_the_lost_machine(site):
    cluster = site.cluster
    await site.kubectl("apply", "-f", FLAT)
    probe = machine("probe", namespace="default")
    probe["metadata"]["finalizers"] = ["test/one", "test/two"]
    await cluster.delete(await cluster.create(probe))

    def change(**metadata):
        return refusal(cluster.patch(probe, {"metadata": metadata}))

    marks = map(str, range(10_000))
    await eventually(lambda: change(annotations={delete_mark(MACHINES): next(marks)}))
    assert await change(annotations={"machine.openshift.io/cluster-api-delete-machine": "x"})
    assert not await change(annotations={delete_mark(MACHINES): "x"}, finalizers=["test/two"])
    assert not await change(annotations={"other": "x"}, labels={"other": "x"})
    assert not await change(annotations={delete_mark(MACHINES): None})
    assert not await change(finalizers=None)

    for api in (MACHINES, CAPI):
        pool = await Pool.create(cluster, api)
        autoscaler = await pool.autoscale()

        assert await pool.result() == (2, ["pool-2"])
        assert ["already being deleted" in str(each) for each in autoscaler.errors] == [True] * 2
        pool.controller.slow.clear()
        await pool.controller.reconcile()
        assert list(map(name_of, await cluster.api.items(api))) == ["pool-0", "pool-1"]


async def test_the_chart_installs_the_guards_that_the_cluster_can_use(site):
    cluster = site.cluster

    async def installed(*flags):
        await site.install_for_openshift(*flags)
        names = await site.kubectl("get", "validatingadmissionpolicies", "--output=name")
        return {each.partition("/")[2].partition(".")[0] for each in names.split()}

    assert await installed("--set=guards.deleteMark=false") == {"own-labels"}
    await publish_name(cluster)
    allowed = "--set=guards.allowedClusterLabels={legacy}"
    assert await installed(allowed) == {"cluster-label", "own-labels", "delete-mark"}
    await eventually(lambda: refusal_of(cluster, copied_set(MACHINES)), timeout=60)
    assert not await refusal_of(cluster, machine_set("a", 1, labels={OPENSHIFT_CLUSTER: "legacy"}))

    # For a workload cluster, they keep to the namespace of its Machines.
    await site.helm("uninstall", "machine-approver", "--namespace=kube-system")
    await site.helm("install", "a", CHART, "--set=preset=cluster-api,clusterName=sandbox")
    here, there = copied_set(CAPI), copied_set(CAPI)
    here["metadata"]["namespace"] = "default"

    async def is_scoped():
        return await refusal_of(cluster, here) and not await refusal_of(cluster, there)

    await eventually(is_scoped)
