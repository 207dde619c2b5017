"""What the rules assume of a kubelet. The simulated one and a real one both run these tests.

A subclass has the fixture `host`, whose kubelet is stopped. `host.timing` is that kubelet's, and
`host.lifetime` is that of the shortest certificate that it does not renew at once.
"""

import asyncio
import base64
import time
from datetime import datetime

from cryptography import x509

from approver.engine.handshake import shake_hands
from approver.rules.client.joining_host import ASKS_WITHIN, LISTENS_WITHIN
from approver.rules.questions import PortState, Probe
from approver.sandbox import objects, pki, rights
from approver.sandbox.kubelet_port import KUBELET_PORT
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.resources import CSRS, NODES, name_of, path_of
from approver.sandbox.waiting import eventually, in_background
from tests.support.api.waiting import consistently

CLIENT, SERVING = objects.CLIENT_SIGNER, objects.SERVING_SIGNER


async def until(host, what, probe, timeout=120):
    async def gently():
        await asyncio.sleep(host.poll_interval)
        return await probe()

    return await eventually(gently, what, timeout=timeout)


async def shake(host):
    return await shake_hands(Probe(host.ip, KUBELET_PORT, host.name), time.time)


async def port_becomes(host, state, timeout=120):
    async def probe():
        return (result := await shake(host)).state is state and result

    return await until(host, f"the port to be {state}", probe, timeout)


async def pending(cluster, signer=CLIENT):
    requests = await cluster.api.items(CSRS)
    return [x for x in requests if x["spec"]["signerName"] == signer and not objects.conditions(x)]


async def next_request(cluster, host, signer=CLIENT, *, after=(), timeout=120):
    async def probe():
        return [x for x in await pending(cluster, signer) if name_of(x) not in map(name_of, after)]

    [request] = await until(host, f"a request for {signer}", probe, timeout)
    return request


def parsed(request):
    return x509.load_pem_x509_csr(base64.b64decode(request["spec"]["request"]))


def count_keys(*requests):
    return len({parsed(each).public_key().public_numbers().x for each in requests})


async def join(cluster, host):
    await host.start()
    await cluster.approve(await next_request(cluster, host))
    await cluster.approve(await next_request(cluster, host, SERVING))
    await port_becomes(host, PortState.SERVING)


async def lease_is_renewed(cluster, host):
    times = set()

    async def probe():
        if lease := await cluster.api.find(path_of(objects.node_lease(host.name))):
            times.add(lease["spec"]["renewTime"])
        return len(times) > 1

    await until(host, "a renewal of the Node's Lease", probe)


async def keeps_its_certificate_and_files_nothing(cluster, host):
    async def probe():
        await asyncio.sleep(host.poll_interval)
        return not await pending(cluster) and (await shake(host)).state is PortState.SERVING

    await consistently(probe, duration=3 * host.timing.lease_every)


