"""A real kubelet behaves as the rules assume, and as the simulated one does."""

import asyncio
from dataclasses import replace

import pytest

from approver.rules.questions import PortState
from approver.sandbox import rights
from approver.sandbox.objects import BOOTSTRAPPER
from approver.sandbox.resources import name_of
from tests.support.api.waiting import consistently
from tests.support.kubelet_behaviour import (
    KubeletBehaviour,
    KubeletPatience,
    next_request,
    pending,
    shake,
)


@pytest.mark.xdist_group("kubelet")
class TestRealKubelet(KubeletBehaviour):
    async def test_without_rotation_it_does_not_listen_and_keeps_its_key(self, cluster, host):
        """The sandbox simulates only this kubelet's request."""

        async def is_down():
            return (await shake(host)).state is PortState.DOWN

        await host.start(rotateCertificates=False)
        request = await next_request(cluster, host)

        assert name_of(request).startswith("node-csr-")
        await consistently(is_down, duration=10)
        await cluster.delete(request)
        await host.start(rotateCertificates=False)
        assert name_of(await next_request(cluster, host)) == name_of(request)

    async def test_it_misses_a_deletion_that_comes_before_its_watch(self, cluster, host):
        """The threat model leaves this open. The simulated kubelet watches before it asks."""

        async def asks_no_more():
            await asyncio.sleep(host.poll_interval)
            return not await pending(cluster)

        create_only = replace(rights.FILE_CSRS, verbs=("create",))
        await cluster.rights.revoke(rights.FILE_CSRS, of=BOOTSTRAPPER)
        await cluster.rights.grant(create_only, to=BOOTSTRAPPER)
        await host.start()
        await cluster.delete(await next_request(cluster, host))

        await cluster.rights.grant(rights.FILE_CSRS, to=BOOTSTRAPPER)

        await consistently(asks_no_more, duration=max(host.timing.retry_gaps))
        await host.start()
        await next_request(cluster, host)


@pytest.mark.xdist_group("patience")
class TestRealPatience(KubeletPatience):
    pass
