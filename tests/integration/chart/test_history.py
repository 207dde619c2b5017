"""The history's CRD, which releases share and which outlives them, and the rights to it."""

import shutil

import pytest
import yaml

from approver.sandbox.resources import CRDS, HISTORIES, NAMESPACES, manifest
from manifests.render import CHART, CRD
from tests.support.site import documented, overlay

WRITE = ["get", "list", "watch", "create", "update", "delete"]
READ = WRITE[:3]
FLEET = "preset=fleet,replicas=0,guards.machineSetLabels=false,guards.deleteMark=false"
REMOTE = "preset=cluster-api,clusterName=prod"


@pytest.mark.parametrize(
    ("values", "is_on", "has_crd", "granted"),
    [
        ("preset=openshift", True, True, {"machine-approver": WRITE}),
        ("preset=kubernetes,history.installCRD=false", True, False, {"machine-approver": WRITE}),
        ("preset=kubernetes,history.enabled=false", False, False, {}),
        ("preset=kubernetes,history.enabled=false,history.installCRD=true", False, True, {}),
        ("preset=fleet,history.enabled=null", True, True, {None: WRITE}),
        ("preset=fleet,machines.namespace=a", True, True, {"a": WRITE}),
        ("preset=fleet,dryRun=true", True, False, {None: READ}),
        ("preset=fleet,dryRun=true,history.enabled=false", False, False, {}),
        ("preset=static-pod", True, False, {}),
        (REMOTE, False, False, {}),
        (f"{REMOTE},history.enabled=true", True, False, {}),
    ],
)
def test_the_flag_the_crd_and_the_rbac_follow_the_values(rendered, values, is_on, has_crd, granted):
    objects = rendered("{}", f"--set={values}")

    assert ("--history=false" not in str(objects)) == is_on
    specs = [each["spec"] for each in objects if each["kind"] == CRDS.kind]
    assert specs == [yaml.safe_load(CRD.read_text())["spec"]] * has_crd
    assert granted == {
        each["metadata"].get("namespace"): rule["verbs"]
        for each in objects
        for rule in each.get("rules", ())
        if HISTORIES.plural in rule["resources"]
        and not each["metadata"]["name"].endswith(("-viewer", "-operator"))
    }


async def run_documented(site, verb):
    [command] = documented(rf"^    kubectl ({verb} .*)")
    await site.kubectl(*command.split())


@pytest.mark.slow
async def test_one_release_at_a_time_upgrades_the_crd_and_none_deletes_it(site, tmp_path):
    cluster, crd = site.cluster, manifest(CRDS, HISTORIES.full_name)
    other = shutil.copytree(CHART, tmp_path / "other")
    (other / CRD.relative_to(CHART)).write_text(CRD.read_text().replace("[nch]", "[other]"))

    async def helm(*words):
        return await site.helm(*words, "--namespace=machine-approver")

    async def deploy(release, chart, *flags):
        return await helm("upgrade", "--install", release, chart, "--set", FLEET, *flags)

    async def short_names():
        return (await cluster.get(crd))["spec"]["names"]["shortNames"]

    # Without Helm, the manual's selector keeps it.
    base = f"--kustomize={overlay(tmp_path, 'fleet', 'moved')}"
    await site.kubectl("apply", base)
    await site.kubectl("wait", "--for=condition=Established", f"crd/{HISTORIES.full_name}")
    history = await cluster.api.create(manifest(HISTORIES, "w1", "default", nodeName="w1"))
    [selector] = documented(r"kubectl delete -k \S+ --selector (\S+)")
    assert "deployment" in await site.kubectl("delete", base, "-l", selector, "--wait=false")
    assert (await cluster.get(manifest(NAMESPACES, "moved")))["status"]["phase"] == "Active"
    assert "installed by another tool" in await deploy("rest", other, "--create-namespace")
    assert await short_names() == ["nch"]

    await run_documented(site, "label crd")
    await run_documented(site, "annotate crd")
    await deploy("rest", other, "--force-conflicts")
    assert "installed by the release machine-approver/rest" in await deploy("edge", CHART)
    assert await short_names() == ["other"]

    await deploy("rest", other, "--set=history.enabled=false")
    await helm("rollback", "rest")
    await helm("uninstall", "edge", "rest")
    assert "installed by" not in await deploy("rest", CHART)
    assert await short_names() == ["nch"]
    assert await cluster.get(history) == history
