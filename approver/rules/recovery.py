"""Client certificates: a known node has lost its own.

A running kubelet without a certificate always has a live request, but for about a minute between
two. So if the node's host answers for longer than that, and only one key asks, that key is the
kubelet's. Whoever holds just the bootstrap credential shows up as a second key.
"""

from msgspec.structs import replace

from approver.model.duration import format_duration
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.fields import format_time
from approver.model.machine import Machine, merge_mirrors
from approver.model.node import Node
from approver.model.request import Request
from approver.rules import machines
from approver.rules.questions import CaughtUp, LiveLease, LiveMachine, LiveNode, NodeLease
from approver.rules.reasons import Reason
from approver.rules.requesters import check_bootstrapper
from approver.rules.settling import Settling
from approver.rules.verdict import Check, Finding, Path, all_passed, conclude, listing, unverified
from approver.rules.view import LIVE_READ_MAX_AGE, Case, View

CATCH_UP_MAX_AGE = 10
LEASE_MAX_AGE = 50  # This early look only spares a hopeless period. A live read has the last word.


def judge_recovery(case: Case, request: Request, sound_so_far: bool) -> Finding:
    """These guards stand in for NodeExists, MachineTaken and OutsideWindow."""
    guards, machine = _check_lost_node(case, case.view)
    checks = [check_bootstrapper(request, case.policy, recovering=True), *guards]
    if not (sound_so_far and all_passed(checks)):
        return Finding(Path.RECOVERY, checks, machine)

    checks.append(_check_lease(case, case.ask(NodeLease(request.node), LEASE_MAX_AGE)))
    if all_passed(checks):
        settling = Settling(case, request, machine)
        checks += settling.checks
        if all_passed(checks):
            checks.append(_check_caught_up(case, settling.end))
        if all_passed(checks):
            return conclude(Path.RECOVERY, checks + _check_live(case, machine, settling), machine)
    return Finding(Path.RECOVERY, checks, machine)


def _check_lost_node(case: Case, view: View) -> tuple[list[Check], Machine | None]:
    if isinstance(view.node, Unknown):
        return [unverified("a Node that has gone silent", view.node)], None
    node = view.node.value if isinstance(view.node, Known) else None
    checks = [
        # Without a Node, a kubelet that still has its certificate would not contest.
        Check(
            node is not None and not node.deleting,
            Reason.NODE_GONE,
            "a Node that is not being deleted",
            "none" if node is None else "one that is" if node.deleting else "one",
        )
    ]
    if node is not None:
        checks.append(_check_silent(case, node))
    found, machine = machines.by_internal_dns(view)
    checks += found
    if machine is not None:
        # If another Node has taken the Machine, that is the cause, and a missing Node its effect.
        is_taken = bool(machine.node_refs) and view.name not in machine.node_refs
        checks.insert(0 if is_taken else len(checks), check_same_instance(view.name, node, machine))
    return [case.unless_waived(check) for check in checks], machine


def _check_silent(case: Case, node: Node) -> Check:
    silence = case.policy.node_recovery.min_silence
    wanted = f"Ready Unknown, and no heartbeat for {format_duration(silence)}"
    if node.ready != "Unknown" or node.heartbeat is None:
        return Check(False, Reason.NODE_ALIVE, wanted, f"Ready {node.ready or 'not reported'}")
    return Check(
        not case.is_before(node.heartbeat + silence),
        Reason.NODE_ALIVE,
        wanted,
        f"the last heartbeat at {format_time(node.heartbeat)}",
    )


def check_same_instance(name: str, node: Node | None, machine: Machine) -> Check:
    ids = {each.provider_id.lower() for each in (node, machine) if each and each.provider_id}
    return Check(
        machine.node_refs == (name,) and len(ids) <= 1,
        Reason.IDENTITY_MISMATCH,
        "a Machine whose nodeRef names this Node, with the same providerID",
        f"nodeRef {listing(machine.node_refs)} and providerID {listing(sorted(ids))}",
    )


def _check_caught_up(case: Case, period_end: float) -> Check:
    """A frozen watch looks just like a period in which nobody else asked."""
    wanted = "the requests read afresh after the period"
    caught_up = case.ask(CaughtUp(), CATCH_UP_MAX_AGE, since=period_end)
    if isinstance(caught_up, Unknown):
        return unverified(wanted, caught_up)
    return Check(True, Reason.UNVERIFIED, wanted, "no other key")


def _check_live(case: Case, machine: Machine | None, settling: Settling) -> list[Check]:
    """The guards once more, on consistent reads."""
    view = case.view
    lease = _check_lease(case, case.ask(LiveLease(view.name), LIVE_READ_MAX_AGE))
    node = case.ask(LiveNode(view.name), LIVE_READ_MAX_AGE)
    live = replace(view, node=node, machines=_read_live(case, machine))
    guards, live_machine = _check_lost_node(case, live)
    if failures := [check for check in (*guards, lease) if not check.passed]:
        return failures
    waived = [check for check in (*guards, lease) if check.waived]
    same = _uid(node) == _uid(view.node) and settling.still_answers_for(live, live_machine)
    wanted = "the same Node, Machine and address in consistent reads"
    return [*waived, Check(same, Reason.IDENTITY_MISMATCH, wanted, "those" if same else "others")]


def _read_live(case: Case, machine: Machine | None) -> Known[tuple[Machine, ...]] | Unknown:
    copies = (machine.copies or (machine,)) if machine else ()
    questions = [LiveMachine(each.api_version, each.namespace, each.name) for each in copies]
    answers = [case.ask(question, LIVE_READ_MAX_AGE) for question in questions]
    found = []
    for copy, answer in zip(copies, answers, strict=True):
        if isinstance(answer, Unknown):
            return answer
        if isinstance(answer, Absent) or answer.value.uid != copy.uid:
            return Unknown(f"Machine {copy} is gone, which our watch has yet to tell")
        found.append(answer.value)
    return Known(merge_mirrors(found))


def _check_lease(case: Case, renewal: Fact[float]) -> Check:
    silence = case.policy.node_recovery.min_silence
    wanted = f"no renewal of its Lease for {format_duration(silence)}"
    match renewal:
        case Unknown() as unknown:
            return unverified(wanted, unknown)
        case Absent(why):
            return Check(True, Reason.NODE_ALIVE, wanted, why)
        case Known(renewed):
            silent = not case.is_before(renewed + silence)
            seen = f"its Lease renewed at {format_time(renewed)}" if silent else "a recent one"
            return case.unless_waived(Check(silent, Reason.NODE_ALIVE, wanted, seen))


def _uid(node: Fact[Node]) -> str | None:
    return node.value.uid if isinstance(node, Known) else None
