"""Fills a command's caches with one list each. What cannot be listed stays stale."""

import asyncio
import math
import time
from typing import Any

from approver.engine.connected_cluster import ConnectedCluster
from approver.engine.state import ClusterState
from approver.hosts.machines import MachineSource
from approver.kube.errors import KubeError
from approver.kube.informer import Informer


def informers_of(cluster: ConnectedCluster, machines: MachineSource) -> list[Informer[Any]]:
    return [*cluster.informers.values(), *machines.informers.values()]


def require_requests_and_nodes(state: ClusterState) -> None:
    """Raises KubeError unless both were listed. No command can do without them."""
    for store in (state.requests, state.nodes):
        if why := store.stale_reason(time.monotonic()):
            raise KubeError(why)


async def load_each(
    informers: list[Informer[Any]], fresh_for: float = math.inf, quickly: bool = False
) -> None:
    """`quickly` reads the API server's own cache, which may lag. Use it for an overview only."""

    async def load_or_mark_stale(informer: Informer[Any]) -> None:
        try:
            await (informer.list_cached() if quickly else informer.load(fresh_for))
        except KubeError as error:
            informer.store.mark_stale(str(error))

    tasks = [asyncio.create_task(load_or_mark_stale(each)) for each in informers]
    try:
        await asyncio.gather(*tasks)
    finally:  # If one is past a quota, the others must not go on reading.
        for task in tasks:
            task.cancel()
