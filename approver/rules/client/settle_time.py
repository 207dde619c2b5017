"""The settle time of a recovery: the host answers, and one key asks, for `nodeRecovery.settle`."""

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.duration import format_duration
from approver.model.facts import Known, Unknown
from approver.model.host import Host
from approver.model.request import Request
from approver.rules.checks import Check, check_that, failed, listing, passed, unverified
from approver.rules.client.competing_requests import check_no_competing_request
from approver.rules.context import RuleContext
from approver.rules.questions import PROBE_INTERVAL, TcpProbe
from approver.rules.reasons import Reason
from approver.rules.view import View

DEFAULT_KUBELET_PORT = 10250  # For a Node that is gone, where NodeGone is waived.
MAX_ADDRESSES = 16
TIME_TO_ISSUE = 5  # The signer needs this long before the kubelet drops its key.

_HOST_ANSWERS = "The kubelet's port is open at an InternalIP that only this host has"


class SettleTime:
    """Its `checks` can pass from `end` on, which is a time on the monotonic clock."""

    def __init__(self, context: RuleContext, request: Request, host: Host | None) -> None:
        self._context, self._request, self._host = context, request, host
        self._length = context.policy.node_recovery.settle
        self._answering: TcpProbe | None = None
        self.end = request.first_seen + self._length
        one_key = check_no_competing_request(context, request)
        if (others := context.other_keys(request)) and not one_key.waived:
            self._start_no_sooner_than(context.now.monotonic + others[0].competes_for(context.now))
        if isinstance(context.view.earliest_settle_start, Known):
            self._start_no_sooner_than(context.view.earliest_settle_start.value)
        host_answers = context.unless_waived(self._check_host_answers())
        self.checks = [one_key, host_answers]
        if one_key.passed and host_answers.passed:
            self.checks.append(self._check_time_has_passed())

    def is_endpoint_still_listed(self, view: View, host: Host | None) -> bool:
        """Whether the endpoint that answered is the host's in this newer view too."""
        return self._answering is None or self._answering in endpoints_to_probe(view, host)

    def _check_host_answers(self) -> Check:
        """The settle time starts only once the port answers. It is probed again at the end."""
        context = self._context
        endpoints = endpoints_to_probe(context.view, self._host)
        if not endpoints or context.waivers.cover(Reason.HOST_SILENT, context.view.name):
            skipped = "; ".join(filter(None, _endpoints(context.view, self._host).values()))
            cause = "HostSilent is waived" if endpoints else "no InternalIP and port are known"
            seen = f"The kubelet was not probed: {skipped or cause}"
            return failed(Reason.HOST_SILENT, _HOST_ANSWERS, seen)
        context.requeue_in(PROBE_INTERVAL)
        answers = {endpoint: context.ask(endpoint, PROBE_INTERVAL) for endpoint in endpoints}
        open_since = {key: each.value for key, each in answers.items() if isinstance(each, Known)}
        if not open_since:
            for answer in answers.values():
                if isinstance(answer, Unknown):
                    return _not_probed(answer)
            seen = f"The kubelet does not answer at {listing(endpoints)}"
            return failed(Reason.HOST_SILENT, _HOST_ANSWERS, seen)

        endpoint = self._answering = min(open_since, key=open_since.__getitem__)
        self._start_no_sooner_than(open_since[endpoint])
        if self.end <= context.now.monotonic:
            last = context.ask(endpoint, PROBE_INTERVAL, since=self.end)
            if isinstance(last, Unknown):
                return _not_probed(last)
        return passed(
            _HOST_ANSWERS, f"The kubelet answers at {endpoint}", if_failed=Reason.HOST_SILENT
        )

    def _check_time_has_passed(self) -> Check:
        context, length = self._context, format_duration(self._length)
        wanted = f"These checks have held for {length} (nodeRecovery.settle)"
        if not self._request.kubelet_may_hold_key(context.now.server + TIME_TO_ISSUE):
            seen = "The kubelet has dropped this key or is about to. Its next request can pass"
            return failed(Reason.SETTLING, wanted, seen)
        if isinstance(start := context.view.earliest_settle_start, Unknown):
            return unverified(wanted, "The settle time cannot be measured from here", start)
        left = self.end - context.now.monotonic
        not_yet = f"The settle time of {length} has not passed yet (nodeRecovery.settle)"
        check = context.unless_waived(check_that(left <= 0, Reason.SETTLING, wanted, not_yet))
        if check.waived:
            self.end = self._request.first_seen
        elif left > 0:
            context.requeue_in(left)
        return check

    def _start_no_sooner_than(self, monotonic: float) -> None:
        self.end = max(self.end, monotonic + self._length)


def endpoints_to_probe(view: View, host: Host | None) -> list[TcpProbe]:
    return [endpoint for endpoint, why_not in _endpoints(view, host).items() if not why_not]


def _endpoints(view: View, host: Host | None) -> dict[TcpProbe, str]:
    """Each with why it is not probed, if so. A Node's addresses count only if it has no host."""
    node = view.node.value if isinstance(view.node, Known) else None
    owner, port = host or node, node.kubelet_port if node else DEFAULT_KUBELET_PORT
    if owner is None or port is None:
        return {}

    def why_not(ip: str) -> str:
        if others := view.other_owners(ip, host):
            return f"{others[0].kind} {others[0]} also lists {ip}"
        if is_dialable(ip, view.dial_loopback):
            return ""
        if is_dialable(ip, dial_loopback=True):
            return f"{ip} is a loopback address, and --dial-loopback is false"
        return f"{ip} is not the address of a single, routable host"

    ips = values(owner.addresses, INTERNAL_IP)[:MAX_ADDRESSES]
    return {TcpProbe(ip, port): why_not(ip) for ip in ips}


def _not_probed(fact: Unknown) -> Check:
    return unverified(_HOST_ANSWERS, "The kubelet's port has not been probed", fact)
