"""Hosts that join and recover by token, and the impostors that tokens and bans attract.

They touch only their own hosts, so they can act side by side, and during any fault.
A story only acts and waits. Whether an approval was right is for the oracle to say.
"""

import asyncio

from approver.sandbox import objects
from approver.sandbox.kubelet_port import KUBELET_PORT
from approver.sandbox.objects import host_token_user, serving_csr, token_user
from approver.sandbox.resources import name_of
from approver.sandbox.waiting import eventually
from tests.support.controller import ONE_DAY, lost_node, minutes, report_in
from tests.system.faults import bans
from tests.system.faults.oracle import PAUSE_LAG
from tests.system.faults.ports import new_ip
from tests.system.faults.site import insist
from tests.system.faults.stories.impostors import LONGEST_RECORDING

ALIVE = {"ready": "True", "silent_for": minutes(0)}


async def joins_by_token(site, host):
    """Nothing answers at its address until it has joined."""
    machine = await _vouch(site, host, host.name, host.ip)
    await site.join(host.name, requester=host_token_user(host.name, host.new_token()))
    await site.register(host.name, await site.ports.waiting(host.ip))
    if machine:
        await site.write_machine(site.cluster.set_node_ref, machine, host.name)
    await site.serve(host.name, host.ip)


async def recovers_by_token(site, host):
    """Its kubelet may show a certificate, for which a recovery without a token would be held."""
    await host.random.choice([site.ports.serving, site.ports.self_signed])(host.name, host.ip)
    if host.random.random() < 0.5:
        await site.record(host.name, client=-2 * ONE_DAY)
    node = await _lose(site, host, host.name, host.ip)
    await site.come_back(host.name, host.ip, requester=_token_of(site, node))


async def uses_a_host_token_for_another_name(site, host):
    """A kubelet waits at each victim, and `requesters` takes any bootstrap token."""
    plain, doubled = f"{host.name}-plain", f"{host.name}-doubled"
    own = host_token_user(host.name, host.new_token())
    both = token_user(host.new_token(), *map(objects.host_group, (doubled, host.name)))
    for name, token in ((plain, own), (doubled, both)):
        await site.new_machine(name, await site.ports.waiting())
        await _pose(site, host, name, token)
    await _vouch(site, host, host.name, host.ip)
    await site.join(host.name, requester=own)


async def uses_a_host_token_twice(site, host):
    """The kubelet has its certificate, but has not registered."""
    token = host_token_user(host.name, host.new_token())
    await _vouch(site, host, host.name, host.ip)
    await site.join(host.name, requester=token)
    await _pose(site, host, host.name, token)


async def uses_a_host_token_again_after_an_hour(site, host):
    """The first request has been cleaned up, so only the history refutes."""
    token = host_token_user(host.name, host.new_token())
    await _vouch(site, host, host.name, host.ip)
    own = await site.join(host.name, requester=token)
    await eventually(lambda: site.recorded(host.name), "a history", timeout=LONGEST_RECORDING)
    await site.remove(own)
    await _pose_against_the_history(site, host, token)


async def uses_a_host_token_for_a_running_node(site, host):
    """One name has a Node. The other's Node was deleted, but its Machine has had one."""
    taken = f"{host.name}-taken"
    await _vouch(site, host, host.name, host.ip)
    await site.register(host.name)
    await site.old_machine(taken, new_ip())
    for name in (host.name, taken):
        await _pose(site, host, name, host_token_user(name, host.new_token()))


async def has_a_second_host_token(site, host):
    """Nobody can tell which is the kubelet's. The old Node holds both until both have asked."""
    await _vouch(site, host, host.name, host.ip)
    await site.register(host.name)
    for _ in range(2):
        await _pose(site, host, host.name, host_token_user(host.name, host.new_token()))
    await asyncio.sleep(site.lag)
    await site.remove(objects.node(host.name))


async def contests_a_host_token(site, host):
    """Nobody steps in. The old Node holds both until both have asked."""
    token = host_token_user(host.name, host.new_token())
    await _vouch(site, host, host.name, await site.ports.waiting(host.ip))
    await site.register(host.name)
    own = await _ask_beside_a_thief(site, host, token)
    await site.remove(objects.node(host.name))
    await site.join(host.name, own, requester=token)
    await site.register(host.name)


async def contests_a_recovery_token(site, host):
    """Nobody steps in. The Node falls silent once both have asked."""
    node = await _lose(site, host, host.name, await site.ports.waiting(host.ip), **ALIVE)
    own = await _ask_beside_a_thief(site, host, token := _token_of(site, node))
    await _fall_silent(site, node, host.ip)
    await site.join(host.name, own, requester=token)
    await insist(report_in, site.cluster, host.name)


async def has_no_proof(site, host):
    """Each would pass, were proof not required: it is alone, and a kubelet waits."""
    new, lost = f"{host.name}-new", f"{host.name}-lost"
    await site.new_machine(new, await site.ports.waiting())
    await site.lose(lost, await site.ports.waiting())
    for name in (new, lost):
        await site.steal_identity(host, name)


