"""Which Machine vouches for a node. Each returns its checks, and the Machine if they all pass."""

from approver.model.address import INTERNAL_DNS, Address
from approver.model.facts import Unknown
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
    named = [machine for machine in view.machines.value if view.name in machine.node_refs]
    return _only_one([machine for machine in named if machine.is_live] or named, wanted)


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
