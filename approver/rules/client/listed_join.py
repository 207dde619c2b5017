"""The rule for a new node that the inventory lists.

A list has no creation time to bound a join, so the host must show that it is the one asking. Its
kubelet listens but has no certificate yet, so it has a pending CSR. If only one key asks for all of
the settle time, that key is the kubelet's.
"""

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.facts import Known, Unknown
from approver.model.inventory import ListedHost
from approver.model.request import Request
from approver.rules.checks import Check, all_passed, failed, passed, unverified
from approver.rules.client.join import check_no_node, check_no_node_live
from approver.rules.client.open_port import DEFAULT_KUBELET_PORT, why_not_its_own
from approver.rules.client.own_token import check_is_a_token
from approver.rules.client.settle_time import SettleTime
from approver.rules.context import RuleContext
from approver.rules.hosts import is_listed
from approver.rules.questions import PROBE_INTERVAL, Handshake, Handshakes, TlsProbe
from approver.rules.reasons import Reason
from approver.rules.requesters import check_bootstrapper
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed

_NEW_KUBELET = "A kubelet without a certificate answers at an address that only this host has"
_NO_CERTIFICATE = "No address of the host shows a certificate"
_NO_NODE_CERTIFICATE = "No address of the host shows a node's certificate"

_WAIVE = (
    "make sure that the host is up and that the request is its kubelet's, and run: "
    "machine-approver recover NODE --waive HostSilent"
)
_IF_SILENT = (
    "If the host is off, someone else is asking for its name. Otherwise its kubelet needs "
    "rotateCertificates and serverTLSBootstrap, and the approver needs a route to port "
    f"{DEFAULT_KUBELET_PORT}. If you cannot arrange that, {_WAIVE}"
)
_IF_NO_ADDRESS = (
    "In the inventory, give the host an IP address that is not shared, and that no Machine or "
    f"other Node has. If a Node that has it no longer exists as a host, delete it. Or {_WAIVE}"
)
_IF_OTHER_CERTIFICATE = (
    "A kubelet makes a certificate of its own unless serverTLSBootstrap is true. Set that, and "
    f"restart the kubelet. Or {_WAIVE}"
)
_IF_ANOTHER_HOSTS = (
    "The address seems to be another host's. If so, remove it from this host in the inventory. If "
    "this host was renamed, reset its kubelet, and delete its old Node."
)
_IF_NODE_CERTIFICATE = (
    "If the Node was deleted while its kubelet ran, restart the kubelet, which registers it again "
    "without asking. Someone else then filed this request. If you are sure that it is from the "
    "node's own host, run: machine-approver recover NODE --waive NodeGone"
)

_CERTIFICATES = (Handshake.NODE_CERTIFICATE, Handshake.OTHER_CERTIFICATE)


def judge_listed_join(context: RuleContext, request: Request, host: ListedHost) -> RuleResult:
    node = context.view.node
    has_joined = isinstance(node, Known) or context.waivers.cover(Reason.NODE_GONE, host.name)
    checks = [
        check_bootstrapper(request, context.policy, recovering=has_joined),
        check_no_node(host.name, node, f"Node {host} does not exist yet"),
        *check_is_a_token(context, request),
        is_listed(host),
    ]
    if context.preconditions_passed and all_passed(checks):
        settle_time = SettleTime(context, request)
        checks += settle_time.checks_with(*_HostChecks(context, host, settle_time).run())
        if all_passed(checks):
            checks.append(check_no_node_live(context))
            return grant_if_all_passed(RuleName.INVENTORY_JOIN, checks, host)
    return RuleResult(RuleName.INVENTORY_JOIN, checks, host)


