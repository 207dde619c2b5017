"""Checks that the inventory fits the cluster, and that a listed host could join."""

from collections.abc import AsyncIterator, Iterator

from approver.commands.context import CommandContext
from approver.commands.deployed import CLUSTER_ROLE_BINDINGS
from approver.commands.doctor.finding import Finding, fail, ok, unknown, warn
from approver.commands.near_listed_hosts import same_host_by_another_name
from approver.commands.preview import unlisted_nodes
from approver.model.address import INTERNAL_IP, values
from approver.model.duration import MINUTE
from approver.model.facts import Known, Unknown
from approver.model.inventory import Inventory
from approver.model.policy import Policy
from approver.rules.checks import a_few
from approver.rules.requesters import KUBEADM_BOOTSTRAPPERS

LONGEST_SETTLE_FOR_KUBEADM = 4 * MINUTE
KUBEADM_AUTO_APPROVAL = "kubeadm:node-autoapprove-bootstrap"

_KUBEADM_BOOTSTRAP = "kubeadm:kubelet-bootstrap"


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
    for finding in _compare_with_nodes(context, inventory):
        yield finding
    async for finding in _check_kubeadm(context, setup.policy):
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


async def _check_kubeadm(context: CommandContext, policy: Policy) -> AsyncIterator[Finding]:
    async def exists(binding: str) -> bool:
        return isinstance(await context.objects.find(CLUSTER_ROLE_BINDINGS, binding), Known)

    if await exists(_KUBEADM_BOOTSTRAP) and not policy.node_client_cert.requesters:
        yield warn(
            "Nodes join with kubeadm's bootstrap tokens, which the approver does not accept.",
            f"Add {{username: 'system:bootstrap:*', groups: ['{KUBEADM_BOOTSTRAPPERS}']}} to "
            "nodeClientCert.requesters.",
        )
    elif await exists(KUBEADM_AUTO_APPROVAL):
        yield warn(
            "kube-controller-manager approves every join with a bootstrap token, listed or not.",
            f"To leave joins to the inventory, run: kubectl delete clusterrolebinding "
            f"{KUBEADM_AUTO_APPROVAL}",
        )
