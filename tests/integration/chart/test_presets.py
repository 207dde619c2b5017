"""Each preset is installed by Helm, and its Pod approves with nothing but what that gave it."""

import asyncio
import base64
import os
import re

import aiohttp
import pytest
import yaml

from approver.sandbox import pki, rights
from approver.sandbox.api import ApiError, User
from approver.sandbox.objects import (
    client_csr,
    host_addresses,
    machine,
    node,
    service_account,
    serving_csr,
)
from approver.sandbox.resources import (
    CAPI_MACHINES_V1BETA2,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    LEASES,
    MACHINES,
    NAMESPACES,
    manifest,
    name_of,
)
from approver.sandbox.scenarios.scale_up import replay
from approver.sandbox.slot import OUR_COMMAND
from approver.sandbox.waiting import eventually
from manifests.render import CHART
from tests.support.controller import A, B, lost_node, old_machine
from tests.support.history import recorded
from tests.support.pod import RunningPod
from tests.support.site import JSON_LOGS, PODS, SECRETS

SANS = ["w1", A]


def secret(name, namespace, files):
    data = {key: base64.b64encode(content).decode() for key, content in files.items()}
    return manifest(SECRETS, name, namespace, data=data)


async def holder_of(cluster, namespace, name):
    return (await cluster.get(manifest(LEASES, name, namespace)))["spec"]["holderIdentity"]


async def assert_restricted_but_for_the_host_s_network(site, pod):
    copy = manifest(PODS, "copy", "default", spec=pod["spec"] | {"serviceAccountName": "copy"})
    await site.kubectl("create", "serviceaccount", "copy")

    with pytest.raises(ApiError, match="violates PodSecurity"):
        await site.cluster.api.create(copy)
    copy["spec"]["hostNetwork"] = False
    await site.cluster.api.create(copy)

    # Admission adds a five-minute toleration wherever ours leave a gap.
    assert not any("tolerationSeconds" in each for each in pod["spec"]["tolerations"])
    account = "--as=system:serviceaccount:machine-approver:machine-approver"
    rules = await site.kubectl("auth", "can-i", "--list", "--namespace=machine-approver", account)
    assert "[hostnetwork-v2]" in rules
    assert not any(word in rules for word in ("secrets", "clusteroperators", "patch"))
    assert re.findall(r"(?m)^(\w+).*delete", rules) == ["nodecertificatehistories"]


async def test_openshift_is_confined_lets_a_node_in_and_obeys_the_pause(site):
    cluster = site.cluster
    assert "PodSecurity" not in await site.install_for_openshift(JSON_LOGS)
    pods = await site.pods()
    await assert_restricted_but_for_the_host_s_network(site, pods[0])
    leader, follower = [await RunningPod.start(cluster, pod) for pod in pods]
    await follower.logged(event="following")

    host = await cluster.create(machine("w1", host_addresses("w1", A)))
    await cluster.issued(await cluster.create(client_csr("w1")))
    await recorded(cluster, namespace="machine-approver")
    assert leader.passes("livenessProbe")
    assert leader.complaints() == follower.complaints() == []

    pause = await cluster.api.create(
        manifest(CONFIG_MAPS, "machine-approver-pause", "machine-approver")
    )
    await leader.logged(event="paused")
    await cluster.set_node_ref(host, "w1")
    serving = await cluster.create(serving_csr("w1", SANS))
    await cluster.stays_pending(serving)

    assert await leader.terminate() == 0
    await cluster.delete(pause)
    await cluster.issued(serving)


