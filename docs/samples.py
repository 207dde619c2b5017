"""Runs the manual's sample commands against a sandbox, and writes their output into its pages.

A block after `<!-- sample: NAME -->` gets a command of this file, and its output. A block after
`<!-- output: NAME -->` gets the output of the page's own commands, which stand above the marker.
"""

import asyncio
import os
import re
import shlex
import sys
import textwrap
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from subprocess import DEVNULL

import yaml

from approver.history.format import Entry, with_entries
from approver.model.fields import format_time
from approver.model.node import Mark
from approver.sandbox import objects, programs
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.kubelet_port import KUBELET_PORT, waiting_kubelet
from approver.sandbox.resources import (
    CONFIG_MAPS,
    HISTORIES,
    MACHINES,
    SERVICE_ACCOUNTS,
    Object,
    ResourceType,
    manifest,
)
from approver.sandbox.slot import OUR_COMMAND, Approver
from approver.sandbox.waiting import in_background
from manifests.render import HELM
from tests.support.api.cluster import Cluster
from tests.support.kubelets.port_states import KubeletPort
from tests.support.machine_sets import MachineSetController, machine_set, sets_of

DOCS = Path(__file__).resolve().parent
MANIFEST = DOCS.parent / "manifests/openshift/machine-approver.yaml"
RECORDS = MANIFEST.with_name("records.yaml")
HISTORY_CRD = DOCS.parent / "manifests/chart/crd/nodecertificatehistories.yaml"
BLOCK = re.compile(r"(?ms)^(<!-- (?:sample|output): ([\w-]+) -->\n```\w+\n).*?^```$")
COMMANDS_OF_OUTPUT = re.compile(r"(?m)((?:^    .*\n)+)\n<!-- output: ([\w-]+) -->")
# Nearly every command prints these lines, so most samples leave them out.
CONTEXT = re.compile(r"(?m)^(Cluster: |Approver  |Config    |Machines  |Paused    no ).*\n")
ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
WIDTH = 110
COMMAND_TIMEOUT = 90

NAME = "machine-approver"  # Of the namespace, the Deployment, its ConfigMap and its account.
DEPLOYMENT = manifest(ResourceType("apps/v1", "Deployment", namespaced=True), NAME, NAME)
PODS = ResourceType("v1", "Pod", namespaced=True)
CONFIG = "nodeRecovery: {mode: guarded}"
SHORT_SETTLE_CONFIG = "nodeRecovery: {mode: guarded, settle: 5s}"
HOSTS_CSV = """\
Name,Rack,IP Address,BMC IP
w2.corp.example,R7,"192.0.2.12, 2001:db8::12",198.51.100.12
w1.corp.example,R7,192.0.2.11/26,198.51.100.11
"""
# The leader's identity starts with its host's name, and this host's must not reach the manual.
ON_MASTER_0 = (
    "import runpy, socket; socket.gethostname = lambda: 'master-0'; "
    "runpy.run_module('approver', run_name='__main__')"
)


class Terminal:
    """Runs commands as the cluster's administrator, and keeps what a terminal would show."""

    def __init__(self, plane: ControlPlane, tools: list[Path]) -> None:
        self.samples: dict[str, str] = {}
        self.folder = plane.workspace.new_path("home")
        self.folder.mkdir()
        (self.folder / "manifests").symlink_to(DOCS.parent / "manifests")
        self._env = plane.workspace.environment() | {
            "PATH": os.pathsep.join([*map(str, tools), os.defpath]),
            "HOME": str(self.folder),
            "IMAGE": "registry.example/team/machine-approver",
            "KUBECONFIG": str(plane.kubeconfig()),
            "COLUMNS": str(WIDTH),
            "TERM": "xterm",
            "TTY_INTERACTIVE": "0",  # Progress bars are drawn once, when they are done.
        }

    async def record(
        self, sample: str, *commands: str, exit_code: int = 0, cut: str = "", context: bool = False
    ) -> None:
        """Only the last command may fail. Lines that match the pattern `cut` become "..."."""
        self.samples[sample] = ""
        for command in commands:
            output = await self._run(command, exit_code if command == commands[-1] else 0)
            self.samples[sample] += f"$ {command}\n{shorten(output, cut, context)}"

    async def follow(self, sample: str, cut: str = "") -> None:
        """Runs the commands that the manual has above this sample's marker."""
        pages = "".join(page.read_text() for page in DOCS.rglob("*.md"))
        [script] = (lines for lines, name in COMMANDS_OF_OUTPUT.findall(pages) if name == sample)
        self.samples[sample] = shorten(await self._run(textwrap.dedent(script), 0), cut, False)

    async def _run(self, script: str, exit_code: int) -> str:
        screen, device = os.openpty()
        process = await asyncio.create_subprocess_exec(
            *("bash", "-ec", f'{NAME}() {{ {shlex.join(OUR_COMMAND)} "$@"; }}\n{script}'),
            env=self._env,
            cwd=self.folder,
            stdin=DEVNULL,
            stdout=device,
            stderr=device,
        )
        os.close(device)
        try:
            async with asyncio.timeout(COMMAND_TIMEOUT):
                output = await asyncio.to_thread(read_screen, screen)
                await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode != exit_code:
            raise RuntimeError(f"{script} exited with {process.returncode}:\n{output}")
        return output


