"""Today's approver under the last release's RBAC keeps serving, and logs each right it lacks."""

import json

import pytest
import yaml

from approver.sandbox.management import Management
from approver.sandbox.objects import (
    client_csr,
    host_addresses,
    machine,
    node,
    service_account,
    serving_csr,
)
from approver.sandbox.rights import FILE_CSRS
from approver.sandbox.waiting import eventually
from manifests.render import CHART
from tests.support.controller import A, B
from tests.support.fleet import EAST
from tests.support.history import recorded
from tests.support.pod import RunningPod
from tests.support.releases import manifests_of
from tests.support.site import JSON_LOGS, TOKEN, TOKENS_MAY_ASK

pytestmark = pytest.mark.slow

ADDRESSES, SANS = host_addresses("w1", A), ["w1", A]


@pytest.fixture
def old_chart(tmp_path):
    return manifests_of("v2", tmp_path) / "chart"


async def install(site, chart, *flags):
    await site.helm("install", "machine-approver", chart, JSON_LOGS, "--set=replicas=1", *flags)
    [pod] = await site.pods(1)
    for probe in ("startupProbe", "readinessProbe"):  # A kubelet would try them again.
        pod["spec"]["containers"][0][probe]["exec"]["command"].append("--wait=60")
    return pod


async def says_it_lacks(ours, *rights):
    def has_named_all():
        said = json.dumps(ours.records(event="missing right"))
        return all(right in said for right in rights)

    await eventually(has_named_all, f"the log to name {rights}")


@pytest.mark.parametrize("preset", ["openshift", "kubernetes"])
async def test_in_its_own_cluster(site, old_chart, preset):
    cluster = site.cluster
    flags = [site.api_server_flag] if preset == "openshift" else []
    pod = await install(site, old_chart, f"--set=preset={preset}", *flags)
    ours = await RunningPod.start(cluster, pod)

    if preset == "openshift":
        host = await cluster.create(machine("w1", ADDRESSES))
        await cluster.issued(await cluster.create(client_csr("w1")))
        await cluster.set_node_ref(host, "w1")
    await cluster.create(node("w1", ADDRESSES))
    await cluster.issued(await cluster.create(serving_csr("w1", SANS)))

    await recorded(cluster, namespace="machine-approver")
    await says_it_lacks(ours, "cluster-info", "machine-approver-config")


async def test_a_new_static_pod_holds_only_joins_until_the_release_is_upgraded(
    site, old_chart, tmp_path
):
    """It has the flag to obey a ConfigMap that the release's ServiceAccount may not yet read."""
    cluster = site.cluster
    await install(site, old_chart, "--set=preset=openshift", "--namespace=kube-system")
    token = await cluster.rights.token(service_account("machine-approver", "machine-approver"))
    (folder := tmp_path / "host").mkdir()
    cluster.plane.kubeconfig(token, path=folder / "kubeconfig")
    values = f"--set=preset=static-pod,staticPod.kubeconfigDir={folder}"
    pod = yaml.safe_load(await site.helm("template", "a", CHART, values, JSON_LOGS))
    ours = await RunningPod.start(cluster, pod)

    await cluster.create(machine("w2", host_addresses("w2", B)))
    join = await cluster.create(client_csr("w2"))
    await cluster.create_all([machine("w1", ADDRESSES, node_ref="w1"), node("w1", ADDRESSES)])
    await cluster.issued(await cluster.create(serving_csr("w1", SANS)))
    refusal = 'configmaps \\"machine-approver-config\\" is forbidden'
    await eventually(lambda: refusal in ours.output(), "the log to name the right")
    assert await cluster.is_pending(join)

    await site.install_for_openshift("--reuse-values")
    await cluster.issued(join, timeout=60)


@pytest.mark.parametrize(
    ("values", "lacking"),
    [
        ("preset=fleet", ["kubeadmconfigs"]),
        ("preset=cluster-api,clusterName={name}", ["kubeadmconfigs", "clusters"]),
    ],
)
async def test_in_a_management_cluster(site, old_chart, cluster, kubeconfig, values, lacking):
    namespace, name = EAST.split("/")
    management = await Management.on(site.cluster)
    await management.add(EAST, kubeconfig)
    flags = (f"--namespace={namespace}", f"--set={values.format(name=name)}", TOKENS_MAY_ASK)
    ours = await RunningPod.start(site.cluster, await install(site, old_chart, *flags))

    host = await management.add_machine(EAST, "w1", ADDRESSES, token_id="abcdef")
    await cluster.rights.grant(FILE_CSRS, to=TOKEN)
    await cluster.issued(await cluster.create(client_csr("w1", requester=TOKEN)))
    await cluster.create(node("w1", ADDRESSES))
    await site.cluster.set_node_ref(host, "w1")
    await cluster.issued(await cluster.create(serving_csr("w1", SANS)))

    await says_it_lacks(ours, *lacking)
