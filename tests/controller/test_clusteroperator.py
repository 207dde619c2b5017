from approver.sandbox.objects import conditions
from approver.sandbox.resources import CLUSTER_OPERATORS, manifest, path_of
from approver.sandbox.waiting import consistently, eventually

OPERATOR = manifest(CLUSTER_OPERATORS, "machine-approver")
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
