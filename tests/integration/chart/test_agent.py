"""The agent's part of the chart, installed by Helm and by kubectl."""

import asyncio
import re

import pytest
import pytest_asyncio

from approver.commands.agent.tokens import parse_token
from approver.model.recovery_policy import why_unguarded
from approver.sandbox import objects
from approver.sandbox.api import ApiError, User
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.resources import (
    PODS,
    POLICIES,
    POLICY_BINDINGS,
    ROLE_BINDINGS,
    SERVICE_ACCOUNTS,
    ResourceType,
    manifest,
)
from approver.sandbox.waiting import eventually
from manifests.render import CHART
from tests.support.agent import HURRIED, Host
from tests.support.api.cluster import Cluster
from tests.support.pod import skip_without_namespaces
from tests.support.site import HELM_3, POD_SECURITY, Site

pytestmark = pytest.mark.asyncio(loop_scope="module")

NAMESPACE = "machine-approver"
AGENT, RECOVERY = "machine-approver-agent", "machine-approver-recovery"
POLICY = f"recovery-token.{NAMESPACE}"
JOBS = ResourceType("batch/v1", "Job", namespaced=True)
DAEMON_SETS = ResourceType("apps/v1", "DaemonSet", namespaced=True)
DAY = 86400

# As the container has it: two mounts from the host, a read-only root, and no capabilities.
ENTER = """
for each in "$0" "$1" "$2"; do mount --bind "$each" "$each"; done
shift 2
mount -o remount,bind,ro /
exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs "$@"
"""


class Release(Site):
    @property
    def flags(self):
        values = f"agent.enabled=true,agent.server={self.cluster.plane.url},agent.tokenLifetime=48h"
        host_tokens = "config.nodeClientCert.hostTokens=true"
        return ("--namespace=kube-system", f"--set=preset=kubernetes,{values},{host_tokens}")

    async def upgrade(self, *flags, **options):
        words = ("upgrade", "--install", NAMESPACE, CHART, *self.flags, *flags)
        return await self.helm(*words, **options)

    async def subjects(self):
        binding = await self.cluster.api.request("GET", ROLE_BINDINGS.path(AGENT, NAMESPACE))
        return [each["name"] for each in binding.get("subjects", ())]

    async def add_node(self, name):
        return await self.cluster.create(objects.node(name))

    async def start_pod(self, resource, node):
        """Returns a pod of the DaemonSet or the Job, and the token that its kubelet obtains."""
        [owner] = await self.cluster.api.items(resource)
        name, spec = node["metadata"]["name"], owner["spec"]["template"]["spec"]
        pod = manifest(PODS, "", NAMESPACE, spec=spec | {"nodeName": name})
        pod["metadata"]["generateName"] = f"{name}-"
        pod = await self.cluster.api.create(pod)

        async def obtain():
            answer = await self.ask(objects.node_user(name), spec["serviceAccountName"], pod)
            return parse_token(answer)

        return pod, (await eventually(obtain, "the pod's token")).text

    async def ask(self, who, account, bound=None, seconds=DAY):
        """A token, or the refusal."""
        spec = {"expirationSeconds": seconds}
        if bound:
            names = {key: bound["metadata"].get(key) for key in ("name", "uid")}
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": bound["kind"], **names}
        path = f"{SERVICE_ACCOUNTS.path(account, NAMESPACE)}/token"
        reply = await self.send(who, "POST", path, {"spec": spec})
        return reply if isinstance(reply, str) else reply["status"]["token"]

    async def send(self, who, method, path, body=None):
        """`who` is a token, a user to impersonate, or None for the administrator."""
        try:
            if not isinstance(who, str):
                return await self.cluster.api.request(method, path, body, user=who)
            async with self.cluster.plane.connect(who) as api:
                return await api.request(method, path, body)
        except ApiError as error:
            return str(error)

    def host(self):
        folder = self.cluster.plane.workspace.new_path("host")
        host = Host(self.cluster.plane, folder, f"{NAMESPACE}/{RECOVERY}")
        host.words.append("--lifetime=48h")
        return host

    async def job(self):
        """A host for the Job's pod, and that pod's command."""
        host = self.host()
        node = await self.add_node(f"control-{len(await self.cluster.api.items(PODS))}")
        pod, token = await self.start_pod(JOBS, node)
        host.give(token)
        words = pod["spec"]["containers"][0]["args"]
        return host, (*HURRIED, *words, f"--credentials={host.credentials}")

    async def run_job(self):
        host, command = await self.job()
        with host.running(*command) as process:
            assert await asyncio.to_thread(process.wait, 60) == 0, host.log.read_text()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def release(usual_hosts, tmp_path_factory):
    """Installed, where a namespace without labels is `restricted` and tokens last at most 72h."""
    admission = tmp_path_factory.mktemp("admission") / "admission.yaml"
    admission.write_text(POD_SECURITY)
    flags = {
        "admission-control-config-file": admission,
        "service-account-max-token-expiration": "72h",
    }
    async with ControlPlane.start(api_server_flags=flags) as plane, Cluster.on(plane) as cluster:
        release = Release(cluster, plane.kubeconfig())
        await release.upgrade()
        assert await release.subjects() == []
        await release.run_job()
        assert await release.subjects() == [AGENT]
        yield release


