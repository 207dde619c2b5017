"""Checks that the inventory fits the cluster, and that a listed host could join."""

from collections.abc import AsyncIterator, Iterator

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, fail, ok, unknown, warn
from approver.commands.doctor.tokens import (
    TOKENS_NOT_ACCEPTED,
    are_tokens_refused,
    find_auto_approval,
    how_to_delete,
)
from approver.commands.near_listed_hosts import same_host_by_another_name
from approver.commands.preview import unlisted_nodes
from approver.engine.fact_fetcher import API_SERVICE, SERVICES
from approver.model.address import INTERNAL_IP, values
from approver.model.duration import MINUTE
from approver.model.facts import Known, Unknown
from approver.model.inventory import Inventory
from approver.model.service import read_service_ips
from approver.rules.checks import a_few

LONGEST_SETTLE_FOR_KUBEADM = 4 * MINUTE


async def check_inventory(context: CommandContext) -> AsyncIterator[Finding]:
    setup, inventory = context.setup, context.setup.inventory
    if inventory is None:
        return
    if setup.inventory_error:
        step = "Correct the inventory, or the approver will fail to restart."
        yield fail(setup.inventory_error, step)
        return
    if isinstance(inventory, Unknown):
        yield unknown(f"The inventory could not be read: {inventory.why}")
        return
    yield ok(f"The inventory is valid. Hosts: {len(inventory.hosts):,}")
    if setup.policy.node_recovery.settle > LONGEST_SETTLE_FOR_KUBEADM:
        yield warn(
            "A join takes all of nodeRecovery.settle, but kubeadm join waits only 5 minutes.",
            "Set nodeRecovery.settle to 4m or less.",
        )
    service = await context.objects.find(SERVICES, API_SERVICE)
    service_ips = read_service_ips(service.value) if isinstance(service, Known) else ()
    for ip in sorted(inventory.by_address.keys() & service_ips):
        yield warn(
            f"Host {inventory.by_address[ip][0]} lists {ip}, so it can pose as the API server.",
            "Remove the address of the kubernetes Service from the inventory.",
        )
    for finding in _compare_with_nodes(context, inventory):
        yield finding
    async for finding in _check_tokens(context):
        yield finding


def _compare_with_nodes(context: CommandContext, inventory: Inventory) -> Iterator[Finding]:
    if context.stale_reasons:
        yield unknown(context.stale_reasons[0])
        return
    if unlisted := [
        f"{name} (the nearest host is {near})" if near else name
        for name in unlisted_nodes(context, inventory)
        if not context.machines.find(name)
        for near in [same_host_by_another_name(inventory, name)]
    ]:
        summary = f"These Nodes have no Machine, and are not in the inventory: {a_few(unlisted)}"
        yield warn(summary, "Add each to the inventory, under exactly its Node's name.")
    incomplete = [
        node.name
        for node in context.state.nodes.all()
        if (host := inventory.hosts.get(node.name))
        and not context.machines.find(node.name)
        and not set(node.lookup_keys) <= set(host.lookup_keys)
    ]
    if incomplete:
        yield warn(
            f"These Nodes report addresses that the inventory lacks: {a_few(incomplete)}",
            "To see which, and whether that holds their requests, run: machine-approver preview",
        )
    if without_ip := [
        host.name
        for host in inventory.hosts.values()
        if set(values(host.addresses, INTERNAL_IP)) <= set(host.shared)
        and not context.machines.find(host.name)
    ]:
        yield warn(
            f"These hosts cannot join without an IP address of their own: {a_few(without_ip)}",
            "In the inventory, give each an IP address that is not in sharedAddresses.",
        )


async def _check_tokens(context: CommandContext) -> AsyncIterator[Finding]:
    if await are_tokens_refused(context):
        yield TOKENS_NOT_ACCEPTED
    elif isinstance(binding := await find_auto_approval(context), Known):
        yield warn(
            "kube-controller-manager approves every join with a bootstrap token, listed or not.",
            f"To leave joins to the inventory, {how_to_delete(context, binding.value)}",
        )
