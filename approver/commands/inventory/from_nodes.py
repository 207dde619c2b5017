"""Reads hosts from a cluster's Nodes. Each Node writes its own addresses, so any may be false."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from approver.commands.inventory.hosts import Imported, ImportedHost
from approver.commands.shared.target import connect_to_target
from approver.deployment.target import Target
from approver.engine.state import NODES
from approver.errors import UserError
from approver.model.address import Address
from approver.model.facts import Unknown
from approver.model.inventory import MAX_HOSTS, read_host_address, read_host_name
from approver.model.node import Node, read_node
from approver.rules.checks import a_few
from approver.snapshot.dump import Dump

REVIEW = (
    "Nodes report their own addresses, and a compromised Node can report any. "
    "A person must review this list before it is used."
)


async def find_nodes(target: Target) -> list[Node]:
    if target.dumps:
        found = await Dump(target.dumps, ()).every(NODES)
        if isinstance(found, Unknown):
            raise UserError("The dump has no Nodes. To dump them, run: kubectl get nodes -o yaml")
        return [read_node(each) for each in found.value]

    nodes: list[Node] = []
    async with connect_to_target(target) as connection:
        async for page in connection.workload.pages(NODES.path(), NODES.query):
            nodes += map(read_node, page["items"])
            if len(nodes) > MAX_HOSTS:
                raise UserError(f"The cluster has over {MAX_HOSTS:,} Nodes.")
    return nodes


def read_nodes(nodes: Sequence[Node], shared: Collection[Address]) -> Imported:
    """What one Node reports wrongly is left out with a warning, and does not stop the import."""
    imported = Imported(warnings=[REVIEW])
    for node in sorted(nodes, key=lambda node: node.name):
        try:
            imported.hosts.append(_read_host(node, imported.warnings))
        except ValueError as error:
            imported.warnings.append(f"Left out a Node: {error}.")
    _drop_contested_addresses(imported, shared)
    _drop_contested_provider_ids(imported)
    if marked := [host.name for host in imported.hosts if host.control_plane]:
        imported.warnings.append(
            "Set controlPlane by a role label, which a kubelet can set on OpenShift, for "
            f"{a_few(marked, 9)}. Such a host may serve under the API server's names."
        )
    return imported


def _read_host(node: Node, warnings: list[str]) -> ImportedHost:
    host = ImportedHost(read_host_name(node.name), provider_id=node.provider_id.strip())
    host.control_plane = node.control_plane
    problems = [f"{each} cannot be read" for each in node.unreadable_addresses]
    for address in node.addresses:
        try:
            host.addresses.add(read_host_address(address.value))
        except ValueError as error:
            problems.append(str(error).rstrip("."))
    warnings += [f"Left out an address of Node {host.name}: {each}." for each in problems]
    return host


def _drop_contested_addresses(imported: Imported, shared: Collection[Address]) -> None:
    """A Node keeps its own name, which the API server has checked."""
    holders = defaultdict[Address, list[ImportedHost]](list)
    for host in imported.hosts:
        for address in host.addresses | {read_host_address(host.name)}:
            holders[address].append(host)
    contested = [each for each in holders if holders[each][1:] and each not in shared]
    for address in sorted(contested, key=lambda each: each.value):
        for host in holders[address]:
            host.addresses.discard(address)
        imported.warnings.append(
            f"Left out the address {address.value}, which several Nodes have "
            f"({a_few([host.name for host in holders[address]])}). "
            f"If they all use it, pass --shared-address {address.value}"
        )


def _drop_contested_provider_ids(imported: Imported) -> None:
    holders = defaultdict[str, list[ImportedHost]](list)
    for host in imported.hosts:
        holders[host.provider_id.lower()].append(host)
    for provider_id, hosts in holders.items():
        if provider_id and hosts[1:]:
            for host in hosts:
                host.provider_id = ""
            names = a_few([host.name for host in hosts])
            imported.warnings.append(f"Left out a providerID that several Nodes have ({names}).")