class _HostChecks:
    """What the TLS handshakes at the host's addresses must show. They can postpone the end."""

    def __init__(self, context: RuleContext, host: ListedHost, settle_time: SettleTime) -> None:
        self._context, self._host, self._settle_time = context, host, settle_time
        view, ips = context.view, values(host.addresses, INTERNAL_IP)
        self._why_not_own = {ip: why_not_its_own(view, ip, host) for ip in ips}
        # Also an address that another Node reports, or that Node could hide a certificate from us.
        self._endpoints = [
            TlsProbe(ip, DEFAULT_KUBELET_PORT, host.name)
            for ip in ips
            if ip not in host.shared and is_dialable(ip, view.dial_loopback)
        ]
        # Without a name, `recover` after an outage would hand out the names of hosts that are off.
        self._may_be_silent = context.waivers.cover_named_node(Reason.HOST_SILENT, host.name)
        self._may_have_certificate = context.waivers.cover(Reason.NODE_GONE, host.name)

    def run(self) -> list[Check]:
        answers = self._probe()
        if isinstance(answers, Unknown):
            return [_not_probed(answers)]
        checks = [self._check_no_certificate(answers)]
        if all_passed(checks):
            checks.append(self._check_kubelet_answers(answers))
        if all_passed(checks) and self._settle_time.is_over:
            last = self._probe(since=self._settle_time.end)
            if isinstance(last, Unknown):
                return [_not_probed(last)]
        return checks

    def _probe(self, since: float = 0) -> dict[TlsProbe, Handshakes] | Unknown:
        """Unknown unless every endpoint has been tried."""
        if self._endpoints:
            self._context.requeue_in(PROBE_INTERVAL)
        facts = {each: self._context.ask(each, PROBE_INTERVAL, since) for each in self._endpoints}
        answers = {}
        for endpoint, fact in facts.items():
            if not isinstance(fact, Known):
                return Unknown(fact.why)
            answers[endpoint] = fact.value
        return answers

    def _check_no_certificate(self, answers: dict[TlsProbe, Handshakes]) -> Check:
        """A kubelet that has one may still have its identity, and files no competing request."""
        if self._may_have_certificate:
            return self._waived(Reason.NODE_GONE, _NO_CERTIFICATE)
        # Waiving HostSilent lets in a kubelet that signs its own, but not one that was a node.
        refused = [Handshake.NODE_CERTIFICATE] if self._may_be_silent else _CERTIFICATES
        for endpoint, answer in answers.items():
            if answer.last in refused:
                return self._context.waivable(self._shows_certificate(endpoint, answer.last))
            if not self._may_be_silent:
                self._settle_time.start_no_sooner_than(answer.showed_certificate_at)
        wanted = _NO_NODE_CERTIFICATE if self._may_be_silent else _NO_CERTIFICATE
        return passed(wanted, if_failed=Reason.NODE_GONE)

    def _shows_certificate(self, endpoint: TlsProbe, shown: Handshake) -> Check:
        seen = f"The host {shown} at {endpoint}"
        step = (
            _IF_NODE_CERTIFICATE if shown is Handshake.NODE_CERTIFICATE else _IF_OTHER_CERTIFICATE
        )
        if other_owner := self._why_not_own[endpoint.ip]:
            seen, step = f"{seen}, and {other_owner}", _IF_ANOTHER_HOSTS
        return failed(Reason.NODE_GONE, _NO_CERTIFICATE, seen, step)

    def _check_kubelet_answers(self, answers: dict[TlsProbe, Handshakes]) -> Check:
        if self._may_be_silent:
            return self._waived(Reason.HOST_SILENT, _NEW_KUBELET)
        own = {key: each for key, each in answers.items() if not self._why_not_own[key.ip]}
        if not own:
            cause = "; ".join(self._why_not_own.values()) or "it has no IP address in the inventory"
            seen = f"No answer can show that host {self._host} is up: {cause}"
            return self._silent(seen, _IF_NO_ADDRESS)
        # A certificate gets this far only if NodeGone is waived.
        up = [key for key in own if own[key].last in (Handshake.INTERNAL_ERROR, *_CERTIFICATES)]
        if not up:
            seen = ". ".join(f"The host {each.last} at {key}" for key, each in own.items())
            return self._silent(seen, _IF_SILENT)
        endpoint = min(up, key=lambda each: own[each].since)
        self._settle_time.start_no_sooner_than(own[endpoint].since)
        seen = f"The host {own[endpoint].last} at {endpoint}"
        return passed(_NEW_KUBELET, seen, if_failed=Reason.HOST_SILENT)

    def _silent(self, seen: str, step: str) -> Check:
        return self._context.waivable(failed(Reason.HOST_SILENT, _NEW_KUBELET, seen, step))

    def _waived(self, reason: Reason, wanted: str) -> Check:
        return self._context.unless_waived(failed(reason, wanted, f"{reason} is waived"))


def _not_probed(fact: Unknown) -> Check:
    return unverified(_NEW_KUBELET, "The kubelet's port has not been probed", fact)
