"""The rule for a new node that the inventory lists.

A list has no creation time to bound a join, so the host must show that it is the one asking. Its
kubelet listens but has no certificate yet, so it has a pending CSR. If only one key asks for all of
the settle time, that key is the kubelet's.
"""

from approver.model.facts import Known, Unknown
from approver.model.inventory import ListedHost
from approver.model.request import Request
from approver.rules.checks import Check, all_passed, failed, not_made, passed
from approver.rules.client import host_port
from approver.rules.client.host_port import WAIVE_SILENCE, Answers
from approver.rules.client.join import check_no_node, check_no_node_live
from approver.rules.client.joining_host import IF_NOT_LISTENING
from approver.rules.client.own_api_server import check_kubelet_can_ask
from approver.rules.client.own_token import check_is_a_token, check_not_anothers_token
from approver.rules.client.past_certificates import IF_IT_HAS_ITS_IDENTITY, check_history
from approver.rules.client.proof import check_may_join_without_proof
from approver.rules.client.settle_time import SettleTime
from approver.rules.context import RuleContext
from approver.rules.hosts import is_listed
from approver.rules.next_step import RESET_IT, NextStep, next_step
from approver.rules.probing import DEFAULT_KUBELET_PORT, why_not_dialed
from approver.rules.questions import PROBE_INTERVAL, PortState
from approver.rules.reasons import Reason
from approver.rules.requesters import check_bootstrapper
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed

_NEW_KUBELET = "A kubelet without a certificate answers at an address that only this host has"
_NO_CERTIFICATE = "No address of the host shows a certificate"
_NO_NODE_CERTIFICATE = "No address of the host shows a node's certificate"

_IF_SILENT = next_step(
    "Its kubelet needs rotateCertificates and serverTLSBootstrap, and the approver needs a route "
    f"to port {DEFAULT_KUBELET_PORT}. If the host is off, someone else is asking for its name. If "
    "you cannot arrange a route or those settings,",
    WAIVE_SILENCE,
)
_IF_NO_ADDRESS = next_step(
    "In the inventory, give the host an IP address that is not shared, and that no Machine or "
    "other Node has. If a Node that has it no longer exists as a host, delete it. Or",
    WAIVE_SILENCE,
)
_IF_OTHER_CERTIFICATE = next_step(
    "A kubelet makes a certificate of its own unless serverTLSBootstrap is true. Set that, and "
    "restart the kubelet. Or",
    WAIVE_SILENCE,
)
_IF_ANOTHER_HOSTS = next_step(
    "The address seems to be another host's. If so, remove it from this host in the inventory. If "
    f"this host was renamed, {RESET_IT}, and delete its old Node, with its labels and pods."
)


def judge_listed_join(context: RuleContext, request: Request, host: ListedHost) -> RuleResult:
    node = context.view.node
    has_joined = isinstance(node, Known) or context.waivers.cover(Reason.NODE_GONE, host.name)
    checks = [
        check_bootstrapper(context, request, recovering=has_joined),
        check_no_node(host.name, node, f"Node {host} does not exist yet"),
        *check_is_a_token(context, request),
        *check_may_join_without_proof(context),
        is_listed(host),
    ]
    if context.preconditions_passed and all_passed(checks):
        checks += check_not_anothers_token(context, request, host)
    if context.preconditions_passed and all_passed(checks):
        settle_time = SettleTime(context, request)
        checks += settle_time.checks_with(*_HostChecks(context, request, host, settle_time).run())
        if all_passed(checks):
            checks.append(check_no_node_live(context))
            return grant_if_all_passed(RuleName.INVENTORY_JOIN, checks, host)
    return RuleResult(RuleName.INVENTORY_JOIN, checks, host)


