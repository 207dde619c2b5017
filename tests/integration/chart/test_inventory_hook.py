"""An upgrade has the controller's parser check an inline inventory before it changes anything."""

import json

import pytest

from approver.sandbox.resources import CONFIG_MAPS, CRDS, HISTORIES, NAMESPACES, manifest, name_of
from manifests.render import CHART, HELM
from tests.support.site import HELM_3, PODS

pytestmark = pytest.mark.slow

HOME = "machine-approver"
HOOK = f"{HOME}-inventory-check"
RELEASE = (HOME, CHART, "--namespace=kube-system")
ALONE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": {"app.kubernetes.io/instance": HOME}},
            }
        ]
    }
}


@pytest.fixture
def deploy(site, tmp_path):
    async def run(hosts, *flags, package=HELM):
        (path := tmp_path / "hosts.yaml").write_text(f"hosts: {hosts}\n")
        words = ("upgrade", "--install", *RELEASE, "--reset-then-reuse-values", *flags)
        await site.helm(*words, f"--set-file=inventory={path}", package=package)

    return run


async def installed_list(site, namespace=HOME):
    config_map = await site.cluster.get(
        manifest(CONFIG_MAPS, f"{HOME}-inline-inventory", namespace)
    )
    return config_map["data"]["inventory.yaml"]


@pytest.mark.parametrize("package", [HELM, HELM_3])
async def test_a_bad_list_fails_the_upgrade_and_blocks_no_later_step(site, hooks, deploy, package):
    await deploy("[{name: w1}]", "--set=preset=kubernetes,replicas=0", package=package)
    assert hooks == []

    for bad, problem in [
        ("[{name: w1}, {name: W1}]", "line 1: host w1: the host is listed twice"),
        ("[{name: w1}]\n---\nhosts: []", "line 3: a second document"),
    ]:
        with pytest.raises(AssertionError, match=f"(?s)pre-upgrade.*{HOOK}"):
            await deploy(bad, package=package)
        assert problem in await site.kubectl("describe", "pod", HOOK, "-n", HOME)
        assert await installed_list(site) == "hosts: [{name: w1}]\n"

    await deploy("[{name: w2}]", package=package)
    assert await installed_list(site) == "hosts: [{name: w2}]\n"
    assert await site.cluster.api.items(PODS) == []

    with pytest.raises(AssertionError, match="pre-upgrade"):
        await deploy("", package=package)
    await site.helm("uninstall", HOME, "--namespace=kube-system", package=package)

    kinds = "deploy,pdb,cm,sa,role,rolebinding,clusterrole,clusterrolebinding"
    left = await site.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=machine-approver")
    assert left == "No resources found\n"
    for kept in (manifest(NAMESPACES, HOME), manifest(CRDS, HISTORIES.full_name)):
        assert "deletionTimestamp" not in (await site.cluster.get(kept))["metadata"]


async def test_its_pod_runs_where_the_replicas_do_but_is_none_of_them(site, hooks, deploy):
    values = "preset=openshift,replicas=1,imagePullSecrets[0].name=pull,nodeSelector.pool=a"
    await deploy("[]", f"--set={values}", f"--set-json=affinity={json.dumps(ALONE)}")
    [replica] = await site.pods(1)

    await deploy("[{name: w1}]", "--set=image.tag=next")

    [hook] = hooks
    ours, theirs = hook["spec"], replica["spec"]
    for key in (
        "imagePullSecrets",
        "nodeSelector",
        "tolerations",
        "hostNetwork",
        "securityContext",
    ):
        assert ours[key] == theirs[key]
    assert ours["affinity"] == {"nodeAffinity": theirs["affinity"]["nodeAffinity"]}
    assert ours["containers"][0]["image"].endswith(":next")
    assert [volume["name"] for volume in ours["volumes"]] == ["inventory"]  # So it has no token.
    assert not hook["metadata"]["labels"].items() & replica["metadata"]["labels"].items()
    assert hook["metadata"]["annotations"]["openshift.io/required-scc"] == "hostnetwork-v2"


async def test_it_needs_nothing_that_only_the_upgrade_creates(site, hooks, deploy):
    """The new namespace does not exist yet, and the old one refuses the host's network."""
    await deploy("[]", "--set=preset=kubernetes,replicas=0,hostNetwork=false")

    await deploy("[{name: w1}]", "--set=namespace=moved,hostNetwork=true")

    assert [pod["metadata"]["namespace"] for pod in hooks] == [HOME]
    assert "w1" in await installed_list(site, "moved")


async def test_while_no_pod_can_run_an_upgrade_needs_no_hooks(site, deploy):
    await deploy("[]", "--set=preset=kubernetes,replicas=0")

    with pytest.raises(AssertionError, match="pre-upgrade"):
        await deploy("[{name: w1}]", "--timeout=1s")
    assert [name_of(pod) for pod in await site.pods(1)] == [HOOK]
    await deploy("[{name: w1}]", "--no-hooks")

    assert "w1" in await installed_list(site)