class KubeletBehaviour:
    async def test_it_asks_about_when_it_starts_to_listen(self, cluster, host):
        async def when(event):
            await event
            return time.monotonic()

        async def connects():
            return (await shake(host)).state is not PortState.DOWN

        await host.start()
        listened, asked = await asyncio.gather(
            when(eventually(connects, timeout=120)),
            when(eventually(lambda: pending(cluster), timeout=120)),
        )

        print(f"It listened {listened - asked:.1f} s after it asked.")
        assert -ASKS_WITHIN < listened - asked < LISTENS_WITHIN * host.slowdown

    async def test_until_it_has_both_certificates_its_port_is_waiting(self, cluster, host):
        await host.start()
        client = await next_request(cluster, host)
        await port_becomes(host, PortState.WAITING)
        assert name_of(client).startswith("csr-")
        assert client["spec"]["username"] == objects.BOOTSTRAPPER.name
        assert client["spec"]["usages"] == ["digital signature", "client auth"]
        assert parsed(client).subject == pki.node_subject(host.name)
        assert list(parsed(client).extensions) == []
        assert await cluster.api.find(NODES.path(host.name)) is None

        await cluster.approve(client)

        serving = await next_request(cluster, host, SERVING)
        status = (await cluster.api.find(NODES.path(host.name)))["status"]
        [sans] = parsed(serving).extensions
        assert serving["spec"]["username"] == f"system:node:{host.name}"
        assert serving["spec"]["usages"] == ["digital signature", "server auth"]
        assert {str(each.value) for each in sans.value} == {host.name, host.ip}
        assert {each["address"] for each in status["addresses"]} == {host.name, host.ip}
        assert status["daemonEndpoints"]["kubeletEndpoint"]["Port"] == KUBELET_PORT
        assert (await shake(host)).state is PortState.WAITING
        assert await pending(cluster) == []

        await cluster.approve(serving)

        assert (await port_becomes(host, PortState.SERVING)).node == host.name

    async def test_a_denial_a_deletion_and_a_restart_each_bring_a_new_key(self, cluster, host):
        await host.start()
        requests = [await next_request(cluster, host)]

        async def asks_no_more():
            await asyncio.sleep(host.poll_interval)
            return len(await pending(cluster)) == 1

        for end in (cluster.deny, cluster.delete, lambda _: host.start()):
            await consistently(asks_no_more, duration=host.timing.lease_every)
            await end(requests[-1])
            requests.append(await next_request(cluster, host, after=requests))

        assert count_keys(*requests) == 4
        assert len(await pending(cluster)) == 2  # It cannot withdraw the one before the restart.

    async def test_it_listens_while_it_cannot_ask(self, cluster, host):
        cluster.plane.stop_api_server()
        await host.start()
        await port_becomes(host, PortState.WAITING)

        await cluster.plane.start_api_server()

        await next_request(cluster, host)

    async def test_without_server_tls_bootstrap_it_signs_its_own_certificate(self, host):
        await host.start_self_signed()

        assert (await port_becomes(host, PortState.SELF_SIGNED)).node == host.name

    async def test_cut_off_or_without_its_node_it_keeps_its_identity(self, cluster, host):
        await join(cluster, host)
        await lease_is_renewed(cluster, host)

        async def still_serves():
            await asyncio.sleep(host.poll_interval)
            return (await shake(host)).state is PortState.SERVING

        cluster.plane.stop_api_server()
        await consistently(still_serves, duration=3 * host.timing.lease_every)
        await cluster.plane.start_api_server()
        await lease_is_renewed(cluster, host)
        await cluster.api.request("DELETE", NODES.path(host.name))

        await keeps_its_certificate_and_files_nothing(cluster, host)
        assert await cluster.api.find(NODES.path(host.name)) is None

    async def test_it_joins_by_its_machine_and_is_recovered_once_its_certificates_expire(
        self, cluster, host, start_approver, config_flag
    ):
        plane, machines = cluster.plane, MachineController(cluster)
        plane.start_signer(lifetime=host.lifetime)
        await cluster.rights.grant(rights.READ_NODE_LEASES)
        config = config_flag("nodeRecovery: {mode: guarded, settle: 2s, minSilence: 1s}")
        approver = await start_approver(config)
        await machines.provision(host.name)
        await machines.report_addresses({host.name: host.ip})
        async with in_background(machines.run()):
            await host.start()
            await port_becomes(host, PortState.SERVING)
        approver.kill()
        assert [each["rule"] for each in approver.records(event="approved")] == ["join", "machine"]
        plane.stop_signer()
        plane.stop_api_server()
        await host.set_bootstrap_credential_aside()

        await port_becomes(host, PortState.WAITING, host.lifetime.total_seconds() + 120)
        await plane.start_api_server()
        plane.start_signer(node_lifecycle=True, node_grace=5 * host.timing.lease_every)
        request = await next_request(cluster, host, timeout=host.timing.exit_delay + 180)

        assert request["spec"]["username"] == objects.BOOTSTRAPPER.name
        assert await cluster.api.find(NODES.path(host.name))
        await port_becomes(host, PortState.WAITING)
        approver = await start_approver(config)
        await port_becomes(host, PortState.SERVING)
        recovery, serving = approver.records(event="approved")
        assert (recovery["rule"], serving["rule"]) == ("recovery", "machine")


class KubeletPatience:
    """It is apart, because a real kubelet takes a quarter of an hour."""

    async def test_it_files_one_request_at_a_time_and_then_gives_up_its_key(self, cluster, host):
        [patience] = host.timing.patience
        await host.start()
        first = await next_request(cluster, host)

        second = await next_request(cluster, host, after=[first], timeout=patience + 60)

        began, ended = (
            datetime.fromisoformat(each["metadata"]["creationTimestamp"])
            for each in (first, second)
        )
        assert (ended - began).total_seconds() >= patience
        assert count_keys(first, second) == 2
