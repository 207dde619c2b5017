"""What `doctor` finds out about tokens and bans. Each test breaks a release and follows the fix."""

import asyncio
import copy
import json
import re
from datetime import timedelta

import pytest
import pytest_asyncio

from approver.commands.doctor.diagnosis import diagnose
from approver.commands.shared.target import run_read_only
from approver.deployment.target import Target
from approver.model.ban import ban_name
from approver.sandbox import objects, rights
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.resources import (
    CRDS,
    HISTORIES,
    PODS,
    POLICIES,
    POLICY_BINDINGS,
    ROLE_BINDINGS,
    SERVICE_ACCOUNTS,
    manifest,
)
from approver.sandbox.waiting import eventually
from manifests.render import CHART
from tests.support.api.cluster import Cluster
from tests.support.doctor import BINDINGS, NODE_CLIENT, ROLES, binding
from tests.support.proxy import Fault, Proxy
from tests.support.site import Site

pytestmark = pytest.mark.asyncio(loop_scope="module")

NAMESPACE = "machine-approver"
AGENT, RECOVERY = "machine-approver-agent", "machine-approver-recovery"
POLICY = f"recovery-token.{NAMESPACE}"
OF_TOKENS = (
    *("tokens", "host-tokens", "recovery-policy", "recovery-rights"),
    *("node-restriction", "token-lifetime"),
)


class Release(Site):
    """No controller runs, so the tests stand in for the Job and for the DaemonSet."""

    async def upgrade(self, *flags, run_job=True):
        values = f"agent.enabled=true,agent.server={self.cluster.plane.url}"
        values = f"--set=preset=kubernetes,{values},config.nodeClientCert.hostTokens=true"
        words = ("upgrade", "--install", NAMESPACE, CHART, "--namespace=kube-system")
        await self.helm(*words, values, "--force-conflicts", *flags)
        if run_job:
            await self.run_job()

    async def run_job(self):
        subjects = [{"kind": "ServiceAccount", "name": AGENT, "namespace": NAMESPACE}]
        await self.cluster.patch(manifest(ROLE_BINDINGS, AGENT, NAMESPACE), {"subjects": subjects})

    async def add_agent(self, node, ready, age=timedelta()):
        pod = manifest(PODS, f"agent-{node}", NAMESPACE, spec={"nodeName": node})
        labels = {"app.kubernetes.io/name": AGENT}
        pod["metadata"] |= {"labels": labels, "creationTimestamp": objects.timestamp(age)}
        pod["status"] = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        return await self.cluster.create(pod)

    async def doctor(self, kubeconfig=None, **flags):
        target = Target(kubeconfig=str(kubeconfig or self.kubeconfig), **flags)
        return (await asyncio.to_thread(run_read_only, target, diagnose)).checks

    async def finds(self, check, result, words=""):
        async def probe():
            found = (await self.doctor()).get(check, ())
            return [each for each in found if each.result == result and words in each.summary]

        return (await eventually(probe, f"{check} to be {result}: {words}"))[0]

    async def passes(self, *checks):
        async def probe():
            found = await self.doctor()
            return {each.result for check in checks for each in found[check]} == {"ok"}

        await eventually(probe, f"{checks} to pass")

    async def follow(self, finding):
        assert finding.commands
        return await self.shell("\n".join(finding.commands))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def release():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("approver.reporting.logs._configure", lambda *_: None)
        async with ControlPlane.start(signer=False) as plane, Cluster.on(plane) as cluster:
            release = Release(cluster, plane.kubeconfig())
            await release.upgrade()
            await cluster.create(manifest(SERVICE_ACCOUNTS, "default", NAMESPACE))
            yield release


async def test_the_chart_passes_and_a_user_who_cannot_check_sees_no_ok(release):
    await release.passes(*OF_TOKENS, "rights", "version", "recovery", "bans", "history")

    config = (rights.READ_CONFIG_MAPS, rights.Rule(rights.READ, "apps", "deployments"))
    reader = await release.cluster.rights.account("reader", config)
    found = await release.doctor(await release.cluster.kubeconfig(reader), namespace=NAMESPACE)

    for check in (*OF_TOKENS, "rights", "agents", "bans", "history"):
        assert {each.result for each in found[check]} == {"unknown"}, check


