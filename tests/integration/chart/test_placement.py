"""The chart and its bases under the real scheduler, Deployment controller and eviction API."""

import asyncio
from contextlib import suppress

import pytest

from approver.sandbox.api import ApiError
from approver.sandbox.resources import name_of, path_of
from approver.sandbox.waiting import eventually, in_background
from tests.support.site import CONTROL_PLANE, PODS, overlay

pytestmark = pytest.mark.slow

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


async def drain(site, node):
    """Cluster API lists the node's pods again until none is left, so none may come back."""
    said = await site.kubectl("drain", node, "--delete-emptydir-data", "--timeout=30s")
    assert f"node/{node} drained" in said

    async def once_the_scheduler_has_decided():
        pods = await site.pods()
        return all(pod["status"].get("conditions") for pod in pods) and pods

    pods = await eventually(once_the_scheduler_has_decided, "the scheduler")
    return [pod["spec"].get("nodeName") for pod in pods]


@pytest.mark.parametrize("preset", ["openshift", "cluster-api"])
async def test_a_single_node_can_be_rolled_and_drained(site, preset, tmp_path):
    await site.start_scheduler()
    await site.add_host("only", taints=[CONTROL_PLANE])
    if preset == "cluster-api":
        await site.cluster.ensure_namespace("moved")
    async with in_background(play_kubelets(site.cluster)):
        said = await site.kubectl("apply", "--kustomize", overlay(tmp_path, preset, "moved"))
        assert "PodSecurity" not in said
        first = await rolled_out(site, "moved")

        await site.kubectl("rollout", "restart", "deployment", "-n=moved")
        second = await rolled_out(site, "moved")
        assert not {*map(name_of, first)} & {*map(name_of, second)}

        assert await drain(site, "only") == [None, None]
        await site.kubectl("uncordon", "only")
        await rolled_out(site, "moved")


async def test_replicas_spread_over_ailing_control_plane_hosts_and_a_budget_can_keep_one(site):
    await site.start_scheduler()
    await site.add_host("a", taints=AILING)
    await site.add_host("b", taints=AILING)
    await site.add_host("dead", taints=["node.kubernetes.io/unreachable"])
    await site.add_host("worker", role="node-role.kubernetes.io/worker")
    async with in_background(play_kubelets(site.cluster)):
        await site.install_for_openshift("--set=podDisruptionBudget.maxUnavailable=1")
        pods = await rolled_out(site, "machine-approver")
        assert {pod["spec"]["nodeName"] for pod in pods} == {"a", "b"}

        assert await drain(site, "a") == ["b", "b"]
        pods = await rolled_out(site, "machine-approver")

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