async def test_the_controller_accepts_the_policy(release):
    api = release.cluster.api
    policy, bindings = await api.find(POLICIES.path(POLICY)), await api.items(POLICY_BINDINGS)
    assert why_unguarded(f"{NAMESPACE}/{RECOVERY}", policy, bindings) == ""


async def test_only_a_nodes_own_agent_gets_its_token(release):
    own, other = await release.add_node("own"), await release.add_node("other")
    pod, agent = await release.start_pod(DAEMON_SETS, own)
    other_pod, _ = await release.start_pod(DAEMON_SETS, other)
    # The role "edit" is filled by a controller, from this one.
    edit = ("editor", "--clusterrole=system:aggregate-to-edit", "--user=editor")
    await release.kubectl("create", "rolebinding", *edit, f"--namespace={NAMESPACE}")
    editor, kubelet = User("editor"), objects.node_user("own")
    no_uid = {"kind": "Node", "metadata": {"name": "own"}}

    assert parse_token(await release.ask(agent, RECOVERY, own)).node.name == "own"
    for refusal, *request in [
        ("Only the agent's pod", None, RECOVERY, own),
        ("Only the agent's pod", editor, RECOVERY, own),
        ("Only a kubelet", None, AGENT, pod),
        ("Only a kubelet", editor, AGENT, pod),
        ("agent's own Node", agent, RECOVERY, other),
        ("agent's own Node", agent, RECOVERY, no_uid),
        ("agent's own Node", agent, RECOVERY, None),
        ("longer than agent.tokenLifetime", agent, RECOVERY, own, 2 * DAY + 1),
        ("403", kubelet, RECOVERY, own),
        ("different node", kubelet, AGENT, other_pod),
    ]:
        assert refusal in await release.ask(*request)


async def test_the_agent_deletes_no_other_pod_and_nobody_else_is_bound(release):
    node = await release.add_node("deleting")
    _, agent = await release.start_pod(DAEMON_SETS, node)
    other, _ = await release.start_pod(DAEMON_SETS, node)
    path = PODS.path(other["metadata"]["name"], NAMESPACE)
    assert "only its own pod" in await release.send(agent, "DELETE", path)
    assert (await release.send(None, "DELETE", path))["metadata"]["deletionTimestamp"]

    patch = '--patch={"subjects": [{"kind": "Group", "name": "system:nodes"}]}'
    words = ("patch", "rolebinding", AGENT, f"--namespace={NAMESPACE}", patch)
    assert "Only the agent may be bound" in await release.kubectl(*words, exit_code=1)


async def test_a_kubeconfig_that_the_host_deletes_or_moves_comes_back_with_a_new_pod(release):
    skip_without_namespaces()
    host, node = release.host(), await release.add_node("joined")
    mounts = (host.kubeconfig, host.token.parent, host.ready.parent)
    container = ("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", ENTER, *mounts)
    spare = host.kubeconfig.with_name("spare")

    def replace():
        spare.write_text("kubeadm's")
        spare.replace(host.kubeconfig)

    for change in (host.kubeconfig.unlink, replace, lambda: host.kubeconfig.rename(spare)):
        pod, token = await release.start_pod(DAEMON_SETS, node)
        host.give(token)
        host.kubeconfig.touch(0o644)  # FileOrCreate.
        with host.running(*container, *HURRIED, *host.words) as process:
            await host.until(host.ready.exists)
            user = await release.kubectl("auth", "whoami", f"--kubeconfig={host.kubeconfig}")
            assert RECOVERY in user
            assert node["metadata"]["uid"] in user
            assert host.kubeconfig.stat().st_mode & 0o777 == 0o600

            change()
            await host.says("Deleted this pod")
            assert not host.ready.exists()
            assert (await release.cluster.get(pod))["metadata"]["deletionTimestamp"]
            assert process.poll() is None  # A restarted container would get a folder.


