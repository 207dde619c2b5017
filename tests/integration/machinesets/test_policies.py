"""The admission policies, on a control plane of their own: it remembers every paramKind."""

import pytest

from approver.sandbox.objects import MACHINE_NAMESPACE, machine
from approver.sandbox.resources import CAPI_MACHINES_V1BETA2 as CAPI
from approver.sandbox.resources import MACHINES, ResourceType, name_of
from approver.sandbox.waiting import eventually
from manifests.render import CHART
from tests.support.api.waiting import consistently
from tests.support.guards.admission_policies import FLAT, Policies, refusal, refusal_of
from tests.support.guards.machine_reports import Pool, copied_set
from tests.support.machine_sets import (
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
from tests.support.site import Site

DEPLOYMENTS = ResourceType(CAPI.api_version, "MachineDeployment", namespaced=True)
DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name"


@pytest.fixture
async def site(private_cluster):
    cluster = await private_cluster(signer=False)
    for resource in (CAPI, sets_of(CAPI), sets_of(MACHINES)):
        await cluster.install(resource)
    await cluster.ensure_namespace(MACHINE_NAMESPACE)
    return Site(cluster, cluster.plane.kubeconfig())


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
    said = await refusal_of(cluster, copied_set(CAPI))
    assert "set-name=elsewhere, but Cluster API sets that label to 'copied'" in said
    foreign = machine_set("a", 1, api=CAPI, labels={CAPI_CLUSTER: "other"})
    assert "cluster-name=other, but Cluster API sets" in await refusal_of(cluster, foreign)
    foreign["spec"]["selector"] = {}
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
        assert "elsewhere" in said
        await cluster.delete(existing)

        assert await refusal(cluster.create(copied_set(api)))
        controller = MachineSetController(cluster, api)
        await controller.reconcile()
        assert controller.created == []


async def test_a_selector_must_match_the_labels_that_cluster_api_sets(site):
    cluster = site.cluster
    await cluster.install(DEPLOYMENTS)
    await Policies(cluster, copied_set(CAPI)).install()

    def selecting(kind, labels=None, expression=None, **metadata):
        obj = machine_set("a", 1, api=CAPI) | {"kind": kind}
        obj["metadata"] |= metadata
        obj["spec"]["selector"] = {"matchLabels": labels or {}}
        if expression:
            key, operator, *values = expression
            requirement = {"key": key, "operator": operator, "values": values}
            obj["spec"]["selector"]["matchExpressions"] = [requirement]
        return obj

    first = {DEPLOYMENT_LABEL: "first"}
    stale_template = selecting("MachineSet", {"pool": "a"})
    stale_template["spec"]["template"]["metadata"]["labels"][CAPI_SET] = "elsewhere"
    for obj, is_refused in [
        (selecting("MachineDeployment", first), True),
        (selecting("MachineDeployment", {DEPLOYMENT_LABEL: "a"}), False),
        (selecting("MachineDeployment", {CAPI_SET: "a"}), True),
        (selecting("MachineDeployment", expression=(DEPLOYMENT_LABEL, "In", "a", "b")), False),
        (selecting("MachineDeployment", expression=(DEPLOYMENT_LABEL, "In", "b", "c")), True),
        (selecting("MachineSet", expression=(CAPI_SET, "NotIn", "a")), True),
        (selecting("MachineSet", expression=(CAPI_SET, "DoesNotExist")), True),
        (selecting("MachineSet", expression=(CAPI_SET, "Exists")), False),
        (selecting("MachineSet", first), False),  # Without a label of its own, nothing is set.
        (stale_template, False),
    ]:
        assert bool(await refusal_of(cluster, obj)) == is_refused, obj

    for own, is_refused in [("first", False), ("second", True)]:
        obj = selecting("MachineSet", first)
        obj["metadata"]["labels"] = {DEPLOYMENT_LABEL: own}
        assert bool(await refusal_of(cluster, obj)) == is_refused, obj


async def test_the_autoscaler_cannot_mark_a_machine_without_a_node_twice(site):
    cluster = site.cluster
    await Policies(cluster, copied_set(CAPI)).install()
    earlier, later = "2026-01-02 03:04:05 +0000 UTC", "2026-01-02 03:04:15 +0000 UTC"

    for number, (node_ref, before, after, is_refused) in enumerate(
        [
            (None, earlier, later, True),
            (None, "machine-approver retire 2026-01-02T03:04:05Z 0a", later, True),
            (None, None, later, False),
            (None, "yes", later, False),  # A person's mark lowers no replicas.
            (None, earlier, None, False),
            ("node", earlier, later, False),
        ]
    ):
        target = machine(f"m{number}", node_ref=node_ref, api=CAPI)
        target["metadata"]["annotations"] = {delete_mark(CAPI): before} if before else {}
        await cluster.create(target)
        change = {"metadata": {"annotations": {delete_mark(CAPI): after}}}
        assert bool(await refusal(cluster.patch(target, change))) == is_refused, (before, after)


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


@pytest.mark.slow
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
