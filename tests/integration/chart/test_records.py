"""No uninstall and no upgrade loses the histories, the pause or an inventory."""

import re

import pytest

from approver.sandbox.resources import CONFIG_MAPS, CRDS, HISTORIES, NAMESPACES, manifest
from manifests.render import CHART, HELM, MANIFESTS
from tests.support.releases import manifests_of
from tests.support.site import HELM_3, documented

HOME = "machine-approver"
PRESET = "--set=preset=kubernetes,replicas=0"


async def upgrade(site, *flags, chart=CHART, release=HOME, package=HELM):
    words = ("upgrade", "--install", release, chart, "--namespace=kube-system", *flags)
    return await site.helm(*words, package=package)


async def uninstall(site, release=HOME, package=HELM):
    await site.helm("uninstall", release, "--namespace=kube-system", package=package)


async def add_records(site, namespace=HOME):
    await site.kubectl("wait", "--for=condition=Established", f"crd/{HISTORIES.full_name}")
    return [
        await site.cluster.api.create(manifest(HISTORIES, "w1", namespace, nodeName="w1")),
        await site.cluster.api.create(manifest(CONFIG_MAPS, "machine-approver-pause", namespace)),
    ]


async def assert_kept(site, records):
    """No controller empties a deleted namespace here, so its mark stands for that."""
    namespace = records[0]["metadata"]["namespace"]
    for holder in (manifest(NAMESPACES, namespace), manifest(CRDS, HISTORIES.full_name)):
        assert "deletionTimestamp" not in (await site.cluster.get(holder))["metadata"]
    assert [await site.cluster.get(each) for each in records] == records


async def labels_of(site, namespace):
    return (await site.cluster.get(manifest(NAMESPACES, namespace)))["metadata"]["labels"]


async def test_an_uninstall_keeps_the_records_and_any_new_release_takes_them_up(site, tmp_path):
    await upgrade(site, PRESET, chart=manifests_of("v2", tmp_path) / "chart")
    records = await add_records(site)
    await upgrade(site, "--reuse-values")
    crd = await site.cluster.get(manifest(CRDS, HISTORIES.full_name))
    assert crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] == ""
    await uninstall(site)
    await assert_kept(site, records)

    assert "installed by" not in await upgrade(site, PRESET)
    assert "Approvals are paused" in await site.machine_approver("status", exit_code=None)
    await uninstall(site)

    notes = await upgrade(site, "--set=preset=openshift,replicas=0", release="other")
    assert "Approvals are paused" in await site.machine_approver("status", exit_code=None)
    [advice] = re.findall("kubectl (label namespace .*)", notes)
    await site.kubectl(*advice.split())
    assert "kubectl label" not in await upgrade(site, "--reuse-values", release="other")
    await uninstall(site, "other")
    await assert_kept(site, records)


@pytest.mark.slow
async def test_a_namespace_of_other_workloads_is_not_taken_up(site):
    await site.cluster.ensure_namespace(HOME)

    with pytest.raises(AssertionError, match="cannot be imported"):
        await upgrade(site, PRESET)

    assert "privileged" not in (await labels_of(site, HOME)).values()


@pytest.mark.parametrize("package", [HELM, HELM_3])
@pytest.mark.slow
async def test_a_namespace_that_leaves_a_release_is_kept_though_nothing_had_marked_it(
    site, tmp_path, package
):
    await upgrade(site, PRESET, chart=manifests_of("v2", tmp_path) / "chart", package=package)
    records, labels = await add_records(site), await labels_of(site, HOME)

    off = "--set=createNamespace=false,history.enabled=false"
    for _ in range(2):  # The first marks the namespace, and the second lets go of it.
        await upgrade(site, "--reuse-values", off, package=package)
    await uninstall(site, package=package)

    await assert_kept(site, records)
    assert await labels_of(site, HOME) == labels