async def test_kubeadms_own_approval_bypasses_proof_and_host_tokens(release):
    cluster = release.cluster
    role = await cluster.get(manifest(ROLES, NODE_CLIENT))
    group = "system:bootstrappers:kubeadm:default-node-token"
    kubeadms = await cluster.create(binding("kubeadm", NODE_CLIENT, group))
    bypass = await release.finds("tokens", "warn", "bypasses nodeRecovery.requireProof")
    assert "requesters" not in str(bypass.next_step)
    await release.passes("host-tokens")

    k0ss = await cluster.create(binding("k0s", NODE_CLIENT, "system:bootstrappers"))
    await release.follow(await release.finds("host-tokens", "fail", "(ClusterRoleBinding k0s)"))
    await release.passes("tokens", "host-tokens")
    for each in (kubeadms, k0ss):
        await cluster.delete(each)
    await cluster.patch(role, {"rules": role["rules"]})


async def test_a_recovery_token_that_is_approved_for_any_name(release):
    wide = await release.cluster.create(binding("wide", NODE_CLIENT, "system:serviceaccounts"))
    await release.finds("recovery-rights", "fail", "(ClusterRoleBinding wide)")

    await release.cluster.patch(wide, {"subjects": []})
    await release.passes("recovery-rights")


async def test_missing_rights_are_granted_by_an_upgrade(release):
    for name in (f"{NAMESPACE}-host-tokens", RECOVERY):
        await release.cluster.delete(manifest(BINDINGS, name))
    await release.cluster.delete(manifest(ROLE_BINDINGS, f"{NAMESPACE}-host-tokens", "kube-system"))
    await release.cluster.patch(manifest(ROLES, NAMESPACE), {"rules": []})
    await release.finds("host-tokens", "warn", "get nodes, get configmaps kubeadm-config")
    await release.finds("recovery-rights", "fail", "may not create, list, watch")
    await release.finds("rights", "warn", "it sees no ban")
    await release.finds("rights", "fail", "may not list validatingadmissionpolicybindings")

    await release.upgrade()
    await release.passes("host-tokens", "recovery-rights", "rights")


@pytest.mark.parametrize("damage", ["policy", "binding"])
async def test_the_agents_binding_without_an_enforced_policy(release, damage, tmp_path):
    cluster, account = release.cluster, manifest(SERVICE_ACCOUNTS, RECOVERY, NAMESPACE)
    exposed = (await cluster.get(account))["metadata"]["uid"]
    if damage == "policy":
        await cluster.delete(manifest(POLICIES, POLICY))
    else:
        await cluster.patch(
            manifest(POLICY_BINDINGS, POLICY), {"spec": {"validationActions": ["Audit"]}}
        )
    finding = await release.finds("recovery-policy", "fail", "any node can obtain")
    (without_tokens := tmp_path / "config.yaml").write_text("{}")
    assert (await release.doctor(config=without_tokens))["recovery-policy"] == [finding]

    await release.follow(finding)
    await release.follow(
        await release.finds("recovery-policy", "fail", "accepts no recovery token")
    )
    await release.upgrade(run_job=False)
    await release.follow(await release.finds("recovery-policy", "warn", "may not obtain"))
    await release.run_job()
    await release.passes("recovery-policy", "recovery-rights")
    assert (await cluster.get(account))["metadata"]["uid"] != exposed


async def test_agents_that_are_missing_unready_or_older_than_their_account(release, tmp_path):
    cluster = release.cluster
    nodes = [objects.node(name) for name in ("master", "fine", "bare", "unready", "old")]
    nodes[0]["metadata"]["labels"] = {"node-role.kubernetes.io/control-plane": ""}
    await cluster.create_all([*nodes, objects.node("off", ready="Unknown")])
    for name in ("fine", "unready", "off"):
        await release.add_agent(name, ready=name == "fine")
    await release.add_agent("old", ready=True, age=timedelta(hours=1))
    await release.finds("agents", "warn", "than the agent on old,")
    found = await release.doctor()
    missing, unready, revoked, ready = found["agents"]

    assert missing.summary.endswith("no recovery token: bare")
    assert "not ready on unready," in unready.summary
    assert unready.commands == (f"kubectl -n {NAMESPACE} logs --tail=1 agent-unready",)
    assert ready.summary == "The agent is ready on 2 of 6 Nodes."
    assert not [each for each in found["recovery"] if "NoMachine" in each.summary]
    assert "Node-Selector" in await release.follow(missing)
    assert "restarted" in await release.follow(revoked)

    manual = (CHART.parents[1] / "docs/tasks/dumps.md").read_text()
    script = re.search(r"^    kinds=.*?> dump.json$", manual, re.DOTALL | re.MULTILINE)[0]
    await release.shell(f"cd {tmp_path}\n{script}")
    dumped = await release.doctor(dumps=(tmp_path / "dump.json",))
    assert dumped["agents"] == found["agents"]
    assert [each.result for each in dumped["recovery-policy"]] == ["unknown", "ok"]
    assert [each.result for each in dumped["node-restriction"]] == ["unknown"]

    await cluster.etcd.clear(PODS)
    for name in ("fine", "bare", "unready", "old", "off"):
        await release.add_agent(name, ready=True)
    await release.passes("agents")


