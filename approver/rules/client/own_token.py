"""With `nodeClientCert.bindTokens`, a node can join only with the token made for its Machine."""

import re

from approver.model.facts import Absent, Known, Unknown
from approver.model.host import Host
from approver.model.request import Request
from approver.rules.checks import Check, a_few, check_that, failed, passed, unverified
from approver.rules.context import ANSWER_MAX_AGE, RuleContext
from approver.rules.questions import AllJoinTokens, JoinToken
from approver.rules.reasons import Reason

_TOKEN_USER = re.compile(r"system:bootstrap:([a-z0-9]{6})")


def check_is_a_token(context: RuleContext, request: Request) -> list[Check]:
    """Empty unless joins are bound to tokens."""
    if not context.policy.node_client_cert.bind_tokens:
        return []
    wanted = "The requester is a bootstrap token"
    seen = f"The requester {request.requester} is no bootstrap token (nodeClientCert.bindTokens)"
    return [check_that(bool(_token_id(request)), Reason.WRONG_TOKEN, wanted, seen)]


def check_own_token(context: RuleContext, request: Request, host: Host) -> list[Check]:
    """Empty unless joins are bound to tokens. It reads nothing until the other checks pass."""
    if not context.policy.node_client_cert.bind_tokens:
        return []
    machine = next(each for each in host.copies or (host,) if each.object_names)
    is_own = _check_machine_has_token(context, machine, _token_id(request))
    if not is_own.passed:
        return [is_own]
    return [is_own, _check_not_shared(context, machine, _token_id(request))]


def _check_machine_has_token(context: RuleContext, machine: Host, used: str) -> Check:
    wanted = f"The token {used} is the one in the KubeadmConfig of Machine {machine}"
    if not machine.bootstrap_config:
        seen = f"Machine {machine} has no join token, because it names no KubeadmConfig"
        return failed(Reason.NO_JOIN_TOKEN, wanted, seen)
    config = f"KubeadmConfig {machine.namespace}/{machine.bootstrap_config}"
    question = JoinToken(machine.kind, machine.namespace, machine.bootstrap_config)
    match context.ask(question, ANSWER_MAX_AGE):
        case Unknown() as unknown:
            return unverified(wanted, f"{config} could not be read", unknown)
        case Absent():
            return unverified(wanted, f"{config} could not be read", Unknown("it does not exist"))
        case Known(""):
            return failed(Reason.NO_JOIN_TOKEN, wanted, f"{config} has no join token")
        case Known(own):
            seen = f"The request was filed with the token {used}, which is not the one in {config}"
            return check_that(own == used, Reason.WRONG_TOKEN, wanted, seen)


def _check_not_shared(context: RuleContext, machine: Host, used: str) -> Check:
    wanted = f"No other Machine has the token {used}"
    question = AllJoinTokens(machine.kind)
    answer = context.ask(question, ANSWER_MAX_AGE)
    if isinstance(answer, Known) and not (
        machine.uid in answer.value.by_id.get(used, ())
        and answer.value.configs.issuperset(context.view.bootstrap_configs())
    ):  # It is older than this Machine's token, or than another Machine.
        context.ask(question, ANSWER_MAX_AGE, since=answer.value.read_until)
        answer = Unknown("the tokens are being read again")
    if not isinstance(answer, Known):
        problem = "The other Machines' KubeadmConfigs could not be read"
        return unverified(wanted, problem, Unknown(answer.why))
    if others := [name for uid, name in answer.value.by_id[used].items() if uid != machine.uid]:
        return failed(
            Reason.SHARED_TOKEN, wanted, f"Machine {a_few(others)} has the token {used} too"
        )
    return passed(wanted, if_failed=Reason.SHARED_TOKEN)


def _token_id(request: Request) -> str:
    match = _TOKEN_USER.fullmatch(request.requester)
    return match[1] if match else ""