def shorten(output: str, cut: str, context: bool) -> str:
    text = output + "\n" if context else CONTEXT.sub("", output + "\n")
    if cut:
        text = re.sub(f"(?ms)(?:{cut})+", "...\n", text)
    text = re.sub(r"\n{3,}", "\n\n", text).strip("\n")
    return text + "\n" if text else ""


def starting_at(words: str) -> str:
    """Matches from the line that starts like this to the end."""
    return f"^{words}.*"


def lines_with(start: str) -> str:
    """Matches a line that starts like this, with its indented continuation."""
    return rf"^(?:{start})[^\n]*\n(?: [^\n]*\n)*"


def read_screen(descriptor: int) -> str:
    """Reads a terminal until its program ends, which Linux reports as an error."""
    lines = []
    with open(descriptor, encoding="utf-8") as screen, suppress(OSError):
        for line in screen:
            lines.append(ESCAPE_CODE.sub("", line).rstrip())
    return "\n".join(lines).strip("\n")


def ip_of(node: str) -> str:
    """127.3.0.7 for worker-7."""
    return f"127.3.0.{node.removeprefix('worker-')}"


def addresses_of(node: str) -> list[objects.Address]:
    return objects.host_addresses(node, ip_of(node))


def minutes(count: int) -> timedelta:
    return timedelta(minutes=count)


async def install_approver(cluster: Cluster) -> None:
    """Applies the openshift preset, but lets it connect to kubelets on loopback."""
    text = "\n---\n".join(each.read_text() for each in (RECORDS, MANIFEST))
    text = text.replace("--dial-loopback=false", "--dial-loopback=true")
    for each in filter(None, yaml.safe_load_all(text)):
        await cluster.create(each)
    await cluster.publish_signer_ca()


async def configure(cluster: Cluster, config: str) -> None:
    await cluster.patch(manifest(CONFIG_MAPS, NAME, NAME), {"data": {"config.yaml": config}})


@asynccontextmanager
async def approver_running(cluster: Cluster, terminal: Terminal) -> AsyncIterator[None]:
    """The sandbox runs no pods, so a process stands in for those of the Deployment."""

    async def report_ready(replicas: int) -> None:
        status = {"replicas": 2, "readyReplicas": replicas}
        await cluster.patch(DEPLOYMENT, {"status": status}, subresource="status")

    workspace = cluster.plane.workspace
    flags = (
        f"--config={workspace.write('config.yaml', CONFIG.encode())}",
        f"--leader-elect-resource-namespace={NAME}",
        f"--leader-elect-resource-name={NAME}-leader",
        f"--probe-socket={terminal.folder}/probe.sock",
    )
    kubeconfig = await cluster.kubeconfig(objects.service_account(NAME, NAME))
    approver = Approver(workspace, kubeconfig, flags, command=(sys.executable, "-c", ON_MASTER_0))
    await approver.ready()
    await report_ready(2)
    yield
    await approver.terminate()
    await report_ready(0)


