"""Which Machine vouches for a node. Each returns its checks, and the Machine if they all pass."""

from approver.model.address import INTERNAL_DNS, Address
from approver.model.facts import Known, Unknown
from approver.model.machine import Machine
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, listing, unverified
from approver.rules.view import View

Search = tuple[list[Check], Machine | None]


def by_internal_dns(view: View) -> Search:
    """Exactly one live Machine lists the name as an InternalDNS address."""
    wanted = f"a Machine with InternalDNS {view.name}"
    if isinstance(view.machines, Unknown):
        return [unverified(wanted, view.machines)], None
    address = Address(INTERNAL_DNS, view.name)
    named = [machine for machine in view.machines.value if address in machine.addresses]
    live = [machine for machine in named if machine.is_live]
    if named and not live:
        wanted = "a Machine that has not failed and is not being deleted"
        return [Check(False, Reason.MACHINE_NOT_LIVE, wanted, listing(named))], None
    return _only_one(live, wanted)


def by_node_ref(view: View) -> Search:
    """Exactly one live Machine's nodeRef names the node or, if no live one does, one other's.

    A node that is being drained still has logs to serve.
    """
    wanted = f"a Machine with nodeRef {view.name}"
    if isinstance(view.machines, Unknown):
        return [unverified(wanted, view.machines)], None
    return _only_one(_linked_to(view.name, view.machines.value), wanted)


def check_node_ref_not_stolen(view: View) -> list[Check]:
    """Cluster API sets nodeRef by the providerID that a Node reports, and a Node can report any."""
    machines = view.machines.value if isinstance(view.machines, Known) else ()
    owners = [machine for machine in machines if machine.has_name(view.name)]
    linked = _linked_to(view.name, machines)
    if not (owners and linked) or any(machine.has_name(view.name) for machine in linked):
        return []
    wanted = f"the nodeRef on the Machine that has the name {view.name} ({listing(owners)})"
    return [Check(False, Reason.IDENTITY_MISMATCH, wanted, f"it on Machine {listing(linked)}")]


def _linked_to(node: str, machines: tuple[Machine, ...]) -> list[Machine]:
    linked = [machine for machine in machines if node in machine.node_refs]
    return [machine for machine in linked if machine.is_live] or linked


def _only_one(machines: list[Machine], wanted: str) -> Search:
    match machines:
        case []:
            return [Check(False, Reason.NO_MACHINE, wanted, "none")], None
        case [machine] if machine.defect:
            seen = f"{machine}: {machine.defect}"
            return [Check(False, Reason.MALFORMED_MACHINE, "a Machine we can read", seen)], None
        case [machine]:
            return [Check(True, Reason.NO_MACHINE, wanted, str(machine))], machine
    seen = listing(sorted(map(str, machines)))
    return [Check(False, Reason.AMBIGUOUS_MACHINE, f"{wanted}, and only one", seen)], None
