"""The fleet, with hosts that the inventory lists and the impostors that those attract.

Ports stay open and impostors' requests stay pending until the round is swept.
"""

import asyncio
import itertools
from contextlib import AsyncExitStack
from dataclasses import replace

from approver.sandbox import objects, pki
from approver.sandbox.kubelet_port import KUBELET_PORT, saying_nothing, serving_tls, unused_ips
from approver.sandbox.objects import client_csr, serving_csr
from approver.sandbox.waiting import eventually
from tests.controller.helpers import lost_node, report_in
from tests.faults.fleet import Fleet, insist


class ListedFleet(Fleet):
    def __init__(self, cluster, oracle, inventory, **options):
        super().__init__(cluster, oracle, **options)
        self.ports = AsyncExitStack()
        self._inventory = inventory
        self._ips = itertools.chain.from_iterable(unused_ips() for _ in itertools.count())
        self._squatted = []
        self.listed_stories = {
            self.listed_joins: 3,
            self.listed_recovers: 1,
            self.loses_its_node: 0.5,
            self.has_two_keys: 0.5,
            self.is_unlisted: 0.5,
            self.covets_addresses: 0.5,
            self.cannot_show_itself: 0.5,
        }
        self.stories |= self.listed_stories

    async def prepare(self):
        """One squatter is older than the replicas, so that no lagging watch excuses missing it."""
        await super().prepare()
        self._squatted.append(await self._squat("squatter"))
        await eventually(lambda: self._history.current("node", "squatter"))

    async def sweep(self):
        await super().sweep()
        await self.ports.aclose()
        self._inventory.clear()
        self._squatted.clear()

    async def listed_joins(self, host):
        """In half of the cases it asks before it is listed."""
        host = replace(host, ip=await self._new_kubelet())
        listing = self._inventory.edit({host.name: [host.ip]})
        if host.random.random() < 0.5:
            await listing
            await self._obtain(host, lambda: client_csr(host.name))
        else:
            await asyncio.gather(listing, self._obtain(host, lambda: client_csr(host.name)))
        await self._register(host.name)  # With no address, so that the policy cannot serve it.
        await self.file(client_csr(host.name))
        await self._serve(host)

    async def listed_recovers(self, host):
        host = replace(host, ip=next(self._ips))
        await self.ports.enter_async_context(saying_nothing(host.ip, KUBELET_PORT))
        self._oracle.hosts_up.add(host.ip)
        await self._cluster.create(lost_node(host.name, host.ip, KUBELET_PORT))
        await self._inventory.edit({host.name: [host.ip]})
        await self._obtain(host, lambda: client_csr(host.name))
        await insist(report_in, self._cluster, host.name)
        await self._serve(host)

    async def loses_its_node(self, host):
        """Thieves ask for two running kubelets whose Nodes were deleted.

        A new kubelet answers at the second one's other address, so only the certificate refutes.
        """
        plain, masked = host.name, f"{host.name}-masked"
        hosts = {
            plain: [await self._running_kubelet(plain)],
            masked: [await self._new_kubelet(), await self._running_kubelet(masked)],
        }
        for name, ips in hosts.items():
            await self._register(name, ips[-1])
        await self._inventory.edit(hosts)
        for name in hosts:
            await self.remove(objects.node(name))
            await self.file(client_csr(name))

    async def has_two_keys(self, host):
        for _ in range(2):
            await self.file(client_csr(host.name))
        await self._inventory.edit({host.name: [await self._new_kubelet()]})

    async def is_unlisted(self, host):
        """Three hosts ask for what the inventory no longer gives them, and one was never in it."""
        spare, member, mover = (f"{host.name}-{each}" for each in ("spare", "member", "mover"))
        members_ip, moved_ip = next(self._ips), next(self._ips)
        await self.file(client_csr(host.name))
        await self._register(member)
        await self._register(mover, moved_ip)
        await self._inventory.edit(
            {spare: [await self._new_kubelet()], member: [members_ip], mover: [moved_ip]}
        )
        await self._inventory.enforce(
            {spare: None, member: None, mover: [next(self._ips)], f"{host.name}-heir": [moved_ip]}
        )
        await self.file(client_csr(spare))
        await self.file(serving_csr(member, [members_ip]))
        await self.file(serving_csr(mover, [mover, moved_ip]))

    async def covets_addresses(self, host):
        """A listed node and one under the policy each ask for addresses that their Nodes report."""
        name, unlisted = host.name, f"{host.name}-unlisted"
        own, reported, *spares = itertools.islice(self._ips, 4)
        await self._register(name, own, reported, spares[0])
        await self._register(unlisted, spares[1])
        await self._inventory.enforce({name: [own], f"{name}-spare": spares})
        await self.file(serving_csr(name, [name, own, reported]))
        await self.file(serving_csr(name, [name, own, spares[0]]))
        await self.file(serving_csr(unlisted, [unlisted, spares[1]]))

    async def cannot_show_itself(self, host):
        """A new host and a lost one are down. At a third one's address, another Node answers."""
        down, lost, squatted = host.name, f"{host.name}-lost", f"{host.name}-squatted"
        ip = self._squatted.pop() if self._squatted else await self._squat(f"{host.name}-squatter")
        hosts = {down: [next(self._ips)], lost: [next(self._ips)], squatted: [ip]}
        await self._cluster.create(lost_node(lost, *hosts[lost], KUBELET_PORT))
        await self._inventory.enforce(hosts)
        for name in hosts:
            await self.file(client_csr(name))

    async def _squat(self, name):
        """Returns an address that this Node has, and at which a new kubelet answers."""
        await self._register(name, ip := await self._new_kubelet())
        return ip

    async def _register(self, name, *ips):
        addresses = [*objects.host_addresses(name), *(("InternalIP", ip) for ip in ips)]
        await insist(self._cluster.create, objects.node(name, addresses), done_if=409)

    async def _new_kubelet(self):
        """Returns the address at which it listens."""
        return await self._listen(None, self._oracle.new_kubelets)

    async def _running_kubelet(self, name):
        credential = self._cluster.plane.signer_ca.issue(pki.node_subject(name), [name])
        return await self._listen(credential, self._oracle.running_kubelets)

    async def _listen(self, credential, known_as):
        ip, scratch = next(self._ips), self._cluster.plane.workspace.path
        listener = serving_tls(ip, lambda: credential, scratch, KUBELET_PORT)
        await self.ports.enter_async_context(listener)
        self._oracle.hosts_up.add(ip)
        known_as.add(ip)
        return ip
