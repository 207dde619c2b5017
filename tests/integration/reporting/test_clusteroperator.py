import pytest

from approver.sandbox import rights
from approver.sandbox.objects import conditions, node, serving_csr
from approver.sandbox.resources import CLUSTER_OPERATORS, path_of
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import (
    OPERATOR,
    PAUSE,
    QUICK_LEASE,
    A,
    altered,
    degraded,
    degraded_as,
    join,
    minutes,
    new_machine,
)
from tests.support.proxy import Fault

IMPATIENT = altered("from approver.reporting import health; health.GRACE = health.RECONNECTING = 1")
HEALTHY = {"Available": "True", "Degraded": "False", "Progressing": "False", "Upgradeable": "True"}


async def operator_at(cluster, version):
    async def probe():
        found = await cluster.api.find(path_of(OPERATOR)) or {}
        versions = found.get("status", {}).get("versions")
        return found if versions == [{"name": "operator", "version": version}] else None

    return await eventually(probe)


async def test_the_operator_is_made_kept_and_otherwise_left_in_peace(
    cluster, proxy, start_approver
):
    await cluster.install(CLUSTER_OPERATORS)
    await start_approver(via=proxy, env={"RELEASE_VERSION": "4.99.0"})
    made = await operator_at(cluster, "4.99.0")
    assert {kind: each["status"] for kind, each in conditions(made).items()} == HEALTHY
    related = [each["resource"] for each in made["status"]["relatedObjects"]]
    assert related == ["namespaces", "certificatesigningrequests"]

    await cluster.patch(made, {"status": {"versions": []}}, subresource="status")
    assert (await operator_at(cluster, "4.99.0"))["status"] == made["status"]
    await consistently(lambda: len(proxy.calls("update")) == 2, duration=1.5)
    await cluster.delete(made)
    await operator_at(cluster, "4.99.0")


async def test_the_operator_can_be_left_alone(cluster, proxy, start_approver):
    await cluster.install(CLUSTER_OPERATORS)
    await start_approver("--disable-status-controller", via=proxy)
    await consistently(
        lambda: not any("config.openshift.io" in each.path for each in proxy.calls())
    )


@pytest.mark.parametrize(
    "delays",
    [
        {"certificatesigningrequests": 2.5},
        # The workers wait for the kubelets' CA, which readiness does not.
        {"nodes": 0.5, "machines": 0.5, "openshift-config-managed": 3},
    ],
    ids=["requests", "kubelet-ca"],
)
async def test_a_pause_degrades_only_with_a_node_behind_it_and_a_restart_does_not_clear_that(
    cluster, proxy, start_approver, delays
):
    await cluster.install(CLUSTER_OPERATORS)
    await cluster.create_all([PAUSE, new_machine(node_ref="w1"), node("w1")])
    first = await start_approver()
    await degraded_as(cluster, "AsExpected")
    await cluster.create_all(serving_csr("w1", [A], age=minutes(age)) for age in (31, 16, 1))
    said = await degraded_as(cluster, "NodesWaiting")
    assert "Paused: w1." in said["message"]

    first.kill()
    for part, delay in delays.items():
        proxy.inject(
            Fault("list", when=lambda call, part=part: f"/{part}" in call.path, delay=delay)
        )
    await start_approver(via=proxy, env={"RELEASE_VERSION": "4.99.1"})
    await operator_at(cluster, "4.99.1")
    assert await degraded(cluster) == said
    assert len(proxy.calls("update")) == 1

    await cluster.delete(PAUSE)
    await degraded_as(cluster, "AsExpected")


async def test_it_is_degraded_while_it_cannot_lead_read_or_write(cluster, proxy, start_approver):
    await cluster.install(CLUSTER_OPERATORS)
    await cluster.rights.revoke(rights.HOLD_LEASES, rights.UPDATE_APPROVAL)
    no_machines = proxy.inject(Fault(resource="machines", status=403))
    proxy.inject(Fault(resource="configmaps", when=lambda call: "managed" in call.path, status=403))
    await join(cluster)
    await start_approver(*QUICK_LEASE, via=proxy, command=IMPATIENT, ready=False)

    assert "Lease" in (await degraded_as(cluster, "CannotLead"))["message"]
    assert "versions" not in (await cluster.get(OPERATOR))["status"]
    await cluster.rights.grant(rights.HOLD_LEASES)
    assert "machines" in (await degraded_as(cluster, "CannotRead"))["message"]
    proxy.remove(no_machines)
    assert "Cannot approve w1" in (await degraded_as(cluster, "CannotWrite"))["message"]
    assert not any(b'"Degraded","status":"False"' in call.body for call in proxy.calls("update"))
    await cluster.rights.grant(rights.UPDATE_APPROVAL)
    await degraded_as(cluster, "AsExpected")  # The kubelets' CA is still forbidden.
