"""Client certificates: a new node joins. One that was here before is a matter of recovery."""

from approver.model.duration import format_duration
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.policy import RecoveryMode
from approver.model.request import Request
from approver.rules import machines
from approver.rules.contest import check_no_rival, check_not_passed_over
from approver.rules.questions import LiveNode
from approver.rules.reasons import Reason
from approver.rules.recovery import judge_recovery
from approver.rules.requesters import check_bootstrapper
from approver.rules.verdict import (
    Check,
    Finding,
    Path,
    all_passed,
    check_enabled,
    conclude,
    listing,
    unverified,
)
from approver.rules.view import LIVE_READ_MAX_AGE, Case

CLOCK_SKEW = 10  # A Machine in another cluster was stamped by another clock.


def judge_client(case: Case, request: Request, sound_so_far: bool) -> Finding:
    enabled = check_enabled(
        case.policy.node_client_cert.disabled, "nodeClientCert", Reason.CLIENT_FLOW_DISABLED
    )
    checks = [enabled, *check_not_passed_over(case, request)]
    sound_so_far = sound_so_far and all_passed(checks)
    finding = _judge_join(case, request, sound_so_far)
    if case.policy.node_recovery.mode is RecoveryMode.GUARDED and _was_here_before(case, finding):
        finding = judge_recovery(case, request, sound_so_far)
    return finding.after(checks)


def _was_here_before(case: Case, join: Finding) -> bool:
    if join.machine is None and case.waivers.cover(Reason.NODE_GONE, case.view.name):
        return True  # Neither a Node nor a Machine is left to say so, but an administrator does.
    return isinstance(case.view.node, Known) or bool(join.machine and join.machine.node_refs)


def _judge_join(case: Case, request: Request, sound_so_far: bool) -> Finding:
    machine_checks, machine = machines.by_internal_dns(case.view)
    checks = [
        check_bootstrapper(request, case.policy),
        _check_no_node(case.view.node, "no Node of that name"),
        *machine_checks,
    ]
    if machine is not None:
        checks += map(case.unless_waived, _check_machine_is_new(case, request, machine))
    if any(check.waived for check in checks):  # A second key is borne only inside the window.
        checks.append(check_no_rival(case, request))
    if sound_so_far and all_passed(checks):
        # Our watch may be frozen, and a second certificate for a Node is a stolen identity.
        live = case.ask(LiveNode(request.node), LIVE_READ_MAX_AGE)
        checks.append(_check_no_node(live, "no Node of that name in a consistent read"))
        # Reported, not refused: a kubelet that restarts asks twice.
        second = (each for each in case.other_keys(request) if each.is_live(case.now.server))
        return conclude(Path.JOIN, checks, machine, tuple(second))
    return Finding(Path.JOIN, checks, machine)


def _check_no_node(node: Fact[Node], wanted: str) -> Check:
    if isinstance(node, Unknown):
        return unverified(wanted, node)
    absent = isinstance(node, Absent)
    return Check(absent, Reason.NODE_EXISTS, wanted, "none" if absent else "the Node exists")


def _check_machine_is_new(case: Case, request: Request, machine: Machine) -> list[Check]:
    window, delay = case.policy.node_client_cert.window, request.created - machine.created
    return [
        Check(
            not machine.node_refs,
            Reason.MACHINE_TAKEN,
            "no nodeRef on the Machine",
            listing(machine.node_refs),
        ),
        Check(
            -CLOCK_SKEW <= delay <= window,
            Reason.OUTSIDE_WINDOW,
            f"a request from {CLOCK_SKEW}s before to {format_duration(window)} after the Machine "
            "was made (nodeClientCert.window)",
            f"{format_duration(delay)} {'before' if delay < 0 else 'after'}",
        ),
    ]
