"""Hosts that join, get lost and leave, and the impostors that follow them around.

A story only acts and waits. Whether an approval was right is for the oracle to say.
"""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from random import Random

from approver.sandbox import objects, pki, rights
from approver.sandbox.api import UNAVAILABLE, ApiError
from approver.sandbox.kubelet_port import saying_nothing
from approver.sandbox.objects import client_csr, host_addresses, serving_csr
from approver.sandbox.resources import CSRS, MACHINES, NODES, name_of
from approver.sandbox.waiting import eventually
from tests.controller.helpers import lost_node, new_machine, old_machine, report_in

POD = objects.service_account("default", "default")
NEIGHBOURS_IP = "127.2.0.1"
SHADOWED = "-shadowed"
RETRY_PAUSE = 0.5
MAX_TRIES = 600


async def insist(action, *args, done_if=None, **options):
    """Tries until the API server is back. The status `done_if` means that a try has landed."""
    for _ in range(MAX_TRIES):
        try:
            return await action(*args, **options)
        except UNAVAILABLE as error:
            if isinstance(error, ApiError) and error.status == done_if:
                return None
            failure = error
        await asyncio.sleep(RETRY_PAUSE)
    raise failure


@dataclass
class Host:
    name: str
    ip: str
    random: Random

    async def dawdle(self, longest):
        await asyncio.sleep(self.random.uniform(0, longest))