async def test_a_host_token_can_read_what_kubeadm_join_reads(release):
    token = await release.cluster.credentials.host_token("new")
    maps = "/api/v1/namespaces/kube-system/configmaps"
    for path in (f"{maps}/kubeadm-config", f"{maps}/kubelet-config", "/api/v1/nodes/new"):
        assert "answered 404" in await release.send(token, "GET", path)
    for path in (f"{maps}/other", "/api/v1/nodes"):
        assert "answered 403" in await release.send(token, "GET", path)
    await release.cluster.file_with(token, objects.client_csr("new"))


async def test_an_upgrade_keeps_the_grant_and_a_shortened_token_is_reported(release):
    await release.upgrade("--set=agent.tokenLifetime=96h")
    assert await release.subjects() == [AGENT]
    host = release.host()
    host.give((await release.start_pod(DAEMON_SETS, await release.add_node("short")))[1])
    host.words.append("--lifetime=96h")
    with host.running():
        await host.says("The token lasts 72h, not 96h")
        assert not host.ready.exists()
        assert str(host.token) in host.kubeconfig.read_text()


async def test_what_revokes_a_token(release):
    async def is_revoked(token):
        return "answered 401" in await release.send(token, "GET", "/api")

    nodes = [await release.add_node(name) for name in ("renewed", "deleted", "kept")]
    agents = [(await release.start_pod(DAEMON_SETS, node))[1] for node in nodes]
    # None is used before its check, because the API server remembers a good token for 10 s.
    old, deleted, kept = [
        await release.ask(agent, RECOVERY, node) for agent, node in zip(agents, nodes, strict=True)
    ]
    assert await release.ask(agents[0], RECOVERY, nodes[0]) != old
    assert not await is_revoked(old)

    await release.cluster.delete(nodes[1])
    await release.add_node("deleted")
    await eventually(lambda: is_revoked(deleted), "the end of the deleted Node's token")

    manual = (CHART.parents[1] / "docs/tasks/recover.md").read_text()
    await release.shell(re.search(r"kubectl .*replace --force.*\n.*", manual)[0])
    await eventually(lambda: is_revoked(kept), "the end of every token")


async def removed_in_order(release, removal):
    """Whether `removal` deletes the agent's RoleBinding before the policy and its binding."""
    api, kinds = release.cluster.api, (ROLE_BINDINGS, POLICIES, POLICY_BINDINGS)
    versions = [(await api.snapshot(kind))[1] for kind in kinds]
    await removal

    async def revision(kind, since):
        async for change, each in api.watch(kind, since):
            if change == "DELETED" and each["metadata"]["name"] in (AGENT, POLICY):
                return int(each["metadata"]["resourceVersion"])
        raise AssertionError(kind)

    async with asyncio.timeout(30):
        first, *others = await asyncio.gather(*map(revision, kinds, versions))
    return first < min(others)


async def test_the_agent_is_never_bound_without_the_policy(release):
    """It comes last, because it uninstalls the release."""
    own = (NAMESPACE, "--namespace=kube-system")
    with pytest.raises(AssertionError, match="every recovery token would be revoked"):
        await release.helm("upgrade", *own, CHART, "--set=preset=kubernetes")
    assert await removed_in_order(release, release.upgrade("--set=agent.enabled=false"))
    await release.helm("rollback", *own)
    assert await release.subjects() == []
    assert await removed_in_order(release, release.helm("rollback", *own, package=HELM_3))
    await release.upgrade()
    assert await removed_in_order(release, release.helm("uninstall", *own))

    file = release.cluster.plane.workspace.new_path("rendered.yaml")
    file.write_text(await release.helm("template", NAMESPACE, CHART, *release.flags))
    await release.kubectl("apply", f"--filename={file}")
    await release.cluster.api.request("DELETE", POLICY_BINDINGS.path(POLICY))  # As if it failed.
    await release.cluster.admission.caught_up()
    host, command = await release.job()
    with host.running(*command) as process:
        await host.says(f"The policy {POLICY} is not enforced")
        assert await release.subjects() == []
        await release.kubectl("apply", f"--filename={file}")
        assert await asyncio.to_thread(process.wait, 60) == 0
    await release.kubectl("apply", f"--filename={file}")
    assert await release.subjects() == [AGENT]
    removal = release.kubectl("delete", f"--filename={file}", "--wait=false")
    assert await removed_in_order(release, removal)
