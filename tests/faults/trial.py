"""One trial on a single cluster."""

import time
from contextlib import AsyncExitStack, asynccontextmanager

from approver.sandbox.proxy import Proxy
from tests.faults.faults import Faults
from tests.faults.history import KINDS, History, recording
from tests.faults.inventory import Inventory
from tests.faults.listed_fleet import ListedFleet
from tests.faults.oracle import Oracle
from tests.faults.replicas import Replicas
from tests.faults.rounds import Rounds

SHORT_LEASE = 7


@asynccontextmanager
async def witnessing(cluster):
    """An oracle that sees all that happens from now on, and the etcd where it does."""
    history = History()
    async with recording(cluster, history, KINDS) as archive:
        yield Oracle(history), archive


class Trial(Rounds):
    def __init__(self, seed, cluster, proxy, oracle, archive, lease_seconds):
        inventory = Inventory(cluster.plane.workspace, oracle.history)
        fleet, listed = ListedFleet(cluster, oracle, inventory), f"--inventory={inventory.path}"
        replicas = Replicas(
            cluster, proxy, oracle.history, lease_seconds, "servingPolicy: {}", listed
        )
        super().__init__(seed, [oracle], fleet, replicas)
        self.oracle = oracle
        self.faults = Faults(cluster, proxy, archive, replicas, fleet, inventory, oracle)

    @classmethod
    @asynccontextmanager
    async def on(cls, cluster, seed, lease_seconds=SHORT_LEASE):
        async with AsyncExitStack() as stack:
            oracle, archive = await stack.enter_async_context(witnessing(cluster))
            proxy = await stack.enter_async_context(Proxy.start(cluster.plane))
            trial = cls(seed, cluster, proxy, oracle, archive, lease_seconds)
            await stack.enter_async_context(trial.fleet.ports)
            stack.callback(trial.replicas.stop)
            await trial.fleet.prepare()
            oracle.started = time.monotonic()
            await trial.replicas.start()
            yield trial

    def _judge(self):
        for request in self.oracle.usurped(self.replicas.approvals_sent()):
            yield f"{request} was approved by a replica that did not lead"
        for replica in self.replicas.started:
            if "Traceback" in replica.output():
                yield f"replica {replica.pid} logged a traceback"
