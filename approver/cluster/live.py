"""A cluster that we are connected to: its clients, its stores, and the informers that fill them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from approver.cluster.observer import Observer
from approver.cluster.state import CSRS, NODES, ClusterState, MachineScope
from approver.kube.client import Client
from approver.kube.credentials import Credentials, Source
from approver.kube.errors import KubeError
from approver.kube.informer import Informer
from approver.model.facts import Now
from approver.runtime.limiter import TokenBucket


@dataclass(frozen=True, slots=True)
class Target:
    workload: Source  # Has the CSRs, the Nodes and the Lease.
    management: Source  # Has the Machines.
    machines: MachineScope


class LiveCluster:
    def __init__(
        self, workload: Client, management: Client, scope: MachineScope, keep_abandoned: bool
    ) -> None:
        self.workload, self.management = workload, management
        self.state = ClusterState(scope, self.now, keep_abandoned)
        self.informers = {
            resource: Informer(
                management if resource in self.state.machines else workload, resource, mirror
            )
            for resource, mirror in self.state.mirrors().items()
        }
        self.observer = Observer(workload, management, self.informers[CSRS].catch_up)

    def now(self) -> Now:
        return Now(self.workload.clock.now(), time.monotonic())

    async def load(self, fresh_for: float = math.inf) -> None:
        """Lists everything once, for a command. What cannot be listed stays unknown.

        Raises KubeError if that is so of the CSRs or the Nodes, without which there is no telling.
        """
        await self._fill(lambda informer: informer.load(fresh_for))

    async def glance(self) -> None:
        """As `load`, from the API server's cache. For an overview, never for an approval."""
        await self._fill(Informer.glance)

    async def _fill(self, fill: Callable[[Informer[Any]], Awaitable[None]]) -> None:
        async def load_or_doubt(informer: Informer[Any]) -> None:
            try:
                await fill(informer)
            except KubeError as error:
                informer.store.distrust(str(error))

        await asyncio.gather(*map(load_or_doubt, self.informers.values()))
        for resource in (CSRS, NODES):
            if doubt := self.informers[resource].store.doubt(time.monotonic()):
                raise KubeError(doubt)


@asynccontextmanager
async def connect(
    target: Target, *, keep_abandoned: bool = False, limit: tuple[float, int] | None = None
) -> AsyncIterator[LiveCluster]:
    """Reads the credentials, but sends nothing yet. `limit` is each client's rate and burst."""

    async def client(source: Source) -> Client:
        credentials = Credentials(source)
        await credentials.current()
        return Client(credentials, TokenBucket(*limit) if limit else None)

    async with await client(target.workload) as workload, await client(target.management) as other:
        yield LiveCluster(workload, other, target.machines, keep_abandoned)
