"""Where the inventory nearly matches a held request, or misses a Node. No approval uses this."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from approver.advice.causes import SIMILAR, near_entries
from approver.engine.state import ClusterState
from approver.model.address import Names, parse_ip
from approver.model.facts import Unknown
from approver.model.inventory import Inventory, ListedHost
from approver.model.pkcs10 import ParsedCsr
from approver.rules.reasons import Reason
from approver.rules.verdict import Verdict
from approver.rules.waivers import NO_HOST
from approver.snapshot.snapshot import Snapshot

MAX_HINTS = 5


def near_listed_hosts(
    inventory: Inventory | Unknown | None, verdict: Verdict, look_for_typos: bool = True
) -> list[str]:
    """Looking for typos reads every host's name, which is too slow to do for each of many nodes."""
    request, failed = verdict.request, {check.reason for check in verdict.failures}
    if not (isinstance(inventory, Inventory) and isinstance(request.content, ParsedCsr)):
        return []
    hints: list[str] = []
    if own := inventory.hosts.get(request.node):
        if Reason.ADDRESS_MISMATCH in failed:
            hints += _for_missing_sans(inventory, own, request.content.names)
    elif not failed.isdisjoint((*NO_HOST, Reason.ADDRESS_TAKEN)):
        hints += _for_unlisted(inventory, request.node, request.content.names)
        if look_for_typos and not hints:
            hints += [
                f"The nearest name in the inventory is {name}."
                for name in get_close_matches(request.node, inventory.hosts, n=1, cutoff=SIMILAR)
            ]
    return hints[:MAX_HINTS]


def same_host_by_another_name(inventory: Inventory, node: str) -> ListedHost | None:
    """The host that lists the node's name as a further name, or whose name has another domain."""
    if owners := inventory.by_address.get(node):
        return owners[0]
    return None if parse_ip(node) else inventory.by_label.get(node.partition(".")[0])


def _for_unlisted(inventory: Inventory, node: str, names: Names) -> Iterator[str]:
    must_be_equal = f"A host's name must be exactly its Node's, which is {node}."
    if host := same_host_by_another_name(inventory, node):
        yield f"The inventory has host {host}. {must_be_equal}"
        return
    for san, owner in islice(_owners(inventory, names.sans), 1):
        yield f"The inventory lists {san} for host {owner}. {must_be_equal}"


def _for_missing_sans(inventory: Inventory, own: ListedHost, names: Names) -> Iterator[str]:
    for san, owner in _owners(inventory, own.lacks(names).sans):
        yield f"The inventory lists {san} for another host, {owner}."
    for san, near in near_entries(own, names).items():
        yield f"Host {own} has {near}, but not {san}. They must be equal."


def _owners(inventory: Inventory, sans: tuple[str, ...]) -> Iterator[tuple[str, ListedHost]]:
    for san in sans:
        if san not in inventory.shared_addresses and (owners := inventory.by_address.get(san)):
            yield san, owners[0]


def unlisted_nodes(state: ClusterState, inventory: Inventory) -> list[str]:
    return sorted({node.name for node in state.nodes.all()} - inventory.hosts.keys())


def unlisted_addresses(snapshot: Snapshot, inventory: Inventory) -> dict[str, list[str]]:
    """By node. A Node that has a Machine is judged by that."""
    return {
        node.name: lacking
        for node in sorted(snapshot.state.nodes.all(), key=str)
        if (host := inventory.hosts.get(node.name))
        and not snapshot.machines.find(node.name)
        and (lacking := sorted({*node.lookup_keys} - {*host.lookup_keys}))
    }
