"""A management cluster and two workload clusters, which one seed after another uses."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.management import Management
from approver.sandbox.resources import (
    CSRS,
    EVENTS,
    HISTORIES,
    KUBEADM_CONFIGS,
    LEASES,
    NODES,
    SECRETS,
)
from approver.sandbox.waiting import for_each
from tests.support.api.cluster import Cluster
from tests.system.faults.bans import remove_bans
from tests.system.faults.history import API_SERVER_FLAGS
from tests.system.faults.release import TOKENS_FILE_REQUESTS, Release

# The first shares its name with the second, and its namespace with the third.
TENANTS, HOSTILE = ("team-a/shop", "team-b/shop"), "team-a/hostile"


@dataclass
class Planes:
    release: Release
    management: Management
    workloads: dict[str, Cluster]

    @classmethod
    @asynccontextmanager
    async def start(cls):
        async with AsyncExitStack() as stack:
            clusters = {}

            async def start(name):
                starting = ControlPlane.start(signer=bool(name), api_server_flags=API_SERVER_FLAGS)
                plane = await stack.enter_async_context(starting)
                clusters[name] = await stack.enter_async_context(Cluster.on(plane))
                if name:
                    await clusters[name].create(TOKENS_FILE_REQUESTS)

            await for_each(("", *TENANTS), start)
            release = await Release.of("fleet")
            management = await release.install(clusters[""])
            yield cls(release, management, {each: clusters[each] for each in TENANTS})

    async def clear(self):
        """Unlike `Cluster.reset`, it keeps the CRDs, which take seconds to install."""
        management, etcd = self.management, self.management.cluster.etcd
        for resource in (
            management.clusters,
            management.machines,
            HISTORIES,
            KUBEADM_CONFIGS,
            SECRETS,
            EVENTS,
        ):
            await etcd.clear(resource)
        await etcd.clear(LEASES, self.release.namespace)
        for workload in self.workloads.values():
            for resource in (CSRS, NODES, EVENTS):
                await workload.etcd.clear(resource)
            await remove_bans(workload)  # The next seed's hosts have the same names.
