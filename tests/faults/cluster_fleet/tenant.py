"""One honest workload cluster: its Cluster, its credential, and what its hosts can do."""

from contextlib import asynccontextmanager

from approver.sandbox import objects, pki
from approver.sandbox.objects import client_csr, host_addresses, token_user
from approver.sandbox.proxy import Fault, Proxy
from tests.faults.cluster_fleet.oracle import WORKLOAD_KINDS, TenantOracle, management_kinds
from tests.faults.fleet import Fleet
from tests.faults.history import History, recording


class Tenant(Fleet):
    def __init__(self, name, management, workload, proxy, oracle):
        super().__init__(workload, oracle)
        self.name, self.workload, self.proxy, self.oracle = name, workload, proxy, oracle
        self._management, self._valid = management, None
        proxy.inject(Fault(status=401, when=lambda call: call.client_certificate != self._valid))

    @classmethod
    @asynccontextmanager
    async def on(cls, name, management, workload, management_spells):
        history = History()
        oracle = TenantOracle(
            history, cluster_name=name.partition("/")[2], management_spells=management_spells
        )
        async with (
            recording(workload, history, WORKLOAD_KINDS),
            recording(management.cluster, history, management_kinds(name)),
            Proxy.start(workload.plane) as proxy,
        ):
            tenant = cls(name, management, workload, proxy, oracle)
            await tenant.rotate_kubeconfig()
            await management.add(name)
            yield tenant

    async def rotate_kubeconfig(self):
        """From then on, the proxy answers 401 to the old credential."""
        plane = self.workload.plane
        issued = plane.signer_ca.issue(pki.subject("kubernetes-admin", ["system:masters"]))
        kubeconfig = plane.kubeconfig(issued, url=self.proxy.url)
        await self._management.set_kubeconfig(self.name, kubeconfig.read_bytes())
        self._valid = issued.parsed

    async def add_machine(self, name, token_id, ip=None, **options):
        addresses = host_addresses(name, ip) if ip else ()
        return await self._management.add_machine(self.name, name, addresses, token_id, **options)

    async def ask_to_join(self, name, token_id):
        await self.file(client_csr(name, requester=token_user(token_id)))

    async def get_client_certificate(self, host, token_id):
        await self._obtain(host, lambda: client_csr(host.name, requester=token_user(token_id)))

    async def get_serving_certificate(self, host):
        await self._serve(host)

    async def register(self, name, ip):
        await self.workload.create(objects.node(name, host_addresses(name, ip)))
