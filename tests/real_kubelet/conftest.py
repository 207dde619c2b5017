import asyncio
import re
import shutil
import time

import pytest

from approver.sandbox import objects
from approver.sandbox.api import UNAVAILABLE
from approver.sandbox.programs import control_plane_programs
from approver.sandbox.resources import SERVICE_ACCOUNTS, manifest
from approver.sandbox.waiting import eventually
from approver.sandbox.workspace import Workspace
from tests.real_kubelet.host import SEARCH_PATH, Host

KUBELET_LINES = re.compile(r"certificate|bootstrap|the kubelet exited", re.IGNORECASE)


@pytest.fixture
async def host(cluster):
    if not shutil.which("containerd", path=SEARCH_PATH["PATH"]):
        pytest.fail("needs Debian's containerd and containernetworking-plugins")
    namespace, account = objects.BOOTSTRAPPER.name.split(":")[-2:]
    await cluster.ensure_namespace(namespace)
    await cluster.api.apply(manifest(SERVICE_ACCOUNTS, account, namespace))  # It outlasts a test.
    kubeconfig = await cluster.kubeconfig(objects.BOOTSTRAPPER)
    with Workspace() as workspace:
        host = Host(workspace, await control_plane_programs() / "kubelet", kubeconfig)
        yield host
        print("\nFrom the kubelet's log:")
        for line in list(filter(KUBELET_LINES.search, host.log().splitlines()))[-40:]:
            print(line[:240])


@pytest.fixture
def until(host):
    """Waits for something, and prints when it happened."""
    started = time.monotonic()

    async def wait(what, probe, timeout=120):
        async def gently():
            host.check_running()
            await asyncio.sleep(0.5)
            try:
                return await result if asyncio.iscoroutine(result := probe()) else result
            except UNAVAILABLE:
                return None

        found = await eventually(gently, what, timeout=timeout)
        print(f"{time.monotonic() - started:4.0f} s  {what}", flush=True)
        return found

    return wait