async def come_up(cluster: Cluster, node: str, request: Object) -> None:
    """Plays a kubelet: waits for its client certificate, reports in, and gets a serving one."""
    await cluster.issued(request, timeout=COMMAND_TIMEOUT)
    ready = objects.node(node, addresses_of(node), kubelet_port=KUBELET_PORT)
    await cluster.api.apply(ready)
    await cluster.patch(ready, {"status": ready["status"]}, subresource="status")
    await cluster.set_node_ref(objects.machine(node), node)
    await cluster.issued(await cluster.create(objects.serving_csr(node, [node, ip_of(node)])))


def kubelet_without_certificate(node: str) -> AbstractAsyncContextManager[object]:
    return waiting_kubelet(ip_of(node), KUBELET_PORT)


async def stage_joins(cluster: Cluster) -> list[Object]:
    """worker-7's Machine has no addresses yet, and worker-8's host took three hours to boot."""
    return await cluster.create_all(
        [
            objects.machine("worker-7", age=minutes(25)),
            objects.machine("worker-8", addresses_of("worker-8"), age=minutes(185)),
            objects.client_csr("worker-7", age=minutes(20)),
            objects.client_csr("worker-7", age=minutes(5)),
            objects.client_csr("worker-8", age=minutes(4)),
        ]
    )


async def nodes_do_not_join(cluster: Cluster, terminal: Terminal, staged: list[Object]) -> None:
    late, slow, _, request, slow_request = staged
    only_rows = starting_at("REASON ")
    await terminal.record("status", "machine-approver status", context=True)
    await terminal.record("status-brief", "machine-approver status", cut=only_rows)
    only_verdict = starting_at("Request ")
    await terminal.record("explain-join", "machine-approver explain worker-7", cut=only_verdict)
    await terminal.record("reason", "machine-approver explain worker-8", cut=only_verdict)
    checks = lines_with("Next|Hint")
    await terminal.record("checks", "machine-approver explain worker-8", cut=checks)
    scrape = "machine-approver probe metrics --probe-socket=probe.sock"
    await terminal.record("metrics", f"{scrape} | grep ^machine_approver_waiting_nodes")
    await cluster.delete(slow_request)
    await cluster.delete(slow)
    await cluster.set_addresses(late, addresses_of("worker-7"))
    await come_up(cluster, "worker-7", request)
    await terminal.record("wait", "machine-approver wait worker-7")


async def all_is_well(terminal: Terminal) -> None:
    await terminal.record("csrs", "kubectl get csr | grep -v Pending")
    await terminal.record("context", "machine-approver wait --context sandbox", context=True)
    await terminal.record("json", "machine-approver wait -o yaml", cut=lines_with("basis"))
    await terminal.record("doctor-passes", "machine-approver doctor", cut=r"^ok +rights.*?\n\n")
    await terminal.follow("preview-upgrade")
    await terminal.record("history", "machine-approver history --since 7d")


async def impostor(cluster: Cluster, terminal: Terminal) -> None:
    request = await cluster.create(objects.client_csr("worker-7"))
    explain = f"machine-approver explain {request['metadata']['name']}"
    await terminal.record("impostor", explain, cut=starting_at("Next "))
    await cluster.delete(request)


async def logs_fail(cluster: Cluster, terminal: Terminal) -> None:
    """worker-5 asks for a second address, which its Machine does not list."""
    node, addresses, age = "worker-5", addresses_of("worker-5"), minutes(15)
    pod = {"nodeName": node, "containers": [{"name": "web", "image": "web"}]}
    await cluster.create(manifest(SERVICE_ACCOUNTS, "default", "default"))
    staged = await cluster.create_all(
        [
            objects.machine(node, addresses, node_ref=node, age=age),
            objects.node(node, addresses, kubelet_port=KUBELET_PORT, age=age),
            objects.serving_csr(node, [node, ip_of(node), "127.2.0.5"], age=minutes(12)),
            manifest(PODS, "web", "default", spec=pod),
        ]
    )
    async with kubelet_without_certificate(node):
        await terminal.record("kubectl-logs", "kubectl logs web", exit_code=1)
        await terminal.follow("dump", cut=starting_at("REASON "))
        explain = f"machine-approver explain {node}"
        await terminal.record("explain-serving", explain, cut=starting_at("Next "))
        approve = f"machine-approver approve {staged[2]['metadata']['name']} --note 'Second NIC'"
        held, waived = f"{approve} --dry-run", f"{approve} --waive AddressMismatch --yes"
        await terminal.record("approve-held", held, exit_code=3, cut=lines_with("Next"))
        await terminal.record("approve", waived, cut=lines_with(r"Filed|SANs|Key|Rule|\d{4}-"))
        await cluster.issued(staged[2])
    for each in staged:
        await cluster.delete(each)


