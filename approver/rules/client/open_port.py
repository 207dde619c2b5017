"""Whether the kubelet's port accepts connections at an address that only its host has."""

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.facts import Known, Unknown
from approver.model.host import Host
from approver.model.inventory import ListedHost
from approver.rules.checks import Check, failed, listing, passed, unverified
from approver.rules.client.settle_time import SettleTime
from approver.rules.context import RuleContext
from approver.rules.questions import PROBE_INTERVAL, TcpProbe
from approver.rules.reasons import Reason
from approver.rules.view import View

DEFAULT_KUBELET_PORT = 10250  # Without a Node, nothing says that it is another.
MAX_ADDRESSES = 16

_HOST_ANSWERS = "The kubelet's port is open at an InternalIP that only this host has"


def check_port_is_open(
    context: RuleContext, host: Host | None, settle_time: SettleTime
) -> tuple[Check, TcpProbe | None]:
    """Also returns the endpoint that answers.

    The settle time starts only once the port answers. It is probed again at the end.
    """
    endpoints = endpoints_to_probe(context.view, host)
    if not endpoints or context.waivers.cover(Reason.HOST_SILENT, context.view.name):
        skipped = "; ".join(filter(None, _endpoints(context.view, host).values()))
        cause = "HostSilent is waived" if endpoints else "no InternalIP and port are known"
        seen = f"The kubelet was not probed: {skipped or cause}"
        return failed(Reason.HOST_SILENT, _HOST_ANSWERS, seen), None
    context.requeue_in(PROBE_INTERVAL)
    answers = {endpoint: context.ask(endpoint, PROBE_INTERVAL) for endpoint in endpoints}
    open_since = {key: each.value for key, each in answers.items() if isinstance(each, Known)}
    if not open_since:
        for answer in answers.values():
            if isinstance(answer, Unknown):
                return _not_probed(answer), None
        seen = f"The kubelet does not answer at {listing(endpoints)}"
        return failed(Reason.HOST_SILENT, _HOST_ANSWERS, seen), None

    endpoint = min(open_since, key=open_since.__getitem__)
    settle_time.start_no_sooner_than(open_since[endpoint])
    if settle_time.is_over:
        last = context.ask(endpoint, PROBE_INTERVAL, since=settle_time.end)
        if isinstance(last, Unknown):
            return _not_probed(last), None
    seen = f"The kubelet answers at {endpoint}"
    return passed(_HOST_ANSWERS, seen, if_failed=Reason.HOST_SILENT), endpoint


def endpoints_to_probe(view: View, host: Host | None) -> list[TcpProbe]:
    return [endpoint for endpoint, why_not in _endpoints(view, host).items() if not why_not]


def why_not_its_own(view: View, ip: str, host: Host | None) -> str:
    """Why an answer at this address would not show that the host is up. Empty if it would."""
    if isinstance(host, ListedHost) and ip in host.shared:
        return f"{ip} is in the inventory's sharedAddresses"
    if others := view.other_owners(ip, host):
        return f"{others[0].kind} {others[0]} also lists {ip}"
    if is_dialable(ip, view.dial_loopback):
        return ""
    if is_dialable(ip, dial_loopback=True):
        return f"{ip} is a loopback address, and --dial-loopback is false"
    return f"{ip} is not the address of a single, routable host"


def _endpoints(view: View, host: Host | None) -> dict[TcpProbe, str]:
    """Each with why it is not probed, if so. A Node's addresses count only if it has no host."""
    node = view.node.value if isinstance(view.node, Known) else None
    owner, port = host or node, node.kubelet_port if node else DEFAULT_KUBELET_PORT
    if owner is None or port is None:
        return {}
    ips = values(owner.addresses, INTERNAL_IP)[:MAX_ADDRESSES]
    forbidden = view.why_not_dialed or (lambda _ip, _port: "")
    return {
        TcpProbe(ip, port): why_not_its_own(view, ip, host) or forbidden(ip, port) for ip in ips
    }


def _not_probed(fact: Unknown) -> Check:
    return unverified(_HOST_ANSWERS, "The kubelet's port has not been probed", fact)
