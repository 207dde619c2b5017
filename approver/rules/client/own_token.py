"""A Machine that has a bootstrap token accepts only that one, and no other host accepts it."""

from msgspec.structs import replace

from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.host import Host
from approver.model.policy import BindTokens
from approver.model.request import Request
from approver.rules.checks import Check, a_few, check_that, failed, passed, unverified
from approver.rules.context import ANSWER_MAX_AGE, RuleContext
from approver.rules.next_step import APPROVE_WITH_KUBECTL, next_step
from approver.rules.questions import TOKENS_FORBIDDEN, AllJoinTokens, Answer, JoinToken, Question
from approver.rules.reasons import Reason

FORBIDDEN_FOR = 5

_LIST_THE_NAME = next_step(
    "Without a token, the Machine must list the node's name as an InternalDNS address. Wait for "
    "that, or check the request yourself and run:",
    APPROVE_WITH_KUBECTL,
)
_USE_A_NEW_TOKEN = (
    "That Machine's host, or whoever has its token, may be asking for this node's name. If this "
    "is the node's own kubelet, give it a token of its own, from: kubeadm token create"
)


def check_is_a_token(context: RuleContext, request: Request) -> list[Check]:
    """Empty unless every join must be bound to a token."""
    if _mode(context) is not BindTokens.ALWAYS:
        return []
    wanted = "The requester is a bootstrap token"
    seen = f"The requester {request.requester} is no bootstrap token (nodeClientCert.bindTokens)"
    return [check_that(bool(request.token_id), Reason.WRONG_TOKEN, wanted, seen)]


def check_own_token(context: RuleContext, request: Request, host: Host) -> list[Check]:
    """Empty if the join is not bound to a token, so that the host must show that it asks."""
    if not context.view.binds_tokens:
        return []
    machine = _of_cluster_api(host)
    is_own = _check_machine_has_token(context, request, machine)
    if is_own.reason is Reason.NO_JOIN_TOKEN and _mode(context) is BindTokens.AUTO:
        # Without an InternalDNS address, only its token can match a Machine to the node.
        if host.has_internal_dns(request.node):
            return []
        return [replace(is_own, own_step=_LIST_THE_NAME)]
    if not is_own.passed:
        return [is_own]
    return [is_own, *_check_other_machines(context, request.token_id, machine, is_own=True)]


def check_not_anothers_token(
    context: RuleContext, request: Request, host: Host | None
) -> list[Check]:
    """For a request that is not bound to its host's own token."""
    used = request.token_id
    if not (context.view.binds_tokens and used and any(context.view.bootstrap_configs())):
        return []
    return _check_other_machines(context, used, host, is_own=False)


def check_has_no_token(context: RuleContext, host: Host) -> list[Check]:
    """For a request with a host token."""
    machine = _of_cluster_api(host)
    if not machine.bootstrap_config:
        return []
    wanted = f"Machine {machine} has no join token of its own"
    config = f"KubeadmConfig {machine.namespace}/{machine.bootstrap_config}"
    answer = _ask(context, JoinToken(machine.namespace, machine.bootstrap_config))
    if not isinstance(answer, Known):
        why = Unknown(answer.why or "it does not exist")
        return [unverified(wanted, f"{config} could not be read", why)]
    seen = f"The request was filed with a host token, but the Machine has its own in {config}"
    return [check_that(not answer.value, Reason.WRONG_TOKEN, wanted, seen)]


def _of_cluster_api(host: Host) -> Host:
    return next((each for each in host.copies if each.object_names), host)


def _check_machine_has_token(context: RuleContext, request: Request, machine: Host) -> Check:
    used = request.token_id
    wanted = f"The token {used} is the one in the KubeadmConfig of Machine {machine}"
    if not machine.bootstrap_config:
        seen = f"Machine {machine} has no join token, because it names no KubeadmConfig"
        return failed(Reason.NO_JOIN_TOKEN, wanted, seen)
    config = f"KubeadmConfig {machine.namespace}/{machine.bootstrap_config}"
    question = JoinToken(machine.namespace, machine.bootstrap_config)
    answer = _ask(context, question)
    if answer == TOKENS_FORBIDDEN and _mode(context) is BindTokens.AUTO:
        return failed(Reason.NO_JOIN_TOKEN, wanted, f"{config} could not be read: {answer.why}")
    match answer:
        case Unknown() | Absent():
            why = Unknown(answer.why or "it does not exist")
            return unverified(wanted, f"{config} could not be read", why)
        case Known(""):
            return failed(Reason.NO_JOIN_TOKEN, wanted, f"{config} has no join token")
        case Known(own):
            how = f"with the token {used}, which" if used else "with a credential that"
            seen = f"The request was filed {how} is not the one in {config}"
            return check_that(own == used, Reason.WRONG_TOKEN, wanted, seen)


def _check_other_machines(
    context: RuleContext, used: str, host: Host | None, is_own: bool
) -> list[Check]:
    wanted, question = f"No other Machine has the token {used}", AllJoinTokens()
    own = {each.uid for each in host.objects} if host else set()
    answer = _ask(context, question)
    if answer == TOKENS_FORBIDDEN and not is_own:
        return []
    if isinstance(answer, Known) and (
        (is_own and own.isdisjoint(answer.value.by_id.get(used, ())))
        or not answer.value.configs.issuperset(context.view.bootstrap_configs())
    ):  # It is older than this Machine's token, or than another Machine.
        context.ask(question, ANSWER_MAX_AGE, since=answer.value.read_until)
        answer = Unknown("the tokens are being read again")
    if not isinstance(answer, Known):
        problem = "The other Machines' KubeadmConfigs could not be read"
        return [unverified(wanted, problem, Unknown(answer.why))]
    holders = answer.value.by_id.get(used, {})
    others = [name for uid, name in holders.items() if uid not in own]
    if others and is_own:
        seen = f"Machine {a_few(others)} has the token {used} too"
        return [failed(Reason.SHARED_TOKEN, wanted, seen)]
    if others and own.isdisjoint(holders):
        seen = f"The request was filed with the token {used}, which is for Machine {a_few(others)}"
        return [failed(Reason.WRONG_TOKEN, wanted, seen, _USE_A_NEW_TOKEN)]
    if others:
        return []
    return [passed(wanted, if_failed=Reason.SHARED_TOKEN if is_own else Reason.WRONG_TOKEN)]


def _ask(context: RuleContext, question: Question[Answer]) -> Fact[Answer]:
    """A refusal is tried again sooner, since no event says that the permission has been granted."""
    answer = context.ask(question, ANSWER_MAX_AGE)
    if answer == TOKENS_FORBIDDEN and _mode(context) is BindTokens.ALWAYS:
        context.requeue_in(FORBIDDEN_FOR)
        context.ask(question, FORBIDDEN_FOR)
    return answer


def _mode(context: RuleContext) -> BindTokens:
    return context.policy.node_client_cert.bind_tokens