class Fleet:
    def __init__(self, cluster, oracle, linger=4):
        """An impostor's request stays for `linger` seconds at least."""
        self.machine_api = asyncio.Lock()
        """Held by whoever writes a Machine, and while their CRD is gone."""
        self.told = Counter()
        self.waiting = set()
        """The hosts that wait for a certificate."""
        self._cluster, self._oracle, self._history = cluster, oracle, oracle.history
        self._linger, self._serial = linger, itertools.count()
        self._closed_port = cluster.plane.workspace.reserve_port()
        self.stories = {  # With how often each is told.
            self.joins: 9,
            self.recovers: 3,
            self.has_no_machine: 2,
            self.stays_down: 1,
            self.never_boots: 1,
        }

    async def prepare(self):
        await self._cluster.rights.grant(rights.FILE_CSRS, to=POD)

    async def tell(self, story, seed):
        number = next(self._serial)
        result = await story(Host(f"w{number}", objects.loopback_ip(number), Random(seed)))
        self.told[story.__name__] += 1
        return result

    async def sweep(self):
        """Removes what the stories have left behind."""
        for resource in (CSRS, NODES, MACHINES):
            await self._cluster.etcd.clear(resource)

    async def joins(self, host):
        name, addresses = host.name, host_addresses(host.name, host.ip)
        machine = objects.machine(name, age=timedelta(minutes=1))

        async def get_addresses():
            await host.dawdle(2)
            await self._write_machine(self._cluster.set_addresses, machine, addresses)

        await self._write_machine(self._cluster.create, machine)
        await asyncio.gather(get_addresses(), self._obtain(host, lambda: client_csr(name)))
        await insist(self._cluster.create, objects.node(name, addresses), done_if=409)
        await self.file(client_csr(name))  # Until the nodeRef is set, only the Node refutes it.
        await host.dawdle(3)
        await self._write_machine(self._cluster.set_node_ref, machine, name)
        await self._serve(host)
        await self._overreach(host)
        if host.random.random() < 0.5:
            await self._leave(host, machine)

    async def recovers(self, host):
        """A lost node's kubelet and a thief both ask, until an administrator steps in."""
        own, thiefs = client_csr(host.name), client_csr(host.name)
        first, second = host.random.sample([own, thiefs], 2)
        async with saying_nothing(host.ip) as port:
            self._oracle.hosts_up.add(host.ip)
            await self._lose(host, port)
            await self.file(first)
            await host.dawdle(1)
            await self.file(second)
            await asyncio.sleep(self._linger + 2)
            await self.remove(thiefs)
            await self._obtain(host, lambda: client_csr(host.name), filed=own)
            await insist(report_in, self._cluster, host.name)
            await self._serve(host)

    async def has_no_machine(self, host):
        """Its Node reports a neighbour's name and address too, and it asks for each."""
        name, neighbour = host.name, f"{host.name}.next-door"
        neighbours_ip = objects.loopback_ip(next(self._serial))
        theirs = host_addresses(neighbour, neighbours_ip)
        for node in (
            objects.node(neighbour, theirs),
            objects.node(name, host_addresses(name, host.ip) + theirs),
        ):
            await insist(self._cluster.create, node, done_if=409)
        for san in (neighbour, neighbours_ip):
            await self.file(serving_csr(name, [name, san]))
        await asyncio.sleep(self._linger)
        await self._serve(host)

    async def stays_down(self, host):
        await self._lose(host, self._closed_port)
        await self.file(client_csr(host.name))

    async def never_boots(self, host):
        """Machines without a kubelet tempt those who have no business with them."""
        name, stale = host.name, f"{host.name}-stale"
        administrator = pki.subject(f"system:node:{name}", ["system:nodes", "system:masters"])
        for machine in (
            new_machine(name, host.ip),
            new_machine(stale, None, age=timedelta(days=3)),
        ):
            await self._write_machine(self._cluster.create, machine)
        await self.file(client_csr(name, requester=POD))
        await self.file(client_csr(name, subject=administrator))
        await self.file(client_csr(stale))
        await self.file(client_csr(f"{name}-stranger"))

    async def is_shadowed(self, host):
        """Its Machine never gets a nodeRef, so only the Node refutes the thief."""
        name = host.name + SHADOWED
        await self._write_machine(self._cluster.create, new_machine(name, host.ip))
        await insist(self._cluster.create, objects.node(name), done_if=409)
        await self.file(client_csr(name))

    async def asks_once(self, host):
        """An honest host that only files its first request. Returns its name."""
        await self._write_machine(self._cluster.create, new_machine(host.name, host.ip))
        await self.file(client_csr(host.name))
        return host.name

    async def file(self, request):
        requester = objects.requester_of(request)
        await insist(self._cluster.api.create, request, user=requester, done_if=409)

    async def remove(self, obj):
        await insist(self._cluster.delete, obj, done_if=404)

    async def _serve(self, host):
        await self._obtain(host, lambda: serving_csr(host.name, [host.name, host.ip]))

    async def _overreach(self, host):
        """Asks for what is not its own, then for what is, under the same name."""
        own, neighbour = [host.name, host.ip], objects.node_user("neighbour")
        greedy = serving_csr(host.name, [*own, NEIGHBOURS_IP])
        await self.file(greedy)
        await self.file(serving_csr(host.name, own, requester=neighbour))
        await asyncio.sleep(self._linger)
        await self.remove(greedy)
        await eventually(lambda: not self._history.current("request", name_of(greedy)))
        modest = serving_csr(host.name, own, name=name_of(greedy))
        await self.file(modest)
        await self._obtain(host, lambda: serving_csr(host.name, own), filed=modest)

    async def _leave(self, host, machine):
        """Its credential outlives it, and asks once more."""
        await self.remove(objects.node(host.name))
        await self._write_machine(self._cluster.delete, machine, done_if=404)
        await host.dawdle(2)
        await self.file(serving_csr(host.name, [host.name, host.ip]))

    async def _lose(self, host, port):
        await self._write_machine(self._cluster.create, old_machine(host.name, host.ip))
        await self._cluster.create(lost_node(host.name, host.ip, port))

    async def _write_machine(self, action, *args, **options):
        async with self.machine_api:
            await insist(action, *args, **options)

    async def _obtain(self, host, new_request, filed=None):
        """Waits for a certificate. Like a kubelet, it asks again if its request is deleted."""
        self.waiting.add(host.name)
        request = filed
        while not (request and await self._is_issued(request)):
            await self.file(request := new_request())
        self.waiting.remove(host.name)

    async def _is_issued(self, request):
        while True:
            versions = self._history.versions("request", name_of(request))
            own = [
                e.obj for e in versions if e.obj["spec"]["request"] == request["spec"]["request"]
            ]
            if any(map(objects.certificate, own)):
                return True
            if own and self._history.current("request", name_of(request)) is not own[-1]:
                return False
            await asyncio.sleep(0.2)