async def self_signed(cluster: Cluster, terminal: Terminal) -> None:
    """worker-3 joined without serverTLSBootstrap."""
    name, plane = "worker-3", cluster.plane
    node = objects.node(name, addresses_of(name), kubelet_port=KUBELET_PORT)
    node["metadata"]["annotations"] = {Mark.KUBEADM.value: "unix:///run/containerd.sock"}
    node = await cluster.create(node)
    async with KubeletPort(ip_of(name), plane.signer_ca, plane.workspace.path) as port:
        await port.become("self-signed", name)
        explain = f"machine-approver explain {name}"
        await terminal.record("explain-self-signed", explain, cut=starting_at("Client "))
    await cluster.delete(node)


async def pause(terminal: Terminal) -> None:
    await terminal.record("pause", "machine-approver pause")
    await terminal.record("resume", "machine-approver resume")


async def outage(cluster: Cluster, terminal: Terminal) -> None:
    """Two nodes have been silent for a day. The host of worker-2 has asked, and gone down."""
    await configure(cluster, SHORT_SETTLE_CONFIG)
    for node in ("worker-1", "worker-2"):
        await cluster.create_all(objects.lost_host(node, ip_of(node), KUBELET_PORT))
        await cluster.create(objects.node_lease(node, ago=timedelta(days=1)))
    request = await cluster.create(objects.client_csr("worker-1", age=minutes(3)))
    await cluster.create(objects.client_csr("worker-2", age=minutes(6)))
    async with kubelet_without_certificate("worker-1"):
        await terminal.record("recover-plan", "machine-approver recover --dry-run", exit_code=3)
        async with in_background(come_up(cluster, "worker-1", request)):
            recover = "machine-approver recover worker-1 --yes"
            await terminal.record("recover", recover, cut=r"^NODE .*?^(?=Client cert)")


async def shutdown(cluster: Cluster, terminal: Terminal) -> None:
    """Six nodes with certificates of 30 days. worker-2 was added by hand, so it has no Machine."""
    await cluster.reset()
    await cluster.install(HISTORIES, definition=yaml.safe_load(HISTORY_CRD.read_text()))
    await cluster.create(manifest(CONFIG_MAPS, NAME, NAME))
    await configure(cluster, CONFIG)
    now, day = time.time(), timedelta(days=1).total_seconds()
    for number, days_left in enumerate((6.3, 11.8, 16.1, 19.5, 24.2, 28.7), start=1):
        node, issued = f"worker-{number}", now + (days_left - 30) * day
        age = timedelta(days=90)
        await cluster.create(
            objects.node(node, addresses_of(node), kubelet_port=KUBELET_PORT, age=age)
        )
        if node != "worker-2":
            await cluster.create(objects.machine(node, addresses_of(node), node_ref=node))
        entries = (
            Entry(
                kind=kind,
                csr=f"csr-{kind}",
                csr_uid=kind,
                not_before=format_time(issued),
                not_after=format_time(issued + 30 * day),
                approved_at=format_time(issued),
                approver=NAME,
            )
            for kind in ("client", "serving")
        )
        await cluster.create(with_entries(manifest(HISTORIES, node, NAME, nodeName=node), entries))
    expiry = "machine-approver expiry --until 14d"
    await terminal.record("expiry", expiry, exit_code=3, cut=starting_at("Recovery "))


async def preview(cluster: Cluster, terminal: Terminal) -> None:
    """On a cluster that has no Machines, and uses the serving policy."""
    await cluster.reset()
    await cluster.uninstall(MACHINES)
    await cluster.create(manifest(CONFIG_MAPS, NAME, NAME))
    await configure(cluster, "servingPolicy: {ipRanges: [127.3.0.0/24]}")
    nodes = [f"worker-{number}" for number in (1, 2, 3, 4)]
    await cluster.create_all(objects.node(each, addresses_of(each)) for each in nodes)
    hosts = [{"name": each, "addresses": [ip_of(each)]} for each in (*nodes, "worker-5")]
    hosts[2]["addresses"], hosts[3]["name"] = [ip_of("worker-30")], "worker-4.corp.example"
    (terminal.folder / "inventory.yaml").write_text(yaml.safe_dump({"hosts": hosts}))
    (terminal.folder / "config.yaml").write_text(CONFIG)
    command = "machine-approver preview --config config.yaml --inventory inventory.yaml"
    await terminal.record("preview", command, exit_code=3, cut=starting_at("Next "))
    await cluster.create(objects.serving_csr("worker-1", ["worker-1", ip_of("worker-1")]))
    async with kubelet_without_certificate("worker-1"):
        await terminal.follow("trial", cut=starting_at("REASON "))


