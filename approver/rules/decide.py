"""Decides all of one node's requests together. This is the entry point of the rules."""

import math
from collections import defaultdict

from approver.model.duration import MINUTE
from approver.model.facts import Now, Unknown
from approver.model.pkcs10 import Content
from approver.model.policy import Policy
from approver.model.request import Kind, Request, State
from approver.rules.checks import all_passed, failed, unverified
from approver.rules.client.judge import judge_client
from approver.rules.context import RuleContext
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node
from approver.rules.serving.judge import judge_serving
from approver.rules.shape import check_shape, has_subject
from approver.rules.verdict import Action, Decision, Path, RuleResult, Verdict
from approver.rules.view import View
from approver.rules.waiting import find_waits
from approver.rules.waivers import NO_WAIVERS, Waivers

SIGNER_GRACE = MINUTE
MAX_JUDGED = 128  # For each node, kind and requester, so that one noisy node delays no other.

_FINAL_STATES = {
    State.ISSUED: Reason.ISSUED,
    State.DENIED: Reason.DENIED,
    State.FAILED: Reason.SIGNING_FAILED,
}
_NO_GRANT = failed(Reason.UNVERIFIED, "A rule grants the request", "No rule granted the request")
_TOO_MANY = failed(
    Reason.UNVERIFIED,
    f"The request is among its requester's newest {MAX_JUDGED} for this node",
    f"The request was not checked, because its requester has {MAX_JUDGED} newer ones pending",
)


def decide(view: View, policy: Policy, now: Now, waivers: Waivers = NO_WAIVERS) -> Decision:
    """A pure function: it does no I/O and reads no clock."""
    context = RuleContext(view, policy, now, waivers)
    newest_first = sorted(view.requests, key=lambda each: (each.created, each.seen), reverse=True)
    verdicts, waits = [], []
    for kind in (Kind.CLIENT, Kind.SERVING):
        if requests := [each for each in newest_first if each.kind is kind]:
            of_kind = _judge_in_order(context, requests)
            verdicts += of_kind
            waits += find_waits(context, of_kind)
    needs = tuple(context.needs)
    return Decision(view.name, tuple(verdicts), tuple(waits), needs, context.requeue_after)


def _judge_in_order(context: RuleContext, newest_first: list[Request]) -> list[Verdict]:
    """A kubelet that asks again has dropped its old key, so only the newest good request counts.

    Timestamps have whole seconds, so requests from the same second are equally new.
    """
    verdicts = []
    newest_approved = -math.inf
    newest_from: dict[str, float] = {}
    judged: dict[str, int] = defaultdict(int)
    for request in newest_first:
        asked_again = newest_from.setdefault(request.requester, request.created) > request.created
        if request.state is not State.PENDING:
            verdict = _ignore(request, _reason_for_state(context, request))
        elif request.is_abandoned(context.now):
            verdict = _ignore(request, Reason.ABANDONED)
        elif request.created < newest_approved or (
            asked_again and not request.is_live(context.now.server)
        ):
            verdict = _ignore(request, Reason.SUPERSEDED)
        else:
            judged[request.requester] += 1
            is_over_limit = judged[request.requester] > MAX_JUDGED
            verdict = _hold_unchecked(request) if is_over_limit else _judge(context, request)
        if verdict.action is Action.APPROVE or request.approved is not None:
            newest_approved = max(newest_approved, request.created)
        verdicts.append(verdict)
    return verdicts


def _judge(context: RuleContext, request: Request) -> Verdict:
    context.begin_request(request)
    context.preconditions += check_shape(request)
    is_client = request.kind is Kind.CLIENT
    if is_client and is_the_node(request) and context.preconditions_passed:
        return _ignore(request, Reason.NOT_OURS)
    if why := context.view.requests_stale_reason:
        wanted = "The approver has seen all of the node's requests"
        context.preconditions.append(unverified(wanted, "CSRs could not be read", Unknown(why)))

    if not (isinstance(request.content, Content) and has_subject(request)):
        result = RuleResult(_first_path(request), [])
    elif is_client:
        result = judge_client(context, request)
    else:
        result = judge_serving(context, request, request.content.names)

    result = result.after(context.preconditions)
    if result.passed:
        return Verdict(request, Action.APPROVE, Reason.APPROVED, result)
    if all_passed(result.checks):
        result = result.after([_NO_GRANT])
    first_failure = next(check for check in result.checks if not check.passed)
    return Verdict(request, Action.HOLD, first_failure.reason, result)


def _hold_unchecked(request: Request) -> Verdict:
    result = RuleResult(_first_path(request), [_TOO_MANY])
    return Verdict(request, Action.HOLD, _TOO_MANY.reason, result)


def _first_path(request: Request) -> Path:
    return Path.JOIN if request.kind is Kind.CLIENT else Path.MACHINE


def _reason_for_state(context: RuleContext, request: Request) -> Reason:
    if request.state is State.APPROVED:
        in_time = context.is_before((request.approved or request.created) + SIGNER_GRACE)
        return Reason.ISSUING if in_time else Reason.NOT_ISSUED
    return _FINAL_STATES[request.state]


def _ignore(request: Request, reason: Reason) -> Verdict:
    return Verdict(request, Action.IGNORE, reason)
