"""Hints about Machines and Nodes that nearly match a held request. No approval uses them."""

from collections.abc import Iterator
from itertools import islice

from approver.engine.state import ClusterState
from approver.hosts.machines import MachineSource
from approver.model.address import DNS_TYPES, INTERNAL_DNS, IP_TYPES, parse_ip, values
from approver.model.host import Host
from approver.model.pkcs10 import Content, Names
from approver.model.request import Kind
from approver.rules.checks import listing
from approver.rules.reasons import Reason
from approver.rules.verdict import RuleName, Verdict

MAX_HINTS = 12
MACHINES_SHOWN = 5


def near_matches(state: ClusterState, machines: MachineSource, verdict: Verdict) -> list[str]:
    return list(islice(dict.fromkeys(_hints(state, machines, verdict)), MAX_HINTS))


def unreadable_addresses(state: ClusterState, verdict: Verdict) -> list[str]:
    name = verdict.request.node
    owners = [*state.find_hosts(name)[:MACHINES_SHOWN], state.nodes.get(name)]
    return [
        f"{owner.kind} {owner} has addresses that cannot be read, and are ignored: "
        + listing(owner.unreadable_addresses)
        for owner in owners
        if owner is not None and owner.unreadable_addresses
    ]


def _hints(state: ClusterState, machines: MachineSource, verdict: Verdict) -> Iterator[str]:
    request, failed = verdict.request, {check.reason for check in verdict.failures}
    if not failed or not isinstance(request.content, Content):
        return
    if _is_localhost(request.node):
        yield (
            f"The node calls itself {request.node}, so its kubelet started before the host had "
            "a name. Check DHCP and reverse DNS, then restart the kubelet."
        )
    if failed & {Reason.IDENTITY_MISMATCH, Reason.MACHINE_TAKEN}:
        yield from _for_taken_machine(machines, request.node)
    if Reason.NO_MACHINE in failed:
        has_policy = verdict.result is not None and verdict.result.rule is RuleName.POLICY
        yield from _for_no_machine(machines, request.node, request.kind, has_policy)
    result = verdict.result
    if Reason.ADDRESS_MISMATCH in failed and result and result.host and not result.listed_host:
        yield from _for_missing_sans(state, request.node, result.host, request.content.names)


def _for_taken_machine(machines: MachineSource, name: str) -> Iterator[str]:
    for machine in machines.find(name):
        for node in machine.node_refs:
            owners = [each for each in machines.find(node) if each.has_name(node)]
            if owners and not machine.has_name(node):
                yield (
                    f"Node {node} is linked to Machine {machine}, but its name belongs to Machine "
                    f"{listing(owners)}. It may have registered with another host's providerID: "
                    "treat its host as compromised, delete the Node, and replace both Machines."
                )


def _for_no_machine(
    machines: MachineSource, name: str, kind: Kind, has_policy: bool
) -> Iterator[str]:
    matching = machines.find(name)
    for machine in matching:
        types = listing(each.type for each in machine.addresses if each.value == name)
        if kind is Kind.SERVING:
            ref = f"its nodeRef is {listing(machine.node_refs)}"
            yield f"Machine {machine} has {name} as {types}, but {ref}."
        elif name in values(machine.addresses, *DNS_TYPES):
            yield f"Machine {machine} has {name} as {types}, but a join needs {INTERNAL_DNS}."
        else:
            yield f"Machine {machine} has {name} as its nodeRef, but not as {INTERNAL_DNS}."
    if matching:
        return

    newest_first = sorted(machines.all(), key=lambda each: (-each.created, each.name))
    similar = (hint for machine in newest_first for hint in _other_forms(machine, name))
    yield from islice(similar, MACHINES_SHOWN)
    if free := [machine for machine in newest_first if machine.is_usable and not machine.node_refs]:
        shown = [f"{each.name} ({_internal_names(each)})" for each in free[:MACHINES_SHOWN]]
        more = f", and {len(free) - len(shown)} more" if len(free) > len(shown) else ""
        yield f"These Machines have no Node yet: {listing(shown)}{more}."
    elif not newest_first and has_policy:
        yield f"There are no Machines, so Node {name} must exist. Check that its kubelet registers."
    elif not newest_first:
        yield (
            "No Machines were found. If the cluster has some, check --api-group-version, "
            "--machine-namespace and --cluster-name."
        )


def _for_missing_sans(state: ClusterState, node: str, own: Host, names: Names) -> Iterator[str]:
    if not own.addresses:
        yield f"Machine {own} has no addresses yet. Check the controller of its provider."
        return
    missing = own.lacks(names)
    for san in missing.sans:
        wanted = IP_TYPES if san in missing.ips else DNS_TYPES
        if types := [each.type for each in own.addresses if each.value == san]:
            yield f"Machine {own} has {san} as {listing(types)}, not as {' or '.join(wanted)}."
        if _is_localhost(san):
            yield f"The SAN {san} shows that the host has no name. Check DHCP and reverse DNS."
        yield from _other_forms(own, san)
        for other in state.find_hosts(san):
            if other.uid != own.uid:
                yield f"{san} belongs to another {other.kind}, {other}."
        for holder in state.nodes.find("lookup_key", san):
            if holder.name != node:
                yield f"{san} is reported by another Node, {holder}."
    if missing.dns and not values(own.addresses, *DNS_TYPES):
        yield f"Machine {own} lists no name at all, but a kubelet always asks for its hostname."
    held = {_family(ip) for ip in values(own.addresses, *IP_TYPES)}
    for family in sorted({_family(ip) for ip in missing.ips} - held):
        yield f"Machine {own} has no {family} address."


def _other_forms(machine: Host, name: str) -> Iterator[str]:
    label = name.partition(".")[0]
    for other in dict.fromkeys(values(machine.addresses, *DNS_TYPES)):
        if other != name and other.partition(".")[0] == label and not parse_ip(other):
            form = "short name" if other == label else "full name" if name == label else "name"
            yield f"Machine {machine} has the {form} {other}, not {name}. They must be equal."


def _internal_names(machine: Host) -> str:
    names = values(machine.addresses, INTERNAL_DNS)
    return f"{INTERNAL_DNS} {listing(names)}" if names else f"no {INTERNAL_DNS} yet"


def _is_localhost(name: str) -> bool:
    return name.partition(".")[0] in ("localhost", "localhost4", "localhost6")


def _family(ip: str) -> str:
    return "IPv6" if ":" in ip else "IPv4"
