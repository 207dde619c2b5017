"""One node's requests, decided together."""

import math
from collections import defaultdict

from approver.model.duration import MINUTE
from approver.model.facts import Now, Unknown
from approver.model.pkcs10 import Content
from approver.model.policy import Policy
from approver.model.request import Kind, Request, State
from approver.rules.client import judge_client
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node
from approver.rules.serving import judge_serving
from approver.rules.shape import check_shape, has_subject
from approver.rules.verdict import Action, Decision, Finding, Path, Verdict, all_passed, unverified
from approver.rules.view import Case, View
from approver.rules.waiting import find_waits
from approver.rules.waivers import NO_WAIVERS, Waivers

SIGNER_GRACE = MINUTE
MAX_JUDGED = 128  # For each node, kind and requester: one noisy node must not hold up the rest.

_SETTLED = {
    State.ISSUED: Reason.ISSUED,
    State.DENIED: Reason.DENIED,
    State.FAILED: Reason.SIGNING_FAILED,
}


def decide(view: View, policy: Policy, now: Now, waivers: Waivers = NO_WAIVERS) -> Decision:
    case = Case(view, policy, now, waivers)
    newest_first = sorted(view.requests, key=lambda each: (each.created, each.seen), reverse=True)
    verdicts, waits = [], []
    for kind in (Kind.CLIENT, Kind.SERVING):
        if requests := [each for each in newest_first if each.kind is kind]:
            coalesced = _coalesce(case, requests)
            verdicts += coalesced
            waits += find_waits(case, coalesced)
    return Decision(view.name, tuple(verdicts), tuple(waits), tuple(case.needs), case.look_again)


def _coalesce(case: Case, newest_first: list[Request]) -> list[Verdict]:
    """A kubelet that asks again has dropped its old key, so only the newest good request counts.

    Timestamps have whole seconds: requests that share one are equally new.
    """
    verdicts = []
    newest_approved = -math.inf
    newest_from: dict[str, float] = {}
    judged: dict[str, int] = defaultdict(int)
    for request in newest_first:
        asked_again = newest_from.setdefault(request.requester, request.created) > request.created
        if request.state is not State.PENDING:
            verdict = _ignore(request, _settled(case, request))
        elif request.is_abandoned(case.now):
            verdict = _ignore(request, Reason.ABANDONED)
        elif request.created < newest_approved or (
            asked_again and not request.is_live(case.now.server)
        ):
            verdict = _ignore(request, Reason.SUPERSEDED)
        else:
            judged[request.requester] += 1
            is_one_too_many = judged[request.requester] > MAX_JUDGED
            verdict = _put_off(request) if is_one_too_many else _judge(case, request)
        if verdict.action is Action.APPROVE or request.approved is not None:
            newest_approved = max(newest_approved, request.created)
        verdicts.append(verdict)
    return verdicts


def _judge(case: Case, request: Request) -> Verdict:
    case.turn_to(request)
    is_client = request.kind is Kind.CLIENT
    checks = check_shape(request)
    if is_client and is_the_node(request) and all_passed(checks):
        return _ignore(request, Reason.NOT_OURS)
    if doubt := case.view.requests_doubt:
        checks.append(unverified("to have seen all of the node's requests", Unknown(doubt)))

    if not (isinstance(request.content, Content) and has_subject(request)):
        finding = Finding(Path.JOIN if is_client else Path.MACHINE, [])
    elif is_client:
        finding = judge_client(case, request, all_passed(checks))
    else:
        finding = judge_serving(case, request, request.content.names, all_passed(checks))

    finding = finding.after(checks)
    if finding.passed:
        return Verdict(request, Action.APPROVE, Reason.APPROVED, finding)
    if all_passed(finding.checks):
        finding = finding.after([unverified("a rule that grants it", Unknown("none did"))])
    first_failure = next(check for check in finding.checks if not check.passed)
    return Verdict(request, Action.HOLD, first_failure.reason, finding)


def _put_off(request: Request) -> Verdict:
    crowd = Unknown(f"its requester has {MAX_JUDGED} newer ones open")
    path = Path.JOIN if request.kind is Kind.CLIENT else Path.MACHINE
    finding = Finding(path, [unverified("to judge it", crowd)])
    return Verdict(request, Action.HOLD, Reason.UNVERIFIED, finding)


def _settled(case: Case, request: Request) -> Reason:
    if request.state is State.APPROVED:
        in_time = case.is_before((request.approved or request.created) + SIGNER_GRACE)
        return Reason.ISSUING if in_time else Reason.NOT_ISSUED
    return _SETTLED[request.state]


def _ignore(request: Request, reason: Reason) -> Verdict:
    return Verdict(request, Action.IGNORE, reason)
