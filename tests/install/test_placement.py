"""The flat files under the real scheduler, Deployment controller and eviction API."""

import asyncio
from contextlib import suppress

import pytest

from approver.sandbox.api import ApiError
from approver.sandbox.resources import name_of, path_of
from approver.sandbox.waiting import eventually, in_background
from manifests.render import MANIFESTS
from tests.install.site import CONTROL_PLANE, PODS

AILING = (
    CONTROL_PLANE,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
)


async def play_kubelets(cluster):
    """Reports each scheduled Pod as ready, and each deleted one as gone."""
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    while True:
        for pod in await cluster.api.items(PODS):
            with suppress(ApiError):  # It changed meanwhile.
                if "deletionTimestamp" in pod["metadata"]:
                    await cluster.api.request("DELETE", path_of(pod), {"gracePeriodSeconds": 0})
                elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
                    await cluster.patch(pod, {"status": ready}, subresource="status")
        await asyncio.sleep(0.1)


async def rolled_out(site, namespace):
    await site.kubectl("rollout", "status", "deployment", f"-n={namespace}", "--timeout=30s")
    return await site.pods()


@pytest.mark.parametrize(
    ("preset", "namespace"), [("openshift", "machine-approver"), ("cluster-api", "my-namespace")]
)
async def test_a_single_node_can_be_rolled_and_drained(site, preset, namespace):
    await site.start_scheduler()
    await site.add_host("only", taints=[CONTROL_PLANE])
    await site.cluster.ensure_namespace("my-namespace")
    async with in_background(play_kubelets(site.cluster)):
        assert "PodSecurity" not in await site.kubectl("apply", "--kustomize", MANIFESTS / preset)
        first = await rolled_out(site, namespace)

        await site.kubectl("rollout", "restart", "deployment", f"-n={namespace}")
        second = await rolled_out(site, namespace)
        assert not {*map(name_of, first)} & {*map(name_of, second)}

        said = await site.kubectl("drain", "only", "--delete-emptydir-data", "--timeout=30s")
        assert "node/only drained" in said


async def test_replicas_spread_over_ailing_control_plane_hosts_and_one_always_stays(site):
    await site.start_scheduler()
    await site.add_host("a", taints=AILING)
    await site.add_host("b", taints=AILING)
    await site.add_host("dead", taints=["node.kubernetes.io/unreachable"])
    await site.add_host("worker", role="node-role.kubernetes.io/worker")
    async with in_background(play_kubelets(site.cluster)):
        await site.kubectl("apply", "--filename", MANIFESTS / "openshift/machine-approver.yaml")
        pods = await rolled_out(site, "machine-approver")
    assert {pod["spec"]["nodeName"] for pod in pods} == {"a", "b"}

    async def evicts(pod):
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name_of(pod)},
        }
        try:
            return await site.cluster.api.request("POST", f"{path_of(pod)}/eviction", eviction)
        except ApiError as error:
            if error.status != 429:
                raise

    await eventually(lambda: evicts(pods[0]), "the budget to allow one eviction")
    assert not await evicts(pods[1])