@pytest.mark.slow
async def test_a_move_to_another_namespace_ends_no_pause_and_loses_no_history(site, tmp_path):
    await upgrade(site, PRESET, chart=manifests_of("v2", tmp_path) / "chart")
    history, _ = await add_records(site)
    move = ("--reset-then-reuse-values", "--set=namespace=moved")

    with pytest.raises(AssertionError, match="approvals are paused") as refusal:
        await upgrade(site, *move)
    [resume] = re.findall(r"kubectl (.* delete configmap \S+)", str(refusal.value))[:1]
    await site.kubectl(*resume.split())
    [copy] = re.findall(r"kubectl .* \| kubectl .*", await upgrade(site, *move))
    await site.shell(copy)

    await assert_kept(site, [history])
    assert (await site.cluster.get(manifest(HISTORIES, "w1", "moved")))["nodeName"] == "w1"


@pytest.mark.parametrize("preset", ["openshift", "kubernetes", "fleet"])
def test_the_plain_manifest_holds_no_record(preset):
    def kinds(file):
        return set(re.findall(r"(?m)^kind: (\w+)", (MANIFESTS / preset / file).read_text()))

    assert kinds("records.yaml") == {"Namespace", "CustomResourceDefinition"}
    assert not kinds("records.yaml") & kinds("machine-approver.yaml")


async def test_deleting_the_plain_manifest_keeps_the_records_and_helm_takes_them_up(site):
    [install] = documented(r"^    (kubectl apply -f \S+/openshift/records.yaml\n.*)")
    [delete] = documented(r"^    (kubectl delete -f .*)")

    await site.shell(install)
    records = await add_records(site)
    assert "deployment" in await site.shell(delete)
    await assert_kept(site, records)

    await upgrade(site, PRESET)
    await uninstall(site)
    await assert_kept(site, records)


@pytest.mark.slow
async def test_an_upgrade_drops_an_inventory_only_when_that_is_confirmed(site, hooks, tmp_path):
    (hosts := tmp_path / "hosts.yaml").write_text("hosts: [{name: w1}]")
    inline, old = f"--set-file=inventory={hosts}", manifests_of("v2", tmp_path) / "chart"

    async def is_open():
        config = await site.cluster.get(manifest(CONFIG_MAPS, HOME, HOME))
        return "servingPolicy" in config["data"]["config.yaml"]

    async def refused(*flags, problem="the installed release has an inventory"):
        with pytest.raises(AssertionError, match=problem):
            await upgrade(site, *flags)
        assert not await is_open()

    await upgrade(site, PRESET, inline, chart=old)
    await refused(PRESET)
    await refused(PRESET, "--set=namespace=moved")
    await upgrade(site, "--reuse-values")
    await refused("--reuse-values", "--set=removeInventory=true", problem="inventory=null")

    await upgrade(site, PRESET, "--set=inventory.existingConfigMap=hosts")
    await refused("--reset-then-reuse-values", "--set=inventory=null")
    await upgrade(site, "--reset-then-reuse-values", "--set=inventory=null,removeInventory=true")
    assert await is_open()


@pytest.mark.slow
async def test_an_administrator_of_one_namespace_can_upgrade_but_not_drop_an_inventory(site, hooks):
    await site.cluster.ensure_namespace("team-a")
    grant = ("rolebinding", "owner", "--clusterrole=cluster-admin", "--user=owner")
    await site.kubectl("create", *grant, "--namespace=team-a")
    values = "preset=cluster-api,clusterName=prod,replicas=0"
    values += ",guards.machineSetLabels=false,guards.deleteMark=false"
    command = ("upgrade", "--install", "prod", CHART, "--namespace=team-a", "--set", values)

    for name in ("w1", "w2"):
        await site.helm(*command, "--kube-as-user=owner", f"--set=inventory.hosts[0].name={name}")
    with pytest.raises(AssertionError, match="the installed release has an inventory"):
        await site.helm(*command, "--kube-as-user=owner")

    # Only the upgrade has a hook, and this namespace enforces `restricted`.
    assert [pod["metadata"]["namespace"] for pod in hooks] == ["team-a"]
