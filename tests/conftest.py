"""Fixtures for tests against a real control plane. A test that uses none of them starts nothing."""

import asyncio
import gc
import os
import sys
from contextlib import AsyncExitStack
from subprocess import DEVNULL, PIPE, CompletedProcess

import pytest
import pytest_asyncio
from hypothesis import HealthCheck, settings

from approver import main
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.kubelet_port import KUBELET_PORT, unused_ips, waiting_kubelet
from approver.sandbox.objects import loopback_ip
from approver.sandbox.slot import OUR_COMMAND, OUR_FLAGS, Approver
from tests.support.api.cluster import Cluster
from tests.support.kubelets.port_states import KubeletPort
from tests.support.kubelets.waiting_kubelets import waiting_kubelets
from tests.support.proxy import Proxy

APPROVERS = pytest.StashKey[list[Approver]]()
LOG_LINES_ON_FAILURE = 200
USUAL_HOSTS = 1024
# Importing aiohttp loads the system's CAs, which takes a third of a process's start.
NO_SYSTEM_CAS = {"SSL_CERT_FILE": os.devnull}

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all the modules and tests.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown":
        for approver in item.stash.get(APPROVERS, []):
            lines = approver.output().splitlines()[-LOG_LINES_ON_FAILURE:]
            report.sections.append((f"Log of approver {approver.pid}", "\n".join(lines)))
    return report


@pytest.fixture(scope="session")
def usual_hosts():
    """A kubelet waits on port 10250 of each `loopback_ip` below USUAL_HOSTS.

    Test processes share these addresses. For a host in any other state, take `unused_ips`.
    """
    with waiting_kubelets(map(loopback_ip, range(USUAL_HOSTS))):
        yield


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def control_plane(usual_hosts):
    """Shared by all the tests of one process. Ask for `cluster` to have it clean."""
    async with ControlPlane.start() as plane:
        yield plane


@pytest.fixture
async def cluster(control_plane):
    """An empty cluster with OpenShift's Machine API, a signer, and the standard rights."""
    await control_plane.restore()
    async with Cluster.on(control_plane) as cluster:
        yield cluster


@pytest.fixture
async def private_cluster(usual_hosts):
    """Starts another control plane, for this test alone. Takes `ControlPlane.start`'s options."""
    async with AsyncExitStack() as stack:

        async def start(**options):
            plane = await stack.enter_async_context(ControlPlane.start(**options))
            return await stack.enter_async_context(Cluster.on(plane))

        yield start


@pytest.fixture
async def proxy(cluster):
    async with Proxy.start(cluster.plane) as proxy:
        yield proxy


@pytest.fixture
async def open_port():
    """Has a kubelet wait on a free port of the given loopback address, and returns the port."""
    async with AsyncExitStack() as stack:
        yield lambda ip: stack.enter_async_context(waiting_kubelet(ip))


@pytest.fixture
async def kubelet_port(control_plane):
    """Returns a `KubeletPort` in the given state, by default on port 10250 of an unused address."""
    ips = unused_ips()
    async with AsyncExitStack() as stack:

        async def start(state, node="w1", *, ip=None, port=KUBELET_PORT, ca=None, **options):
            ca, scratch = ca or control_plane.signer_ca, control_plane.workspace.path
            host = await stack.enter_async_context(KubeletPort(ip or next(ips), ca, scratch, port))
            await host.become(state, node, **options)
            return host

        yield start


@pytest.fixture
def config_flag(tmp_path):
    """Writes a config file, and returns the flag that names it."""

    def write(content):
        (tmp_path / "config.yaml").write_text(content)
        return f"--config={tmp_path}/config.yaml"

    return write


@pytest.fixture
def start_approver(request, cluster):
    """Starts an approver with the incumbent's rights, and waits until it is `ready`.

    `flags` come last, so they override the usual ones; with `bare` they are the only ones.
    `via` is a proxy to go through.
    """
    started = request.node.stash.setdefault(APPROVERS, [])

    async def start(
        *flags, kubeconfig=None, via=None, env=None, command=OUR_COMMAND, bare=False, ready=True
    ):
        if not bare:
            kubeconfig = kubeconfig or await cluster.kubeconfig(url=via and via.url)
            flags = (*OUR_FLAGS, *flags)
        approver = Approver(cluster.plane.workspace, kubeconfig, flags, command=command, env=env)
        started.append(approver)
        if ready:
            await approver.ready()
        return approver

    yield start
    for approver in started:
        approver.kill()


@pytest.fixture
def command(cluster):
    """Runs machine-approver to its end, by default as the administrator and in a pipe."""

    async def run(*words, kubeconfig=None, stdin=DEVNULL):
        env = cluster.plane.workspace.environment() | NO_SYSTEM_CAS
        env["KUBECONFIG"] = str(kubeconfig or cluster.plane.kubeconfig())
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "approver", *words, env=env, stdin=stdin, stdout=PIPE, stderr=PIPE
        )
        try:
            output = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        return CompletedProcess(words, process.returncode, *(each.decode() for each in output))

    return run


@pytest.fixture
def in_process(cluster, monkeypatch, capsys):
    """Like `command`, but in a thread of this process, which is quicker."""
    monkeypatch.setattr("approver.reporting.logs._configure", lambda *_: None)

    async def run(*words, kubeconfig=None):
        kubeconfig = kubeconfig or cluster.plane.kubeconfig()
        monkeypatch.setattr(sys, "argv", ["machine-approver", *words, f"--kubeconfig={kubeconfig}"])
        return CompletedProcess(words, await asyncio.to_thread(main.main), *capsys.readouterr())

    return run


@pytest.fixture
async def deploy(cluster):
    """Makes objects of kinds that outlast a reset of the cluster, and removes them again."""
    made = []

    async def make(objs):
        for each in objs:
            if each["kind"] != "Namespace":
                made.append(await cluster.create(each))

    yield make
    for each in made:
        await cluster.delete(each)
