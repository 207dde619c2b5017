"""A management cluster and two workload clusters, which one seed after another uses."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.management import Management
from approver.sandbox.resources import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CSRS,
    EVENTS,
    HISTORIES,
    KUBEADM_CONFIGS,
    LEASES,
    NODES,
    SECRETS,
    manifest,
)
from approver.sandbox.rights import NAMESPACE
from approver.sandbox.waiting import for_each
from tests.faults.history import API_SERVER_FLAGS
from tests.history.helpers import install_history

# The first shares its name with the second, and its namespace with the third.
TENANTS, HOSTILE = ("team-a/shop", "team-b/shop"), "team-a/hostile"

TOKENS_FILE_REQUESTS = manifest(
    CLUSTER_ROLE_BINDINGS,
    "kubeadm:kubelet-bootstrap",
    roleRef={
        "apiGroup": CLUSTER_ROLES.group,
        "kind": CLUSTER_ROLES.kind,
        "name": "system:node-bootstrapper",
    },
    subjects=[{"kind": "Group", "name": "system:bootstrappers"}],
)


@dataclass
class Planes:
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
            await install_history(clusters[""])
            yield cls(await Management.on(clusters[""]), {each: clusters[each] for each in TENANTS})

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
        await etcd.clear(LEASES, NAMESPACE)
        for workload in self.workloads.values():
            for resource in (CSRS, NODES, EVENTS):
                await workload.etcd.clear(resource)
