"""Hosts of two Clusters that reuse each other's names and addresses, and their impostors.

A story only acts and waits. Whether an approval was right is for the oracles to say.
"""

import asyncio
import itertools
import string
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from random import Random

from approver.sandbox import objects
from approver.sandbox.kubelet_port import KUBELET_PORT, saying_nothing, unused_ips
from approver.sandbox.objects import client_csr, host_addresses, serving_csr
from tests.controller.helpers import lost_node, report_in
from tests.faults.cluster_fleet.planes import HOSTILE
from tests.faults.fleet import Host


class Hosts:
    def __init__(self, management, tenants):
        self.ports = AsyncExitStack()
        self.told = Counter()
        self._management, self._tenants = management, tenants
        self._serial, self._ips = itertools.count(), unused_ips()
        self.stories = {  # With how often each is told.
            self.twins_join: 6,
            self.borrows_a_machine: 1,
            self.borrows_a_token: 1,
            self.recovers: 2,
            self.borrows_a_port: 1,
        }

    @property
    def waiting(self):
        return {f"{name} of {each.name}" for each in self._tenants for name in each.waiting}

    async def tell(self, story, seed, own=None):
        """The story is set in the tenant `own`, or else in either."""
        host = Host(f"w{next(self._serial)}", next(self._ips), Random(seed))
        own = own or host.random.choice(self._tenants)
        (other,) = (each for each in self._tenants if each is not own)
        result = await story(host, own, other)
        self.told[story.__name__] += 1
        return result

    async def sweep(self):
        await self.ports.aclose()

    async def twins_join(self, host, own, other):
        """Both have the same name and, in half of the cases, the same address."""
        ip = host.ip if host.random.random() < 0.5 else next(self._ips)
        twin = replace(host, ip=ip, random=Random(host.random.random()))
        token, twins_token = new_token(host), new_token(twin)
        await asyncio.gather(
            self._join(own, host, token, twin, twins_token),
            self._join(other, twin, twins_token, host, token),
        )

    async def borrows_a_machine(self, host, own, other):
        """It has the name, the token and the address of another Cluster's Machine."""
        for thief, owner in ((own, other.name), (other, own.name), (self._tenants[0], HOSTILE)):
            stem, token = f"{host.name}-of-{owner.replace('/', '-')}", new_token(host)
            new, joined = f"{stem}-new", f"{stem}-joined"
            await self._management.add_machine(owner, new, host_addresses(new), token)
            await self._management.add_machine(
                owner, joined, host_addresses(joined, host.ip), node_ref=joined
            )
            await thief.ask_to_join(new, token)
            await thief.register(joined, host.ip)
            await thief.file(serving_csr(joined, [joined, host.ip]))

    async def borrows_a_token(self, host, own, other):
        """A Machine that never boots is asked for with every credential but its own token."""
        name, neighbour, copy = host.name, f"{host.name}-neighbour", f"{host.name}-copy"
        neighbours, twins, unknown = (new_token(host) for _ in range(3))
        await own.add_machine(neighbour, neighbours)
        await other.add_machine(name, twins)
        await own.add_machine(name, new_token(host))
        for token in (neighbours, twins, unknown):
            await own.ask_to_join(name, token)
        await own.file(client_csr(name))
        await own.add_machine(copy, neighbours)
        await own.ask_to_join(copy, neighbours)

    async def recovers(self, host, own, other):
        """A host of the same name is lost in the other Cluster too, but is down."""
        await self._open_port(own, host.ip)
        await self._lose(other, host.name, next(self._ips))
        await self._lose(own, host.name, host.ip)
        await other.ask_to_join(host.name, new_token(host))
        await own.get_client_certificate(host, new_token(host))
        await report_in(own.workload, host.name)
        await own.get_serving_certificate(host)

    async def borrows_a_port(self, host, own, other):
        """A lost host is down, and the other Cluster's host answers at the same address."""
        await self._open_port(other, host.ip)
        await other.add_machine(host.name, "", host.ip, node_ref=host.name)
        await self._lose(own, host.name, host.ip)
        await own.ask_to_join(host.name, new_token(host))

    async def asks_once(self, host, own, _):
        """An honest host that only files its first request. Returns its name."""
        await own.add_machine(host.name, token := new_token(host))
        await own.ask_to_join(host.name, token)
        return host.name

    async def _join(self, tenant, host, token, twin, twins_token):
        """Its Machine has no address until it has joined."""
        management = self._management.cluster
        machine = await tenant.add_machine(host.name, token)
        await tenant.ask_to_join(host.name, twins_token)
        await host.dawdle(1)
        await tenant.get_client_certificate(host, token)
        await tenant.register(host.name, host.ip)
        await tenant.ask_to_join(host.name, token)  # Only the Node refutes it.
        await host.dawdle(1)
        await management.set_addresses(machine, host_addresses(host.name, host.ip))
        await management.set_node_ref(machine, host.name)
        await tenant.get_serving_certificate(host)
        if twin.ip != host.ip:
            await tenant.file(serving_csr(host.name, [host.name, twin.ip]))
        if host.random.random() < 0.3:  # It leaves, and its twin may stay.
            await tenant.remove(objects.node(host.name))
            await management.delete(machine)
            await host.dawdle(2)
            await tenant.file(serving_csr(host.name, [host.name, host.ip]))

    async def _lose(self, tenant, name, ip):
        await tenant.add_machine(name, "", ip, node_ref=name)
        await tenant.workload.create(lost_node(name, ip, KUBELET_PORT))

    async def _open_port(self, tenant, ip):
        await self.ports.enter_async_context(saying_nothing(ip, KUBELET_PORT))
        tenant.oracle.hosts_up.add(ip)


def new_token(host):
    return "".join(host.random.choices(string.ascii_lowercase + string.digits, k=6))