class _HostChecks:
    """What the host must show. These checks can postpone the end of the settle time."""

    def __init__(
        self, context: RuleContext, request: Request, host: ListedHost, settle_time: SettleTime
    ) -> None:
        self._context, self._request = context, request
        self._host, self._settle_time = host, settle_time
        self._endpoints = host_port.endpoints_of(context.view, host)
        # Without a name, `recover` after an outage would hand out the names of hosts that are off.
        self._may_be_silent = context.waivers.cover_named_node(Reason.HOST_SILENT, host.name)
        self._may_have_certificate = context.waivers.cover(Reason.NODE_GONE, host.name)

    def run(self) -> list[Check]:
        context, view = self._context, self._context.view
        from_history = check_history(context)
        if not view.can_dial and host_port.usable(self._endpoints):
            return [not_made(_NEW_KUBELET, if_failed=Reason.HOST_SILENT), *from_history]
        # Also an address that another Node reports, or that Node could hide a certificate from us.
        dialed = [
            each
            for each in (self._endpoints if view.can_dial else ())
            if each.ip not in self._host.shared and not why_not_dialed(view, each.ip, each.port)
        ]
        answers = host_port.probe_all(context, dialed)
        if isinstance(answers, Unknown):
            return [host_port.not_probed(_NEW_KUBELET, answers)]
        checks = [self._check_no_certificate(answers)]
        if all_passed(checks):
            checks += self._check_kubelet_answers(answers)
        if all_passed(checks) and self._settle_time.is_over:
            last = [context.ask(each, PROBE_INTERVAL, self._settle_time.end) for each in dialed]
            checks += [
                host_port.not_probed(_NEW_KUBELET, each)
                for each in last
                if isinstance(each, Unknown)
            ][:1]
        return checks + from_history

    def _check_no_certificate(self, answers: Answers) -> Check:
        """A kubelet that has one may still have its identity, and files no competing request."""
        if self._may_have_certificate:
            return self._waived(Reason.NODE_GONE, _NO_CERTIFICATE)
        for endpoint, answer in answers.items():
            is_a_nodes = bool(answer.node) and answer.state is not PortState.SELF_SIGNED
            # Waiving HostSilent lets in a kubelet that signs its own, but not one that was a node.
            if is_a_nodes or (answer.certificate and not self._may_be_silent):
                seen = host_port.describe_answers({endpoint: answer})
                step = IF_IT_HAS_ITS_IDENTITY if is_a_nodes else _IF_OTHER_CERTIFICATE
                if other_owner := self._endpoints[endpoint]:
                    seen, step = f"{seen}, and {other_owner}", _IF_ANOTHER_HOSTS
                return self._context.waivable(failed(Reason.NODE_GONE, _NO_CERTIFICATE, seen, step))
            if not self._may_be_silent:
                self._settle_time.start_no_sooner_than(answer.showed_certificate_at)
        wanted = _NO_NODE_CERTIFICATE if self._may_be_silent else _NO_CERTIFICATE
        return passed(wanted, if_failed=Reason.NODE_GONE)

    def _check_kubelet_answers(self, answers: Answers) -> list[Check]:
        if self._may_be_silent:
            return [self._waived(Reason.HOST_SILENT, _NEW_KUBELET)]
        own = {key: each for key, each in answers.items() if not self._endpoints[key]}
        if not own:
            cause = "; ".join(self._endpoints.values()) or "it has no IP address in the inventory"
            seen = f"No answer can show that host {self._host} is up: {cause}"
            return [self._silent(seen, _IF_NO_ADDRESS)]
        # A certificate gets this far only if NodeGone is waived.
        up = [key for key, each in own.items() if each.state is PortState.WAITING or each.node]
        if not up:
            step = _IF_SILENT if self._request.key_is_temporary else IF_NOT_LISTENING
            return [self._silent(host_port.describe_answers(own), step)]
        endpoint = min(up, key=lambda each: own[each].since)
        self._settle_time.start_no_sooner_than(own[endpoint].since)
        seen = host_port.describe_answers({endpoint: own[endpoint]})
        return [
            passed(_NEW_KUBELET, seen, if_failed=Reason.HOST_SILENT),
            *check_kubelet_can_ask(self._context, self._request, self._host, up, self._settle_time),
        ]

    def _silent(self, seen: str, step: NextStep) -> Check:
        return self._context.waivable(failed(Reason.HOST_SILENT, _NEW_KUBELET, seen, step))

    def _waived(self, reason: Reason, wanted: str) -> Check:
        return self._context.unless_waived(failed(reason, wanted, f"{reason} is waived"))
