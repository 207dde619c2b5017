import asyncio

from approver.fleet.quota import Quota
from approver.kube.client import Client
from approver.kube.connector import GuardedConnector
from approver.kube.credentials import Credentials, Kubeconfig
from approver.sandbox.waiting import eventually


async def test_after_a_burst_one_connection_is_reused_and_the_others_close(cluster, monkeypatch):
    transports, original = [], GuardedConnector.connect

    async def record_port(*args, **kwargs):
        connection = await original(*args, **kwargs)
        transports.append(connection.transport)
        return connection

    monkeypatch.setattr(GuardedConnector, "connect", record_port)
    credentials = Credentials(Kubeconfig(str(cluster.plane.kubeconfig())))
    async with Client(credentials, budget=Quota()) as client:
        await asyncio.gather(*(client.get("/version") for _ in range(8)))
        for _ in range(8):
            await client.get("/version")
        assert len(set(transports[:8])) == 8
        [reused] = set(transports[8:])
        spares = set(transports) - {reused}
        await eventually(lambda: all(each.is_closing() for each in spares), "the spares to close")
        await client.get("/version")
        assert transports[-1] is reused