@pytest.mark.slow
async def test_openshift_approves_a_scale_up_while_cluster_machine_approver_leads(site):
    cluster, nodes = site.cluster, int(os.environ.get("SCALE_UP_NODES", "40"))
    await site.install_for_openshift(JSON_LOGS)
    await site.pods()
    config = manifest(CONFIG_MAPS, "machine-approver", "machine-approver")
    config["data"] = (await cluster.get(config))["data"]  # The replay resets the cluster.
    # It has cluster-machine-approver's rights and Lease, and approves nothing.
    idle = cluster.plane.workspace.write(
        "idle.yaml", b"{nodeClientCert: {disabled: true}, nodeServingCert: {disabled: true}}"
    )

    async with asyncio.TaskGroup() as tasks:
        peer = [*OUR_COMMAND, f"--config={idle}"]
        replaying = tasks.create_task(replay(cluster.plane, nodes, peer=peer))
        # The replay first writes old requests. One that is seen to arrive would count as new.
        lease = LEASES.path("cluster-machine-approver-leader", rights.NAMESPACE)
        await eventually(lambda: cluster.api.find(lease), "the other approver to start")
        await cluster.create(config)
        [pod, *_] = await site.pods()
        ours = await RunningPod.start(cluster, pod)

    assert replaying.result().faults == []
    # A hurried kubelet asks again if the signer is slow, so count certificates, not requests.
    approved = {(each["node"], each["kind"]) for each in ours.records(event="approved")}
    assert len(approved) == 2 * nodes
    assert await holder_of(cluster, rights.NAMESPACE, "cluster-machine-approver-leader") not in (
        "",
        await holder_of(cluster, "machine-approver", "machine-approver-leader"),
    )


@pytest.mark.slow
async def test_a_static_pod_recovers_a_node_and_shares_the_lease(site, open_port, tmp_path):
    cluster, settle = site.cluster, "--set=config.nodeRecovery.settle=1s"
    await site.install_for_openshift(JSON_LOGS)
    token = await cluster.rights.token(service_account("machine-approver", "machine-approver"))
    (host := tmp_path / "host").mkdir()
    cluster.plane.kubeconfig(token, path=host / "kubeconfig")
    values = f"--set=preset=static-pod,staticPod.kubeconfigDir={host}"
    pod = yaml.safe_load(
        await site.helm("template", "machine-approver", CHART, values, settle, JSON_LOGS)
    )
    static = await RunningPod.start(cluster, pod)

    await cluster.create_all([old_machine(), lost_node(port=await open_port(A))])
    await cluster.issued(await cluster.create(client_csr("w1")))
    await recorded(cluster, namespace="machine-approver")
    assert static.complaints() == [await static.logged(event="config warning")]
    deployed = await RunningPod.start(cluster, (await site.pods())[0])
    await deployed.logged(event="following")

    # The API server takes its mirror pod only if that refers to no API object.
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "hash"
    await cluster.api.create(pod | {"spec": pod["spec"] | {"nodeName": "host"}})


async def test_kubernetes_serves_nodes_without_machines_but_not_their_neighbours_names(site):
    cluster, neighbours_ip = site.cluster, "127.1.0.2"
    await cluster.uninstall(MACHINES)
    await site.helm("install", "machine-approver", CHART, "--set=preset=kubernetes", JSON_LOGS)
    ours = await RunningPod.start(cluster, (await site.pods())[0])
    await cluster.create_all(
        [node("w1", host_addresses("w1", A)), node("w2", [("InternalIP", neighbours_ip)])]
    )
    await cluster.issued(await cluster.create(serving_csr("w1", SANS)))
    assert ours.complaints() == []

    # Each reports what it asks for, as a kubelet in the wrong hands could.
    for name, claim, reason in [
        ("takes-address", ("InternalIP", neighbours_ip), "AddressTaken"),
        ("takes-name", ("Hostname", "w2"), "NameNotAllowed"),
        ("takes-api", ("Hostname", "kubernetes.default"), "Reserved"),
        ("kubernetes", ("Hostname", "kubernetes.default"), "Reserved"),
    ]:
        await cluster.create(node(name, [claim]))
        request = await cluster.create(serving_csr(name, [name, claim[1]]))
        await ours.logged(event="waiting", node=name, reason=reason)
        assert await cluster.is_pending(request)