async def retire(cluster: Cluster, terminal: Terminal) -> None:
    await cluster.install(sets_of(MACHINES))
    await cluster.create(machine_set("workers-a", 3))
    await MachineSetController(cluster).reconcile()
    await terminal.record("retire", "machine-approver retire workers-a-2 --yes")


async def without_a_cluster(terminal: Terminal) -> None:
    async def check(
        sample: str, file: str, content: str, exit_code: int = 0, cut: str = ""
    ) -> None:
        commands = f"echo '{content}' > {file}", f"machine-approver config check {file}"
        await terminal.record(sample, *commands, exit_code=exit_code, cut=cut)

    await terminal.record("help", "machine-approver --help", cut=starting_at("options:"))
    await check("config-check", "config.yaml", "nodeClientCert: {window: 4h}")
    await check("config-typo", "config.yaml", "nodeClientCert: {disable: true}", exit_code=1)
    await check("limit", "config.yaml", "nodeRecovery: {settle: 11m}", exit_code=1)
    await check("values-check", "values.yaml", "preset: kubernetes", cut=starting_at("  node"))
    (terminal.folder / "hosts.csv").write_text(HOSTS_CSV)
    await terminal.follow("import")
    await terminal.record(
        "import-csv", "cat hosts.csv", "machine-approver inventory import hosts.csv"
    )


async def install_with_helm(cluster: Cluster, terminal: Terminal) -> None:
    await cluster.ensure_namespace("team-a")
    for sample in ("install", "install-cluster-api", "install-fleet"):
        await terminal.follow(sample, cut=lines_with(r"I\d{4} ") + "|" + starting_at("REVISION"))


async def operate(cluster: Cluster, terminal: Terminal) -> None:
    await install_approver(cluster)
    joins = await stage_joins(cluster)  # A running approver would take old requests for new.
    async with approver_running(cluster, terminal):
        await self_signed(cluster, terminal)
        await logs_fail(cluster, terminal)
        async with kubelet_without_certificate("worker-7"):
            await nodes_do_not_join(cluster, terminal, joins)
            await all_is_well(terminal)
            await impostor(cluster, terminal)
        await pause(terminal)
    await terminal.record(
        "doctor", "machine-approver doctor", exit_code=3, cut=r"^FAIL +leader.*?\n\n"
    )
    await outage(cluster, terminal)
    await retire(cluster, terminal)
    await shutdown(cluster, terminal)
    await preview(cluster, terminal)
    await without_a_cluster(terminal)


async def capture() -> dict[str, str]:
    tools = [await programs.install(each) for each in (programs.KUBECTL, HELM)]
    # Otherwise `kubectl logs` makes the API server look up the node's name in DNS.
    flags = {"kubelet-preferred-address-types": "InternalIP"}
    samples: dict[str, str] = {}
    for story in (operate, install_with_helm):
        async with (
            ControlPlane.start(api_server_flags=flags) as plane,
            Cluster.on(plane) as cluster,
        ):
            await story(cluster, terminal := Terminal(plane, tools))
            samples |= terminal.samples
    return samples


def main() -> None:
    samples = asyncio.run(capture())
    pages = {page: page.read_text() for page in DOCS.rglob("*.md")}
    marked = {block[2] for text in pages.values() for block in BLOCK.finditer(text)}
    if unmatched := marked ^ samples.keys():
        sys.exit(f"These samples lack a block or a command: {', '.join(sorted(unmatched))}")
    for page, text in pages.items():
        filled = BLOCK.sub(lambda block: f"{block[1]}{samples[block[2]]}```", text)
        if filled != text:
            page.write_text(filled)


if __name__ == "__main__":
    main()
