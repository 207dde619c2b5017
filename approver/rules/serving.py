"""Serving certificates: any one path suffices, and the cheapest is tried first."""

from approver.model.pkcs10 import Names
from approver.model.request import Request
from approver.rules import machines
from approver.rules.policy import judge_by_policy
from approver.rules.reasons import Reason
from approver.rules.renewal import judge_renewal
from approver.rules.requesters import check_node_asks
from approver.rules.verdict import (
    Check,
    Finding,
    Path,
    all_passed,
    check_enabled,
    conclude,
    listing,
)
from approver.rules.view import Case


def judge_serving(case: Case, request: Request, names: Names, sound_so_far: bool) -> Finding:
    checks = [
        check_enabled(
            case.policy.node_serving_cert.disabled, "nodeServingCert", Reason.SERVING_FLOW_DISABLED
        ),
        check_node_asks(request),
        *machines.check_node_ref_not_stolen(case.view),
    ]
    best = _judge_by_machine(case, names)
    # Nobody but the node itself, with a sound request, can make us dial it.
    if not best.passed and sound_so_far and all_passed(checks):
        best = _either(best, judge_by_policy(case, request, names, best.machine))
        if not best.passed:
            best = _either(best, judge_renewal(case, names))
    return best.after(checks)


def _either(refused: Finding, other: Finding | None) -> Finding:
    """The other path if it passes; else all that is wrong with both. None is a path that is off."""
    if other is None:
        return refused
    # Where the policy is all that there is, the lack of a Machine is no fault.
    if other.passed or (other.path is Path.POLICY and refused.machine is None):
        return other
    return Finding(refused.path, refused.checks + other.checks, refused.machine)


def _judge_by_machine(case: Case, names: Names) -> Finding:
    checks, machine = machines.by_node_ref(case.view)
    if machine is None:
        return Finding(Path.MACHINE, checks)
    missing = machine.lacks(names).sans
    listed = Check(
        not missing,
        Reason.ADDRESS_MISMATCH,
        f"every SAN among the Machine's addresses ({listing(machine.addresses)})",
        f"that it lacks {listing(missing)}" if missing else listing(names.sans),
    )
    return conclude(Path.MACHINE, [*checks, listed], machine)
