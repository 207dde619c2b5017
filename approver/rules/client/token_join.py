"""The rule for a new node that asks with a host token, which an administrator made for its name."""

from approver.model.address import Names
from approver.model.facts import Known, Unknown
from approver.model.pkcs10 import ParsedCsr
from approver.model.policy import TOKEN_USER
from approver.model.proof import Proof, host_token_group
from approver.model.request import NODE_PREFIX, Kind, Request
from approver.rules.checks import Check, all_passed, failed, passed
from approver.rules.client.join import check_no_node, check_no_node_live, check_not_linked
from approver.rules.client.own_token import check_has_no_token
from approver.rules.client.past_certificates import history_for_a_token, history_unread
from approver.rules.client.proof import NEW_TOKEN, check_host, check_one_key_has_proof
from approver.rules.context import RuleContext
from approver.rules.next_step import NODE, RESET_IT, command, next_step
from approver.rules.reasons import Reason
from approver.rules.requesters import KUBEADM_BOOTSTRAPPERS
from approver.rules.shape import NODES_GROUP
from approver.rules.tokens import token_holder
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed

_TURN_ON = "If your hosts join with such tokens, set nodeClientCert.hostTokens to true."
_MAKE_A_TOKEN = next_step("Join the host with the command from:", NEW_TOKEN)
_USE_ITS_NAME = (
    f"If the host was joined without --node-name, {RESET_IT}, and join it with the whole command "
    "that came with the token. Otherwise someone else has the token: delete it."
)
_REPLACE = next_step(
    "If the Node is healthy, another host is using its name. If its host was reinstalled, this "
    "deletes the Node with its labels and pods, and makes a new token:",
    command("token", "create", NODE, "--replace"),
)


def judge_token_join(context: RuleContext, request: Request) -> RuleResult:
    if not (token := _check_token(context, request)).passed:
        return RuleResult(RuleName.TOKEN_JOIN, [token])
    name, view = request.node, context.view
    host_checks, host = check_host(context)
    checks = [token, check_no_node(name, view.node, f"Node {name} does not exist yet", _REPLACE)]
    checks += host_checks
    machine = None if host is view.listed else host
    if machine is not None:
        checks.append(check_not_linked(machine))
    if context.preconditions_passed and all_passed(checks):
        checks += check_has_no_token(context, machine) if machine else []
        checks += _check_unused(context, request), check_one_key_has_proof(context, request)
        if all_passed(checks):
            checks.append(check_no_node_live(context, _REPLACE))
            return grant_if_all_passed(RuleName.TOKEN_JOIN, checks, host, proof=Proof.HOST_TOKEN)
    return RuleResult(RuleName.TOKEN_JOIN, checks, host, proof=Proof.HOST_TOKEN)


def request_with_new_token(node: str, now: float) -> Request:
    """What a kubelet would file with a host token that does not exist yet."""
    return Request(
        name="",
        uid=node,
        version="",
        kind=Kind.CLIENT,
        node=node,
        created=now,
        requester=TOKEN_USER + "000000",
        groups=frozenset({KUBEADM_BOOTSTRAPPERS, host_token_group(node)}),
        usages=frozenset({"digital signature", "client auth"}),
        content=ParsedCsr(Names((NODE_PREFIX + node,), (NODES_GROUP,)), key=""),
        host_token_for=node,
    )


def _check_token(context: RuleContext, request: Request) -> Check:
    wanted = f"The request was filed with a host token for {request.node}"
    if not context.policy.node_client_cert.host_tokens:
        seen = "The request was filed with a host token, and nodeClientCert.hostTokens is not set"
        return failed(Reason.UNKNOWN_REQUESTER, wanted, seen, _TURN_ON)
    holder = token_holder(request, context.policy)
    if holder == request.node:
        return passed(wanted, if_failed=Reason.WRONG_TOKEN)
    if holder:
        seen = f"The host token {request.token_id} is for {holder}, but asks for {request.node}"
        return failed(Reason.WRONG_TOKEN, wanted, seen, _USE_ITS_NAME)
    seen = (
        f"The requester {request.requester} has a host token's group, but is not a bootstrap token "
        "with exactly one such group, which names a node"
    )
    return failed(Reason.WRONG_TOKEN, wanted, seen, _MAKE_A_TOKEN)


def _check_unused(context: RuleContext, request: Request) -> Check:
    wanted = f"No other key was approved for the token {request.token_id}"
    seen = f"Another key was approved for the token {request.token_id}"
    for other in context.approved_clients:
        if other.requester == request.requester and other.key != request.key:
            return failed(Reason.TOKEN_USED, wanted, f"{seen}, in {other.name}")
    history = history_for_a_token(context)
    if isinstance(history, Unknown):
        return history_unread(wanted, history)
    used = history.value.token_keys if isinstance(history, Known) else ()
    if any(user == request.requester and key != request.key for user, key in used):
        return failed(Reason.TOKEN_USED, wanted, f"{seen}, as the history shows")
    return passed(wanted, if_failed=Reason.TOKEN_USED)