async def test_kubernetes_counts_no_machine_of_a_tenant_s_namespace(site):
    cluster = site.cluster
    await site.helm("install", "machine-approver", CHART, "--set=preset=kubernetes", JSON_LOGS)
    await cluster.create(machine("w2", host_addresses("w2", B), namespace="tenant"))
    await cluster.create(machine("w1", host_addresses("w1", A)))
    ours = await RunningPod.start(cluster, (await site.pods())[0])

    request = await cluster.create(client_csr("w2"))
    await cluster.issued(await cluster.create(client_csr("w1")))

    await ours.logged(event="waiting", node="w2", reason="NoMachine")
    assert await cluster.is_pending(request)


@pytest.mark.slow
async def test_a_trial_beside_a_release_decides_without_the_right_to_approve(site):
    cluster = site.cluster
    await site.install_for_openshift("--set=replicas=0")
    await site.install_as_documented("trial", site.api_server_flag)
    trial = await RunningPod.start(cluster, *await site.pods(1))

    await cluster.create(machine("w1", host_addresses("w1", A)))
    request = await cluster.create(client_csr("w1"))

    await trial.logged(event="would approve", node="w1")
    assert await cluster.is_pending(request)
    assert trial.complaints() == []
    role = await cluster.get(manifest(CLUSTER_ROLES, "trial-machine-approver"))
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}

    await site.helm("uninstall", "trial", "--namespace=kube-system")
    namespace = await cluster.get(manifest(NAMESPACES, "machine-approver"))
    assert namespace["status"]["phase"] == "Active"


@pytest.mark.slow
async def test_metrics_over_tls_are_for_those_who_may_read_them(site):
    cluster, plane = site.cluster, site.cluster.plane
    port, credential = plane.workspace.reserve_port(), plane.serving_credential
    await site.install_for_openshift(
        f"--set=metrics.enabled=true,metrics.port={port},metrics.tlsSecret=tls"
    )
    files = {"tls.crt": credential.certificate, "tls.key": pki.key_pem(credential.key)}
    await cluster.api.create(secret("tls", "machine-approver", files))
    pod, _ = await site.pods()
    await RunningPod.start(cluster, pod)

    async def scrape(token):
        headers, tls = {"Authorization": f"Bearer {token}"}, plane.server_ca.client_context()
        url = f"https://127.0.0.1:{port}/metrics"
        async with aiohttp.ClientSession() as http, http.get(url, headers=headers, ssl=tls) as page:
            return page.status

    assert await scrape(plane.admin_token) == 200
    assert await scrape(await cluster.rights.token()) == 403
    # The scheduler keeps replicas apart by this.
    assert pod["spec"]["containers"][0]["ports"][0]["hostPort"] == port


async def test_cluster_api_serves_one_workload_cluster_from_its_secret(site, private_cluster):
    management, workload = site.cluster, await private_cluster()
    await management.install(CAPI_MACHINES_V1BETA2)
    await management.ensure_namespace("fleet")
    # As Cluster API writes it, with the key inline.
    admin = workload.plane.signer_ca.issue(pki.subject("admin", ["system:masters"]))
    kubeconfig = workload.plane.kubeconfig(admin).read_bytes()
    await management.create(secret("prod-kubeconfig", "fleet", {"value": kubeconfig}))

    said = await site.helm(
        *("install", "prod", CHART, "--namespace=fleet", JSON_LOGS),
        "--set=preset=cluster-api,clusterName=prod",
        "--set=config.nodeClientCert.requesters[0].username=joiner",
    )
    assert "Warning" not in said
    ours = await RunningPod.start(management, (await site.pods())[0])

    capi = {"api": CAPI_MACHINES_V1BETA2, "namespace": "fleet"}
    await management.create(machine("s1", host_addresses("s1"), cluster_name="staging", **capi))
    host = await management.create(
        machine("w1", host_addresses("w1", A), cluster_name="prod", **capi)
    )
    unrecognized = await workload.create(client_csr("s1", requester=User("joiner")))
    await workload.issued(await workload.create(client_csr("w1", requester=User("joiner"))))
    await workload.create(node("w1"))
    await management.set_node_ref(host, "w1")
    await workload.issued(await workload.create(serving_csr("w1", SANS)))

    await ours.logged(csr=name_of(unrecognized), reason="NoMachine")
    assert await holder_of(workload, "kube-system", "machine-approver-leader")
    assert ours.complaints() == []
