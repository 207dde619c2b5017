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
from approver.rules.client.settle_time import SettleTime
from approver.rules.context import RuleContext
from approver.rules.hosts import is_listed
from approver.rules.questions import PROBE_INTERVAL, Handshake, Handshakes, TlsProbe
from approver.rules.reasons import Reason
from approver.rules.requesters import check_bootstrapper
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed

_NEW_KUBELET = "A kubelet without a certificate answers at an address that only this host has"
_NO_CERTIFICATE = "No address of the host shows a certificate"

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
_IF_NODE_CERTIFICATE = (
    "If the Node was deleted while its kubelet ran, restart the kubelet, which registers it again "
    "without asking. Someone else then filed this request. If you are sure that it is from the "
    "node's own host, run: machine-approver recover NODE --waive NodeGone"
)


def judge_listed_join(context: RuleContext, request: Request, host: ListedHost) -> RuleResult:
    node = context.view.node
    checks = [
        check_bootstrapper(request, context.policy, recovering=isinstance(node, Known)),
        check_no_node(host.name, node, f"Node {host} does not exist yet"),
        is_listed(host),
    ]
    if context.preconditions_passed and all_passed(checks):
        settle_time = SettleTime(context, request)
        checks += settle_time.checks_with(*_check_handshakes(context, host, settle_time))
        if all_passed(checks):
            checks.append(check_no_node_live(context))
            return grant_if_all_passed(RuleName.INVENTORY_JOIN, checks, host)
    return RuleResult(RuleName.INVENTORY_JOIN, checks, host)


def _check_handshakes(
    context: RuleContext, host: ListedHost, settle_time: SettleTime
) -> list[Check]:
    # Also an address that another Node reports, or that Node could hide a certificate from us.
    endpoints = [
        TlsProbe(ip, DEFAULT_KUBELET_PORT)
        for ip in values(host.addresses, INTERNAL_IP)
        if ip not in host.shared and is_dialable(ip, context.view.dial_loopback)
    ]
    answers = _probe(context, endpoints)
    if isinstance(answers, Unknown):
        return [_not_probed(answers)]
    # Without a name, `recover` after an outage would hand out the names of hosts that are off.
    is_waived = context.waivers.cover_named_node(Reason.HOST_SILENT, host.name)
    no_certificate = _check_no_certificate(answers, settle_time, is_waived)
    if not no_certificate.passed:
        return [no_certificate]
    new_kubelet = _check_new_kubelet(context, host, answers, settle_time, is_waived)
    if new_kubelet.passed and settle_time.is_over:
        last = _probe(context, endpoints, since=settle_time.end)
        if isinstance(last, Unknown):
            return [_not_probed(last)]
    return [no_certificate, context.unless_waived(new_kubelet) if is_waived else new_kubelet]


def _probe(
    context: RuleContext, endpoints: list[TlsProbe], since: float = 0
) -> dict[TlsProbe, Handshakes] | Unknown:
    """Unknown unless every endpoint has been tried."""
    if endpoints:
        context.requeue_in(PROBE_INTERVAL)
    answers = {}
    for endpoint, fact in [(each, context.ask(each, PROBE_INTERVAL, since)) for each in endpoints]:
        if not isinstance(fact, Known):
            return Unknown(fact.why)
        answers[endpoint] = fact.value
    return answers


def _check_no_certificate(
    answers: dict[TlsProbe, Handshakes], settle_time: SettleTime, is_waived: bool
) -> Check:
    """A kubelet that has one may still have its identity, and then it files no competing request.

    The waiver is for kubelets that sign their own. It does not cover one issued to a node.
    """
    for endpoint, answer in answers.items():
        seen = f"The host {answer.last} at {endpoint}"
        if answer.last is Handshake.NODE_CERTIFICATE:
            return failed(Reason.NODE_GONE, _NO_CERTIFICATE, seen, _IF_NODE_CERTIFICATE)
        if is_waived:
            continue
        if answer.last is Handshake.OTHER_CERTIFICATE:
            return failed(Reason.NODE_GONE, _NO_CERTIFICATE, seen, _IF_OTHER_CERTIFICATE)
        settle_time.start_no_sooner_than(answer.showed_certificate_at)
    wanted = "No address of the host shows a node's certificate" if is_waived else _NO_CERTIFICATE
    return passed(wanted, if_failed=Reason.NODE_GONE)


def _check_new_kubelet(
    context: RuleContext,
    host: ListedHost,
    answers: dict[TlsProbe, Handshakes],
    settle_time: SettleTime,
    is_waived: bool,
) -> Check:
    if is_waived:
        return failed(Reason.HOST_SILENT, _NEW_KUBELET, "HostSilent is waived")
    ips = values(host.addresses, INTERNAL_IP)
    why_not = {ip: why_not_its_own(context.view, ip, host) for ip in ips}
    own = {endpoint: each for endpoint, each in answers.items() if not why_not[endpoint.ip]}
    if not own:
        cause = "; ".join(why_not.values()) or "the inventory lists no IP address for it"
        seen = f"No answer can show that host {host} is up: {cause}"
        return failed(Reason.HOST_SILENT, _NEW_KUBELET, seen, _IF_NO_ADDRESS)
    since = {key: each.since for key, each in own.items() if each.last is Handshake.INTERNAL_ERROR}
    if not since:
        seen = ". ".join(f"The host {each.last} at {endpoint}" for endpoint, each in own.items())
        return failed(Reason.HOST_SILENT, _NEW_KUBELET, seen, _IF_SILENT)
    endpoint = min(since, key=since.__getitem__)
    settle_time.start_no_sooner_than(since[endpoint])
    seen = f"A kubelet without a certificate answers at {endpoint}"
    return passed(_NEW_KUBELET, seen, if_failed=Reason.HOST_SILENT)


def _not_probed(fact: Unknown) -> Check:
    return unverified(_NEW_KUBELET, "The kubelet's port has not been probed", fact)