async def test_an_earlier_releases_crd_and_no_history(release):
    crd = await release.cluster.get(manifest(CRDS, HISTORIES.full_name))
    versions = copy.deepcopy(crd["spec"]["versions"])
    fields = versions[0]["schema"]["openAPIV3Schema"]["properties"]
    del fields["uses"], fields["clones"], fields["certificates"]["items"]["properties"]["proof"]
    await release.cluster.patch(crd, {"spec": {"versions": versions}})
    finding = await release.finds("history", "warn", "lacks the fields uses, clones, proof")

    pod = await release.cluster.kubeconfig(objects.service_account(NAMESPACE, NAMESPACE))
    await release.cluster.rights.grant(
        rights.READ_CONFIG_MAPS,
        rights.Rule(rights.READ, "apps", "deployments"),
        to=objects.service_account(NAMESPACE, NAMESPACE),
    )

    async def is_seen_without_the_crd():
        return finding in (await release.doctor(pod, namespace=NAMESPACE))["history"]

    await eventually(is_seen_without_the_crd, "the OpenAPI document to show the same")
    await release.upgrade("--set=history.enabled=false")
    await release.finds("history", "warn", "The use of a host token is forgotten")
    await release.upgrade("--set=history.enabled=true,history.installCRD=true")
    await release.passes("history")


async def test_a_ban_without_its_binding(release):
    await release.machine_approver("ban", "w9", "--note=stolen", "--yes")
    await release.finds("bans", "ok", "enforced: w9")
    await release.cluster.delete(manifest(POLICY_BINDINGS, ban_name("w9")))
    finding = await release.finds("bans", "fail", "ban of w9")

    words = str(finding.next_step).partition("machine-approver ")[2].split()
    assert "stolen" in await release.machine_approver(*words, "--yes")
    await release.passes("bans")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ({"minor": "30+"}, ["fail", "warn"]),
        ({"minor": "34", "emulationMinor": "31"}, ["warn"]),
        ({"minor": "32"}, ["ok"]),
        ({"minor": ""}, ["unknown"]),
    ],
)
async def test_an_older_kubernetes(release, version, expected):
    """The sandbox has only one version, so a proxy answers for the others."""
    answers = {"/version": version, f"/apis/{POLICIES.api_version}": {"resources": []}}
    async with Proxy.start(release.cluster.plane) as proxy:
        for path, body in answers.items():
            is_asked = lambda call, path=path: call.path == path  # noqa: E731
            proxy.inject(Fault(when=is_asked, status=200, body=json.dumps(body).encode()))
        found = await release.doctor(release.cluster.plane.kubeconfig(url=proxy.url))

    assert [each.result for each in found["version"]] == expected
    assert "no node can be banned" in found["bans"][0].summary


async def test_an_api_server_without_node_restriction_that_shortens_tokens(release):
    """It comes last, because the limit stays."""
    plane = release.cluster.plane

    async def restart(**flags):
        plane.stop_api_server()
        plane.api_server_flags |= {name.replace("_", "-"): each for name, each in flags.items()}
        await plane.start_api_server()

    await restart(enable_admission_plugins="", service_account_max_token_expiration="48h")
    off = await release.finds("node-restriction", "fail", "one node created another")
    short = await release.finds("token-lifetime", "warn", "from 8760h to 48h")
    assert "machine-approver-doctor" not in await release.kubectl("get", "nodes")

    await restart(enable_admission_plugins="NodeRestriction")
    await release.follow(off)
    await release.finds("recovery-rights", "fail", "does not exist")
    await release.upgrade("--set", re.search(r"agent\S+h", str(short.next_step))[0])
    await release.passes(*OF_TOKENS)
