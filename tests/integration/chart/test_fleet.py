"""The preset fleet is installed by Helm, and its Pods work with nothing but what that gave them."""

import json
import re

import pytest

from approver.fleet.states import MemberState
from approver.history.format import history_name
from approver.sandbox.management import Management
from approver.sandbox.objects import client_csr, host_addresses, serving_csr
from approver.sandbox.resources import CONFIG_MAPS, EVENTS, LEASES, manifest, name_of
from approver.sandbox.rights import FILE_CSRS, KEEP_HISTORIES
from approver.sandbox.waiting import eventually
from manifests.render import CHART, MANIFESTS
from tests.support.controller import A
from tests.support.fleet import EAST, WEST
from tests.support.history import recorded
from tests.support.pod import RunningPod
from tests.support.site import TOKEN, TOKENS_MAY_ASK

PAGE = MANIFESTS.parent / "docs/install/fleet.md"
BIND_TOKENS = "--set=config.nodeClientCert.bindTokens=true"


@pytest.fixture
async def management(site):
    return await Management.on(site.cluster)


async def install(site, release, *flags):
    return await site.install_as_documented(release, "--set=replicas=1", *flags)


async def rights_of(site, pod, namespace):
    """What its account may do there that no other account may, as VERB RESOURCE [NAME]."""

    async def of(account):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        path = site.cluster.plane.workspace.write(
            "review.json", json.dumps(review | {"spec": {"namespace": namespace}}).encode()
        )
        user = f"--as=system:serviceaccount:{pod['metadata']['namespace']}:{account}"
        said = await site.kubectl("create", "-f", path, "-ojson", "--validate=false", user)
        return {
            f"{verb} {resource} {name}".strip()
            for rule in json.loads(said)["status"]["resourceRules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
        }

    return await of(pod["spec"]["serviceAccountName"]) - await of("another")


async def policies(site):
    said = await site.kubectl("get", "validatingadmissionpolicies", "-ojson")
    return {
        name_of(each): each["metadata"]["annotations"]["meta.helm.sh/release-name"]
        for each in json.loads(said)["items"]
    }


WHERE_THE_CLUSTERS_ARE = {
    *(f"{verb} {kind}" for verb in ("list", "watch") for kind in ("clusters", "machinesets")),
    *(f"{verb} machines" for verb in ("get", "list", "watch")),
    *(f"{verb} nodecertificatehistories" for verb in KEEP_HISTORIES.verbs),
    "get secrets",
    "create events",
}


@pytest.mark.slow
async def test_two_releases_share_a_fleet_a_namespace_and_one_set_of_policies(
    site, management, cluster, kubeconfig
):
    await management.add(EAST, kubeconfig, tier="edge")
    await management.add(WEST)
    assert "Warning" not in await install(site, "edge", BIND_TOKENS, TOKENS_MAY_ASK)
    notes = await install(site, "rest", BIND_TOKENS)
    assert "No node can join" in notes
    pods = sorted(await site.pods(), key=name_of)
    edge, rest = [await RunningPod.start(site.cluster, pod) for pod in pods]

    host = await management.add_machine(EAST, "w1", host_addresses("w1", A), token_id="abcdef")
    await cluster.rights.grant(FILE_CSRS, to=TOKEN)
    await cluster.issued(await cluster.create(client_csr("w1", requester=TOKEN)))
    await rest.logged(event="cluster state", workload_cluster=WEST, state="NoKubeconfig")
    await rest.logged(event="leading")
    assert WEST not in edge.output()
    assert EAST not in rest.output()
    [advice] = re.findall(r"machine-approver (status .*)", notes)
    status = await site.machine_approver(*advice.split(), exit_code=3)
    assert re.search(f"{WEST} +NoKubeconfig", status)
    assert edge.complaints() == []
    await eventually(
        lambda: site.cluster.api.items(EVENTS, fieldSelector="involvedObject.kind=Cluster"),
        "an Event on the Cluster",
    )
    leases = await site.cluster.api.items(
        LEASES, fieldSelector="metadata.namespace=machine-approver"
    )
    assert len(leases) == 2
    assert await rights_of(site, pods[0], "default") == {
        *WHERE_THE_CLUSTERS_ARE,
        "get kubeadmconfigs",
    }

    await site.cluster.create(manifest(CONFIG_MAPS, "machine-approver-pause", "machine-approver"))
    await rest.logged(event="paused")
    await edge.logged(event="paused")
    await site.cluster.set_node_ref(host, "w1")
    await cluster.stays_pending(await cluster.create(serving_csr("w1", ["w1", A])))

    # As the manual says: the first release keeps the policies, and an upgrade takes them over.
    names = ("own-labels.fleet.machine-approver", "delete-mark.fleet.machine-approver")
    again = (CHART, "--namespace=machine-approver", "--reset-then-reuse-values")
    await site.helm("upgrade", "edge", *again)
    assert await policies(site) == dict.fromkeys(names, "edge")
    await site.helm("uninstall", "edge", "--namespace=machine-approver")
    await site.helm("upgrade", "rest", *again)
    assert await policies(site) == dict.fromkeys(names, "rest")


async def test_a_release_for_one_namespace_has_no_right_outside_it(
    site, management, cluster, kubeconfig
):
    await management.add(EAST, kubeconfig)
    await management.add(WEST, kubeconfig)
    await install(site, "team-a")
    [pod] = await site.pods(1)
    ours = await RunningPod.start(site.cluster, pod)

    await management.add_machine(EAST, "w1", host_addresses("w1", A), node_ref="w1")
    await cluster.issued(await cluster.create(serving_csr("w1", ["w1", A])))

    namespace, name = EAST.split("/")
    history = await recorded(site.cluster, history_name("w1", name), namespace=namespace)
    assert [owner["name"] for owner in history["metadata"]["ownerReferences"]] == [name]
    assert ours.complaints() == []
    assert WEST not in ours.output()
    assert await rights_of(site, pod, "team-a") == WHERE_THE_CLUSTERS_ARE
    assert await rights_of(site, pod, "team-b") == set()
    assert await rights_of(site, pod, "machine-approver") == {
        "create leases",
        *(f"{verb} leases team-a-machine-approver-fleet-leader" for verb in ("get", "update")),
        *(f"{verb} configmaps machine-approver-pause" for verb in ("list", "watch")),
    }
    selectors = "-ojsonpath={.items[*].spec.matchConstraints.namespaceSelector.matchLabels.*}"
    assert await site.kubectl("get", "validatingadmissionpolicies", selectors) == "team-a team-a"


def test_the_manual_lists_every_state_in_order():
    assert re.findall(r"(?m)^\| `(\w+)` \|", PAGE.read_text()) == list(MemberState)
