"""The clients that a command uses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from approver.kube.client import Client, connect
from approver.kube.credentials import Source


@dataclass(frozen=True, slots=True)
class Connection:
    workload: Client  # For the cluster that has the CSRs, the Nodes and the Lease.
    management: Client  # For the cluster that has the Machines, which may be the same.
    has_management_cluster: bool  # Whether the user named a separate one.


@asynccontextmanager
async def connect_to(workload: Source, management: Source | None) -> AsyncIterator[Connection]:
    async with (
        connect(workload) as first,
        # Sharing the credentials means that an exec plugin asks for one login, not two.
        connect(management) if management else first.separate() as second,
    ):
        yield Connection(first, second, has_management_cluster=management is not None)
