"""The rule for a known node that asks with its recovery token, which is bound to its Node."""

from msgspec.structs import replace

from approver.model.facts import Fact, Known, Unknown
from approver.model.host import Host
from approver.model.node import Node
from approver.model.policy import RecoveryMode
from approver.model.proof import BoundNode, Proof
from approver.model.request import Request
from approver.rules.checks import (
    Check,
    all_passed,
    check_that,
    failed,
    not_made,
    passed,
    unverified,
)
from approver.rules.client.past_certificates import check_no_valid_certificate
from approver.rules.client.proof import NEW_TOKEN, check_host, check_one_key_has_proof
from approver.rules.client.recovery import (
    check_lease,
    check_no_heartbeat,
    check_node_exists,
    check_same_instance,
)
from approver.rules.context import RuleContext
from approver.rules.next_step import GET_CSR, RESET_IT, command, next_step, recover
from approver.rules.questions import RecentLease, RecentNode, RecoveryPolicy
from approver.rules.reasons import Reason
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed

_NAME_THE_ACCOUNT = (
    "If your nodes recover with tokens of this ServiceAccount, set the chart's agent.enabled to "
    "true, which sets nodeRecovery.serviceAccount. nodeClientCert.requesters cannot allow it."
)
_TURN_ON = next_step(
    "For nodes to recover by themselves, set nodeRecovery.mode to guarded. For only this one, run:",
    recover(),
)
_REVOKED = next_step(
    "Deleting a Node revokes its recovery tokens, so no waiver allows this request. If the host is "
    f"yours, {RESET_IT}. Once the Node is gone, join it with the command from:",
    NEW_TOKEN,
)
_RESTORE_THE_POLICY = next_step(
    "Without that policy, any node can get the recovery token of any other. Delete the "
    "ServiceAccount of nodeRecovery.serviceAccount, which revokes its tokens, and the pending "
    "requests. Then install the chart again, and check it with:",
    command("doctor"),
)
_NOT_THE_AGENTS = next_step(
    "The agent makes no such token. Find out who can get tokens of this ServiceAccount, or run "
    "pods as it. To see the request, run:",
    GET_CSR,
)
_ANOTHERS_TOKEN = (
    f"If that host was renamed, or made from a copy of the other node's disk, {RESET_IT}, and join "
    "it again. Otherwise treat the token's node as compromised."
)


def judge_token_recovery(context: RuleContext, request: Request) -> RuleResult:
    checks, bound = _check_token(context, request), request.bound_node
    if bound is None or not all_passed(checks):
        return RuleResult(RuleName.TOKEN_RECOVERY, checks)
    host_checks, host = check_host(context)
    checks += _check_node(context, context.view.node, bound, host) + host_checks
    if context.preconditions_passed and all_passed(checks):
        checks += _check_live(context, bound, host)
    if context.preconditions_passed and all_passed(checks):
        checks += check_no_valid_certificate(context), check_one_key_has_proof(context, request)
        return grant_if_all_passed(
            RuleName.TOKEN_RECOVERY, checks, host, proof=Proof.RECOVERY_TOKEN
        )
    return RuleResult(RuleName.TOKEN_RECOVERY, checks, host)


def _check_token(context: RuleContext, request: Request) -> list[Check]:
    recovery, name, bound = context.policy.node_recovery, request.node, request.bound_node
    if request.requester != recovery.token_user:
        wanted = "The requester is the ServiceAccount of recovery tokens"
        seen = f"The requester {request.requester} is not nodeRecovery.serviceAccount"
        return [failed(Reason.UNKNOWN_REQUESTER, wanted, seen, _NAME_THE_ACCOUNT)]
    if recovery.mode is not RecoveryMode.GUARDED:
        seen = "The request was filed with a recovery token, and nodeRecovery.mode is off"
        return [failed(Reason.NODE_EXISTS, "Recovery is turned on", seen, _TURN_ON)]
    assert recovery.service_account
    wanted = f"The request was filed with a recovery token of Node {name}"
    if bound is None:
        seen = f"The token of {recovery.service_account} is not bound to one Node, or is a pod's"
        is_own = failed(Reason.NO_PROOF, wanted, seen, _NOT_THE_AGENTS)
    elif bound.name != name:
        seen = f"The recovery token is that of Node {bound.name}, but asks for {name}"
        is_own = failed(Reason.WRONG_TOKEN, wanted, seen, _ANOTHERS_TOKEN)
    else:
        is_own = passed(wanted, if_failed=Reason.WRONG_TOKEN)
    is_guarded = _check_policy(context, recovery.service_account)
    if is_own.passed and not is_guarded.passed:
        context.requeue_in(RecoveryPolicy.max_age)  # No event says that the policy is back.
    return [is_guarded, is_own]


def _check_policy(context: RuleContext, service_account: str) -> Check:
    wanted = "An admission policy gives each node only its own recovery token"
    match context.ask_shared_read(RecoveryPolicy(service_account)):
        case Known(""):
            return passed(wanted, if_failed=Reason.UNVERIFIED)
        case Known(problem):
            return failed(Reason.UNVERIFIED, wanted, problem, _RESTORE_THE_POLICY)
        case _ if not context.view.can_dial:
            return not_made(wanted, if_failed=Reason.UNVERIFIED)
        case unread:
            problem = "The recovery tokens' admission policy could not be read"
            return unverified(wanted, problem, Unknown(unread.why))


def _check_node(
    context: RuleContext, fact: Fact[Node], bound: BoundNode, host: Host | None
) -> list[Check]:
    name, node = bound.name, fact.value if isinstance(fact, Known) else None
    exists = check_node_exists(name, fact)
    if node is None or not exists.passed:
        return [replace(exists, own_step=_REVOKED) if exists.reason is Reason.NODE_GONE else exists]
    wanted = f"The token is bound to the UID of Node {name}"
    seen = f"The token is bound to the UID {bound.uid}, but Node {name} has {node.uid}"
    is_same = check_that(node.uid == bound.uid, Reason.NODE_REPLACED, wanted, seen)
    checks = [exists, is_same, check_no_heartbeat(context, node)]
    if host is not None:
        checks.append(check_same_instance(name, node, host))
    return [context.unless_waived(check) for check in checks]


def _check_live(context: RuleContext, bound: BoundNode, host: Host | None) -> list[Check]:
    """The cache may be behind, and deleting a Node is how its tokens are revoked."""
    node = context.ask(RecentNode(bound.name), RecentNode.max_age)
    lease = check_lease(context, context.ask(RecentLease(bound.name), RecentLease.max_age))
    again = _check_node(context, node, bound, host) if node != context.view.node else []
    same = passed("A consistent read finds the same Node", if_failed=Reason.NODE_GONE)
    return [*([each for each in again if each.waived or not each.passed] or [same]), lease]
