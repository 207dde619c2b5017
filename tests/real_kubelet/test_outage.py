"""A real kubelet, in real time. `make test-kubelet` runs this inside isolated.sh."""

import asyncio
import shutil
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from approver.sandbox import objects, rights
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.resources import CSRS, NODES, path_of
from approver.sandbox.waiting import in_background
from tests.real_kubelet.host import BOOT, IP, NAME, PORT, is_host_root

# A kubelet renews after 70 % of a lifetime that is backdated by 5 minutes: here, after 50 s at the
# soonest. A renewal left Pending by the outage would keep it waiting for 15 minutes more.
LIFETIME = timedelta(seconds=200)
SETTLE = 60
CONFIG = f"nodeRecovery: {{mode: guarded, settle: {SETTLE}s, minSilence: 5m}}"


def is_valid(certificate):
    return certificate is not None and certificate.not_valid_after_utc > datetime.now(UTC)


async def handshake(cluster):
    tls = cluster.plane.signer_ca.client_context()
    _, writer = await asyncio.open_connection(IP, PORT, ssl=tls)
    writer.transport.abort()


@pytest.mark.skipif(not is_host_root(), reason="only the host's root can be refused")
@pytest.mark.parametrize("disguise", [[], ["unshare", "--map-user=1000"]], ids=["plain", "mapped"])
def test_the_hosts_root_is_refused(tmp_path, disguise):
    script = shutil.copy(BOOT, tmp_path)  # With no kubelet beside it.

    result = subprocess.run([*disguise, "sh", script], capture_output=True, text=True, timeout=20)

    assert result.returncode == 1
    assert "refusing to run a kubelet as the host's root" in result.stderr


@pytest.mark.timeout(1800)
async def test_a_kubelet_joins_loses_its_certificate_and_is_recovered(
    cluster, host, until, start_approver, config_flag
):
    plane = cluster.plane

    async def node_is(status):
        node = await cluster.api.find(NODES.path(NAME))
        return node and objects.conditions(node)["Ready"]["status"] == status

    async def unanswered():
        requests = await cluster.api.items(CSRS)
        return [each for each in requests if not objects.conditions(each)]

    plane.start_signer(lifetime=LIFETIME)
    await cluster.rights.grant(rights.READ_NODE_LEASES)
    approver = await start_approver(config_flag(CONFIG))
    machines = MachineController(cluster)
    await machines.provision(NAME)
    await machines.report_addresses({NAME: IP})
    async with in_background(machines.run()):
        host.boot()
        await until("a client certificate", lambda: host.certificate("client"))
        await until("a serving certificate", lambda: host.certificate("server"))
        await until("the Node Ready", lambda: node_is("True"))
        await until("its Lease", lambda: cluster.api.find(path_of(objects.node_lease(NAME))))
    await handshake(cluster)
    assert await unanswered() == []

    plane.stop_signer()
    plane.stop_api_server()
    # As most have, it now starts with a valid certificate, and so sets the bootstrapper's aside.
    host.boot()
    await until(
        "both certificates expired, with the API server away",
        lambda: not any(is_valid(host.certificate(kind)) for kind in ("client", "server")),
        timeout=LIFETIME.total_seconds() + 60,
    )
    with pytest.raises(ssl.SSLError, match="internal error"):
        await handshake(cluster)

    await plane.start_api_server()
    plane.start_signer(node_lifecycle=True)
    await until("the Node Unknown", lambda: node_is("Unknown"), timeout=180)
    [request] = await until("a new request", unanswered, timeout=600)
    asked = time.monotonic()
    assert request["spec"]["username"] == objects.BOOTSTRAPPER.name
    assert "the kubelet exited" in host.log()

    await until("a new client certificate", lambda: is_valid(host.certificate("client")), 300)
    assert time.monotonic() - asked > SETTLE - 5
    await until("the Node Ready again", lambda: node_is("True"))
    await until("a new serving certificate", lambda: is_valid(host.certificate("server")))
    await handshake(cluster)
    message = objects.conditions(await cluster.get(request))["Approved"]["message"]
    print(message)
    assert "last renewed its Lease at" in message
    rules = [each["rule"] for each in approver.records(event="approved")]
    assert rules == ["join", "machine", "recovery", "machine"]
    assert await unanswered() == []
