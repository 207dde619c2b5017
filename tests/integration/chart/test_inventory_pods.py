"""A Pod gets its inventory from each of the chart's sources, and commands find the same one."""

import re

import pytest
import yaml

from approver.sandbox.objects import node, service_account, serving_csr
from approver.sandbox.resources import MACHINES
from manifests.render import CHART
from tests.support.pod import RunningPod
from tests.support.site import JSON_LOGS, LARGEST_INLINE, typical_hosts

pytestmark = pytest.mark.slow

# Commands take this from the Deployment, and would otherwise refuse every simulated host.
LOOPBACK = "--set=extraArgs={--dial-loopback}"
W1 = "hosts:\n- {name: w1, addresses: [127.1.0.1]}\n"
W1_AND_W2 = W1 + "- {name: w2, addresses: [127.1.0.2]}\n"


@pytest.fixture
def inventory(tmp_path):
    (folder := tmp_path / "hosts").mkdir()
    (folder / "hosts.yaml").write_text(W1)
    return folder / "hosts.yaml"


async def serves_w1_alone(cluster, ours):
    """Returns the request of w2, which the preset's servingPolicy would have approved."""
    await cluster.create_all([node("w1"), node("w2", [("InternalIP", "127.1.0.2")])])
    unlisted = await cluster.create(serving_csr("w2", ["w2", "127.1.0.2"]))
    await cluster.issued(await cluster.create(serving_csr("w1", ["w1", "127.1.0.1"])))
    await ours.logged(event="approved", node="w1", rule="inventory")
    await ours.logged(event="waiting", node="w2", reason="NotInInventory")
    return unlisted


async def test_an_upgrade_adds_a_host_to_an_inline_list_without_a_restart(site, hooks, inventory):
    cluster, from_file = site.cluster, f"--set-file=inventory={inventory}"
    await cluster.uninstall(MACHINES)
    release = ("machine-approver", CHART)
    await site.helm("install", *release, "--set=preset=kubernetes", from_file, JSON_LOGS, LOOPBACK)
    ours = await RunningPod.start(cluster, (await site.pods())[0])
    unlisted = await serves_w1_alone(cluster, ours)
    status = await site.machine_approver("status")
    assert "ConfigMap machine-approver/machine-approver-inline-inventory" in status
    assert re.search("w2 .*NotInInventory", status)

    inventory.write_text(W1_AND_W2)
    await site.helm("upgrade", *release, "--reset-then-reuse-values", from_file)
    await ours.update_volumes(cluster)

    await cluster.issued(unlisted)
    assert ours.complaints() == []
    generation = "--output=jsonpath={.items[*].metadata.generation}"
    assert await site.kubectl("get", "deployments", "--all-namespaces", generation) == "1"


async def test_a_config_map_is_made_as_the_notes_say_and_read_by_its_key(site, inventory):
    cluster = site.cluster
    await cluster.uninstall(MACHINES)
    notes = await site.install_for_openshift(
        "--set=inventory.existingConfigMap=hosts,inventory.key=site-a.yaml", JSON_LOGS, LOOPBACK
    )
    [advice] = re.findall("kubectl (.* create configmap .*)", notes)
    await site.kubectl(*advice.replace("FILE", str(inventory)).split())

    await serves_w1_alone(cluster, await RunningPod.start(cluster, (await site.pods())[0]))

    status = await site.machine_approver("status")
    assert "ConfigMap machine-approver/hosts" in status
    assert re.search("w2 .*NotInInventory", status)


async def test_a_static_pod_reads_the_largest_inline_list_or_a_file_on_its_host(
    site, inventory, tmp_path
):
    cluster = site.cluster
    await cluster.uninstall(MACHINES)
    (largest := tmp_path / "largest.yaml").write_text(typical_hosts(LARGEST_INLINE))
    inline = f"--set-file=inventory={largest}"
    # Its permissions are those of this release. `kubectl apply` has the least room for the list.
    release = tmp_path / "release.yaml"
    template = ("template", "machine-approver", CHART)
    release.write_text(await site.helm(*template, "--set=preset=openshift,replicas=0", inline))
    await site.kubectl("apply", "--filename", release)
    token = await cluster.rights.token(service_account("machine-approver", "machine-approver"))
    (host := tmp_path / "host").mkdir()
    cluster.plane.kubeconfig(token, path=host / "kubeconfig")

    async def static_pod(source):
        values = f"--set=preset=static-pod,staticPod.kubeconfigDir={host}"
        return yaml.load(await site.helm(*template, values, source, JSON_LOGS), yaml.CSafeLoader)

    from_host = await RunningPod.start(
        cluster, await static_pod(f"--set=inventory.hostPath={inventory}")
    )
    await serves_w1_alone(cluster, from_host)

    pod = await static_pod(inline)
    from_annotation = await RunningPod.start(cluster, pod)
    await from_annotation.logged(event="inventory loaded", hosts=LARGEST_INLINE)
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "hash"
    await cluster.api.create(pod | {"spec": pod["spec"] | {"nodeName": "host"}})
