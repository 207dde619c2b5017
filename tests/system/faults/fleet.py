"""Hosts that join, get lost and leave, and the impostors that follow them around.

A story only acts and waits. Whether an approval was right is for the oracle to say.
"""

import asyncio
import itertools
from collections import Counter
from datetime import timedelta
from types import MethodType

from approver.sandbox import objects, pki, rights
from approver.sandbox.objects import client_csr, host_addresses, serving_csr
from approver.sandbox.resources import (
    CSRS,
    HISTORIES,
    KUBEADM_CONFIGS,
    NODES,
    name_of,
)
from approver.sandbox.waiting import eventually
from tests.system.faults.attempts import during_faults
from tests.system.faults.bans import remove_bans
from tests.system.faults.site import Host, Site
from tests.system.faults.stories import proof

POD = objects.service_account("default", "default")
NEIGHBOURS_IP = "127.2.0.1"
SHADOWED = "-shadowed"


class Fleet(Site):
    def __init__(self, cluster, oracle, release, endpoints, **options):
        super().__init__(cluster, oracle, release, endpoints, **options)
        self.told, self._serial = Counter(), itertools.count()
        self.stories = {self.stays_down: 1, self.never_boots: 1}  # With how often each is told.
        if not release.requires_proof:
            self.stories |= {self.joins: 9, self.recovers: 3}
        if release.has_policy:
            self.stories[self.has_no_machine] = 2
        others = during_faults(release)
        if release.has_tokens:
            others |= {proof.joins_by_token: 3, proof.recovers_by_token: 3}
        self.stories |= {MethodType(each, self): often for each, often in others.items()}

    async def prepare(self):
        await self.cluster.rights.grant(rights.FILE_CSRS, to=POD)

    async def tell(self, story, seed, thief_is_a_node=None):
        result = await story(Host.of(story, next(self._serial), seed, thief_is_a_node))
        self.told[story.__name__] += 1
        return result

    async def sweep(self):
        """Removes what the stories have left behind."""
        for resource in (CSRS, NODES, self.release.machines, KUBEADM_CONFIGS, HISTORIES):
            await self.cluster.etcd.clear(resource)
        await remove_bans(self.cluster)
        await self.ports.close()

    async def joins(self, host):
        name, addresses = host.name, host_addresses(host.name, host.ip)
        machine = await self.new_machine(name)

        async def get_addresses():
            await host.dawdle(2)
            await self.write_machine(self.cluster.set_addresses, machine, addresses)

        await self.ports.waiting(host.ip)
        await asyncio.gather(get_addresses(), self.join(name))
        await self.register(name, host.ip)
        await self.pose(host, self.client_request(name))
        await host.dawdle(3)
        await self.write_machine(self.cluster.set_node_ref, machine, name)
        await self.serve(name, host.ip)
        await self._overreach(host)
        if host.random.random() < 0.5:
            await self._leave(host, machine)

    async def recovers(self, host):
        """A lost node's kubelet and a thief both ask, until an administrator steps in."""
        await self.lose(host.name, await self.ports.waiting(host.ip))
        own = None
        if host.random.random() < 0.5:
            own = await self.file(self.client_request(host.name))
        thiefs = await self.steal_identity(host, host.name)
        if not own:
            await host.dawdle(0.5)
            own = await self.contest(host.name, thiefs)
        await asyncio.sleep(self.linger + 2)
        await self.remove(thiefs)
        await eventually(lambda: not self.history.current("request", name_of(thiefs)))
        if objects.conditions(self.history.versions("request", name_of(thiefs))[-1].obj):
            await self.remove(own)  # The name is lost. The oracle says whether that was left open.
            return
        await self.come_back(host.name, host.ip, own)

    async def has_no_machine(self, host):
        """Its Node reports a neighbour's name and address too, and it asks for each."""
        name, neighbour = f"{host.name}.next-door", host.name  # Its first label needs no DNS.
        await self.register(neighbour, neighbours_ip := await self.ports.waiting())
        await self.ports.waiting(host.ip)
        await self.register(name, host.ip, also=host_addresses(neighbour, neighbours_ip))
        for san in (neighbour, neighbours_ip):
            await self.pose(host, serving_csr(name, [name, san]))
        await asyncio.sleep(self.linger)
        await self.serve(name, host.ip)

    async def stays_down(self, host):
        await self.lose(host.name, host.ip)
        await self.steal_identity(host, host.name)

    async def never_boots(self, host):
        """Machines whose kubelets never ask tempt those who have no business with them."""
        name, stale = host.name, f"{host.name}-stale"
        administrator = pki.subject(f"system:node:{name}", ["system:nodes", "system:masters"])
        await self.new_machine(name, await self.ports.waiting(host.ip))
        await self.new_machine(stale, await self.ports.waiting(), age=timedelta(days=3))
        await self.pose(host, client_csr(name, requester=POD))
        await self.pose(host, self.client_request(name, subject=administrator))
        await self.pose(host, self.client_request(stale))
        await self.pose(host, self.client_request(f"{name}-stranger"))

    async def is_shadowed(self, host):
        """Its Machine never gets a nodeRef, so only the Node refutes the thief."""
        name = host.name + SHADOWED
        await self.new_machine(name, await self.ports.waiting(host.ip))
        await self.register(name)
        await self.pose(host, self.join_request(name))

    async def asks_once(self, host):
        """An honest host that only files its first request. Returns its name."""
        await self.new_machine(host.name, await self.ports.waiting(host.ip))
        await self.file(self.join_request(host.name))
        return host.name

    async def _overreach(self, host):
        """Asks for what is not its own, then for what is, under the same name."""
        own, neighbour = [host.name, host.ip], objects.node_user("neighbour")
        greedy = await self.pose(host, serving_csr(host.name, [*own, NEIGHBOURS_IP]))
        await self.pose(host, serving_csr(host.name, own, requester=neighbour))
        await asyncio.sleep(self.linger)
        await self.remove(greedy)
        await eventually(lambda: not self.history.current("request", name_of(greedy)))
        modest = await self.file(serving_csr(host.name, own, name=name_of(greedy)))
        await self.obtain(host.name, lambda: serving_csr(host.name, own), filed=modest)

    async def _leave(self, host, machine):
        """Its credential outlives it, and asks once more."""
        await self.remove(objects.node(host.name))
        await self.write_machine(self.cluster.delete, machine, done_if=404)
        await host.dawdle(2)
        await self.file(serving_csr(host.name, [host.name, host.ip]))
