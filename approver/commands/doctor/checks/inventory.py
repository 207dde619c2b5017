"""Checks that the inventory fits the cluster, and that a listed host could join."""

from collections.abc import AsyncIterator, Iterator

from approver.commands.shared.checks.finding import Finding, fail, ok, unknown, warn
from approver.commands.shared.near_listed_hosts import (
    same_host_by_another_name,
    unlisted_addresses,
    unlisted_nodes,
)
from approver.engine.api_addresses import API_SERVICE, SERVICES
from approver.model.duration import MINUTE, format_duration
from approver.model.facts import Known, Unknown
from approver.model.inventory import Inventory
from approver.model.service import read_service_ips
from approver.rules.checks import a_few
from approver.rules.next_step import command
from approver.snapshot.snapshot import Snapshot

LONGEST_SETTLE_FOR_KUBEADM = 4 * MINUTE
LONGEST_SETTLE_FOR_KUBESPRAY = MINUTE
API_SERVER_STARTS_IN = 2 * MINUTE  # With its etcd, and the pulls of their images.


async def check_inventory(snapshot: Snapshot) -> AsyncIterator[Finding]:
    config, inventory = snapshot.config, snapshot.config.inventory
    if inventory is None:
        return
    if config.inventory_error:
        step = (
            "Correct the inventory. Until then it grants nothing, and the approver cannot restart."
        )
        yield fail(config.inventory_error, step)
        return
    if isinstance(inventory, Unknown):
        yield unknown(f"The inventory could not be read: {inventory.why}")
        return
    yield ok(f"The inventory is valid. Hosts: {len(inventory.hosts):,}")
    if not config.policy.node_client_cert.require_proof:  # A join with proof does not settle.
        for finding in _check_join_timeouts(inventory, config.policy.node_recovery.settle):
            yield finding
    service = await snapshot.objects.find(SERVICES, API_SERVICE)
    service_ips = read_service_ips(service.value) if isinstance(service, Known) else ()
    for ip in sorted(inventory.by_address.keys() & service_ips):
        yield warn(
            f"Host {inventory.by_address[ip][0]} lists {ip}, which no node can be given.",
            "Remove the address of the kubernetes Service from the inventory.",
        )
    for finding in _compare_with_nodes(snapshot, inventory):
        yield finding


def _compare_with_nodes(snapshot: Snapshot, inventory: Inventory) -> Iterator[Finding]:
    if snapshot.stale_reasons:
        yield unknown(snapshot.stale_reasons[0])
        return
    if unlisted := [
        f"{name} (the nearest host is {near})" if near else name
        for name in unlisted_nodes(snapshot.state, inventory)
        if not snapshot.machines.find(name)
        for near in [same_host_by_another_name(inventory, name)]
    ]:
        summary = f"These Nodes have no Machine, and are not in the inventory: {a_few(unlisted)}"
        yield warn(summary, "Add each to the inventory, under exactly its Node's name.")
    if incomplete := unlisted_addresses(snapshot, inventory):
        yield warn(
            f"These Nodes report addresses that the inventory lacks: {a_few(incomplete)}",
            "To see which, and whether that holds their requests, run:",
            command("preview"),
        )
    if without_ip := [
        host.name
        for host in inventory.hosts.values()
        if not (host.has_own_ip or snapshot.machines.find(host.name))
    ]:
        yield warn(
            f"These hosts cannot join without an IP address of their own: {a_few(without_ip)}",
            "In the inventory, give each an IP address that is not in sharedAddresses.",
        )
    if unmarked := [
        node.name
        for node in snapshot.state.nodes.all()
        if node.control_plane
        and (host := inventory.hosts.get(node.name))
        and not (host.control_plane or snapshot.machines.find(node.name))
    ]:
        yield warn(
            f"These control-plane Nodes are listed as workers: {a_few(unmarked)}. When one joins "
            "again, another key could take its name while its API server starts.",
            "If they are control-plane hosts, give each controlPlane: true in the inventory.",
        )


def _check_join_timeouts(inventory: Inventory, settle: float) -> Iterator[Finding]:
    takes = "A join takes all of nodeRecovery.settle"
    longest = LONGEST_SETTLE_FOR_KUBEADM
    if any(each.control_plane for each in inventory.hosts.values()):
        takes += ", which for a control-plane host starts once its API server is ready"
        longest -= API_SERVER_STARTS_IN
    if settle > longest:
        yield warn(
            f"{takes}, but kubeadm join waits only 5 minutes.",
            f"Set nodeRecovery.settle to {format_duration(longest)} or less.",
        )
    elif settle > LONGEST_SETTLE_FOR_KUBESPRAY:  # Nothing in a cluster says that it is kubespray's.
        step = "If you use kubespray, raise its kubeadm_join_timeout from 120s to 300s."
        yield ok("kubeadm join waits for longer than nodeRecovery.settle.", step)