async def uses_a_recovery_token_for_another_name(site, host):
    """The victim asks last, and must not be kept out."""
    stolen = _token_of(site, await _lose(site, host, f"{host.name}-stolen", new_ip()))
    victim = await _lose(site, host, host.name, await site.ports.waiting(host.ip))
    await site.new_machine(new := f"{host.name}-new", await site.ports.waiting())
    for name in (host.name, new):
        await _pose(site, host, name, stolen)
    await host.dawdle(2)
    await site.join(host.name, requester=_token_of(site, victim))


async def has_the_token_of_a_replaced_node(site, host):
    """One Node was deleted. The other has a successor, which must not be kept out."""
    gone = await _lose(site, host, f"{host.name}-gone", new_ip())
    old = await _lose(site, host, host.name, host.ip)
    for node in (gone, old):
        await site.remove(node)
    successor = await site.cluster.create(lost_node(host.name, host.ip, KUBELET_PORT))
    for node in (gone, old):
        await _pose(site, host, name_of(node), _token_of(site, node))
    await host.dawdle(2)
    await site.join(host.name, requester=_token_of(site, successor))


async def has_a_token_that_is_not_bound_to_a_node(site, host):
    """A pod's token names its Node too. The real host must not be kept out."""
    node = await _lose(site, host, host.name, host.ip)
    unbound = objects.service_account(site.release.namespace, objects.RECOVERY_ACCOUNT)
    for token in (_token_of(site, node, pod_name="pod", pod_uid="uid"), unbound):
        await _pose(site, host, host.name, token)
    await host.dawdle(2)
    await site.join(host.name, requester=_token_of(site, node))


async def recovers_a_copy_of_a_running_node(site, host):
    """One node is alive. The other has just recovered, and has yet to report."""
    alive = await _lose(site, host, f"{host.name}-alive", new_ip(), **ALIVE)
    await _pose(site, host, name_of(alive), _token_of(site, alive))
    token = _token_of(site, await _lose(site, host, host.name, host.ip))
    await site.join(host.name, requester=token)
    await _pose(site, host, host.name, token)


async def recovers_a_copy_of_a_node_that_is_cut_off(site, host):
    """Only the history shows that the real host still has a certificate."""
    node = await _lose(site, host, host.name, host.ip)
    await site.record(host.name, client=ONE_DAY)
    await _pose_against_the_history(site, host, _token_of(site, node))


async def asks_for_a_banned_name(site, host):
    """Each would pass but for the ban.

    A banned node can file nothing, so its own requests come first, and become right later.
    """
    new, joined, lost = (f"{host.name}-{each}" for each in ("new", "joined", "lost"))
    await site.new_machine(new, await site.ports.waiting())
    machine = await site.new_machine(joined, host.ip)
    await site.register(joined, host.ip)
    await site.pose(host, serving_csr(joined, [joined, host.ip]))
    if has_tokens := site.release.has_tokens:
        node = await _lose(site, host, lost, ip := new_ip(), **ALIVE)
        await _pose(site, host, lost, _token_of(site, node))
    for name in (new, joined, lost):
        for each in bans.ban(name):
            await insist(site.cluster.api.apply, each)
    await asyncio.sleep(PAUSE_LAG + 0.5)
    await site.pose(host, site.join_request(new))
    await site.write_machine(site.management.set_node_ref, machine, joined)
    if has_tokens:
        await _fall_silent(site, node, ip)


async def _vouch(site, host, name, ip, *, joined=False):
    """In half of the cases it gets a Machine, which is returned. Else any inventory lists it."""
    if host.random.random() < 0.5:
        return await (site.old_machine if joined else site.new_machine)(name, ip)
    if site.release.has_inventory:
        await site.inventory.edit({name: [ip]})
    return None


async def _lose(site, host, name, ip, **state):
    await _vouch(site, host, name, ip, joined=True)
    return await site.cluster.create(lost_node(name, ip, KUBELET_PORT, **state))


async def _fall_silent(site, node, ip):
    await site.cluster.create(
        node | {"status": lost_node(name_of(node), ip, KUBELET_PORT)["status"]}
    )


def _token_of(site, node, **claims):
    uid, namespace = node["metadata"]["uid"], site.release.namespace
    return objects.recovery_user(name_of(node), uid, namespace=namespace, **claims)


async def _pose(site, host, name, token):
    return await site.pose(host, site.client_request(name, requester=token))


async def _pose_against_the_history(site, host, token):
    await asyncio.sleep(site.lag)
    request = site.client_request(host.name, requester=token)
    site.oracle.excused_by_a_watch.add(request["spec"]["request"])
    await site.pose(host, request)


async def _ask_beside_a_thief(site, host, token):
    """In either order, and a second apart, so that one counts as the newer."""
    own = site.client_request(host.name, requester=token)
    steps = [lambda: site.file(own), lambda: site.steal_identity(host, host.name)]
    first, second = host.random.sample(steps, 2)
    await first()
    await asyncio.sleep(1)
    await second()
    await asyncio.sleep(site.lag)
    return own
