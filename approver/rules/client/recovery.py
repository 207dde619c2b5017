"""The rule for a known node that has lost its client certificate.

A running kubelet without a certificate always has a pending CSR, except for a gap of about a minute
between attempts. So if it answers as such for longer than that, and only one public key asks, that
key is the kubelet's. An attacker who has the bootstrap credential would appear as a second key.
"""

from msgspec.structs import replace

from approver.model.duration import HOUR, MINUTE, format_duration
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.fields import format_time
from approver.model.host import Host, merge_copies
from approver.model.inventory import ListedHost
from approver.model.node import Node
from approver.model.request import Request
from approver.rules import hosts
from approver.rules.checks import Check, all_passed, check_that, failed, listing, passed, unverified
from approver.rules.client.host_port import endpoints_to_probe
from approver.rules.client.lost_kubelet import check_kubelet_is_lost
from approver.rules.client.own_token import check_not_anothers_token
from approver.rules.client.past_certificates import check_no_recent_use
from approver.rules.client.proof import (
    check_may_join_without_proof,
    check_may_recover_without_proof,
)
from approver.rules.client.settle_time import SettleTime
from approver.rules.context import RuleContext
from approver.rules.next_step import next_step, recover
from approver.rules.questions import (
    LIVE_READ_MAX_AGE,
    LiveHost,
    LiveLease,
    LiveNode,
    NodeLease,
    Probe,
)
from approver.rules.reasons import Reason
from approver.rules.requesters import check_bootstrapper
from approver.rules.verdict import RuleName, RuleResult, grant_if_all_passed
from approver.rules.view import View

# The first read of the Lease only saves a useless settle time. It is read again before the write.
LEASE_MAX_AGE = 50
STATUS_OVERDUE_AFTER = 15 * MINUTE  # By default, a kubelet posts its status every 5 minutes.

_NOT_MARKED = next_step(
    "Look at the node's Lease in kube-node-lease. If it is fresh, another host is using the node's "
    "name. Otherwise check that kube-controller-manager is running. If it cannot run until this "
    "node is back, run:",
    recover(Reason.NODE_ALIVE),
)
_CORRECT_THE_INVENTORY = (
    "If the inventory's providerID is wrong, correct it. If the Node is that of an earlier host of "
    "this name, delete it, with its labels and pods, and the new host joins."
)


def judge_recovery(context: RuleContext, request: Request) -> RuleResult:
    """These checks replace a join's NodeExists, MachineTaken and OutsideWindow."""
    node_checks, host = _check_lost_node(context, context.view)
    checks = [check_bootstrapper(context, request, recovering=True)]
    proof_checks = check_may_recover_without_proof(context)
    if not proof_checks and host is None and isinstance(context.view.node, Absent):
        proof_checks = check_may_join_without_proof(context)  # Only waivers make this a recovery.
    checks += proof_checks + node_checks
    if not (context.preconditions_passed and all_passed(checks)):
        return RuleResult(RuleName.RECOVERY, checks, host)

    checks.append(check_lease(context, context.ask(NodeLease(request.node), LEASE_MAX_AGE)))
    checks += check_not_anothers_token(context, request, host)
    in_use = check_no_recent_use(context)
    checks += (each for each in in_use if each.reason is Reason.CERTIFICATE_VALID)
    if all_passed(checks):
        settle_time = SettleTime(context, request)
        port_checks, endpoint = check_kubelet_is_lost(context, request, host, settle_time)
        if all_passed(port_checks):  # The probes go on while the history is being read.
            port_checks += (each for each in in_use if each.reason is Reason.UNVERIFIED)
        checks += settle_time.checks_with(*port_checks)
        if all_passed(checks):
            return grant_if_all_passed(
                RuleName.RECOVERY, checks + _check_live(context, host, endpoint), host
            )
    return RuleResult(RuleName.RECOVERY, checks, host)


def check_node_exists(name: str, node: Fact[Node]) -> Check:
    wanted = f"Node {name} exists"
    if isinstance(node, Unknown):
        return unverified(wanted, f"Node {name} could not be read", node)
    if isinstance(node, Absent):
        return failed(Reason.NODE_GONE, wanted, f"Node {name} does not exist")
    seen = f"Node {name} is being deleted"
    return check_that(not node.value.deleting, Reason.NODE_GONE, wanted, seen)


def check_same_instance(name: str, node: Node | None, host: Host) -> Check:
    wanted = f"{host.kind} {host} is linked to Node {name}, and their providerIDs agree"
    if host.node_refs != (name,):
        seen = f"The nodeRef of {host.kind} {host} is {listing(host.node_refs)}, not {name}"
        return failed(Reason.IDENTITY_MISMATCH, wanted, seen)
    of_node, of_host = node.provider_id if node else "", host.provider_id
    if not (of_node and of_host) or of_node.lower() == of_host.lower():
        return passed(wanted, if_failed=Reason.IDENTITY_MISMATCH)
    seen = f"Node {name} has the providerID {of_node}, but {host.kind} {host} has {of_host}"
    step = _CORRECT_THE_INVENTORY if isinstance(host, ListedHost) else ""
    return failed(Reason.IDENTITY_MISMATCH, wanted, seen, step)


def _check_lost_node(context: RuleContext, view: View) -> tuple[list[Check], Host | None]:
    name = view.name
    # If the Node was deleted, its kubelet may still have a certificate and would not compete.
    checks = [check_node_exists(name, view.node)]
    if isinstance(view.node, Unknown):
        return checks, None
    node = view.node.value if isinstance(view.node, Known) else None
    if node is not None:
        checks.append(check_no_heartbeat(context, node))
    host_checks, host = hosts.for_client_certificate(view)
    checks += host_checks
    if host is not None:
        # If another Node has taken the host, report that first: it is why this Node is missing.
        is_taken = bool(host.node_refs) and name not in host.node_refs
        checks.insert(0 if is_taken else len(checks), check_same_instance(name, node, host))
    return [context.unless_waived(check) for check in checks], host


def check_no_heartbeat(context: RuleContext, node: Node) -> Check:
    silence = context.policy.node_recovery.min_silence
    wanted = f"Node {node} is Unknown, and has sent no heartbeat for {format_duration(silence)}"
    silent = context.now.server - node.last_heard
    if node.ready in ("True", "False") and silent > STATUS_OVERDUE_AFTER:
        seen = (
            f"Node {node} sent its last heartbeat over {_roughly(silent)} ago, at "
            f"{format_time(node.last_heard)}, but kube-controller-manager has not marked it "
            f"Unknown. Its Ready condition is still {node.ready}"
        )
        return failed(Reason.NODE_ALIVE, wanted, seen, _NOT_MARKED)
    if node.ready != "Unknown" or node.heartbeat is None:
        seen = f"The Ready condition of Node {node} is {node.ready or 'missing'}"
        seen += " and has no heartbeat time" if node.ready == "Unknown" else ", not Unknown"
        return failed(Reason.NODE_ALIVE, wanted, seen)
    seen = f"Node {node} sent its last heartbeat at {format_time(node.heartbeat)}"
    if context.requeue_if_before(node.heartbeat + silence):
        return failed(Reason.NODE_ALIVE, wanted, f"{seen},{_too_recent(silence)}")
    return passed(wanted, seen, if_failed=Reason.NODE_ALIVE)


def check_lease(context: RuleContext, renewal: Fact[float]) -> Check:
    silence = context.policy.node_recovery.min_silence
    wanted = f"The node has not renewed its Lease for {format_duration(silence)}"
    match renewal:
        case Unknown() as unknown:
            return unverified(wanted, "The node's Lease could not be read", unknown)
        case Absent(why):
            return passed(why or wanted, if_failed=Reason.NODE_ALIVE)
        case Known(renewed) if context.requeue_if_before(renewed + silence):
            seen = f"The node renewed its Lease{_too_recent(silence)}"
            return context.unless_waived(failed(Reason.NODE_ALIVE, wanted, seen))
        case Known(renewed):
            seen = f"The node last renewed its Lease at {format_time(renewed)}"
            return passed(wanted, seen, if_failed=Reason.NODE_ALIVE)


def _roughly(seconds: float) -> str:
    """Coarse, because each change of a check's text is logged."""
    hours = int(seconds // HOUR)
    if hours >= 48:
        return f"{hours // 24} days"
    return format_duration(hours * HOUR or STATUS_OVERDUE_AFTER)


def _too_recent(silence: float) -> str:
    return f" less than {format_duration(silence)} ago (nodeRecovery.minSilence)"


def _check_live(context: RuleContext, host: Host | None, endpoint: Probe | None) -> list[Check]:
    """Repeats the checks on the Node, its Lease and its host, with consistent reads."""
    view = context.view
    lease = check_lease(context, context.ask(LiveLease(view.name), LIVE_READ_MAX_AGE))
    node = context.ask(LiveNode(view.name), LIVE_READ_MAX_AGE)
    fresh = replace(view, node=node, all_hosts=_read_live(context, host))
    node_checks, fresh_host = _check_lost_node(context, fresh)
    if failures := [check for check in (*node_checks, lease) if not check.passed]:
        return failures
    is_still_listed = endpoint is None or endpoint in endpoints_to_probe(fresh, fresh_host)
    unchanged = check_that(
        _uid(node) == _uid(view.node) and is_still_listed,
        Reason.IDENTITY_MISMATCH,
        f"Consistent reads find the same Node, {host.kind if host else view.host_kind} and address",
        otherwise=f"Node {view.name} or its address changed during the settle time",
    )
    return [*(check for check in (*node_checks, lease) if check.waived), unchanged]


def _read_live(context: RuleContext, host: Host | None) -> Known[tuple[Host, ...]] | Unknown:
    copies = host.objects if host else ()
    answers = [context.ask(LiveHost.of(copy), LIVE_READ_MAX_AGE) for copy in copies]
    found = []
    for copy, answer in zip(copies, answers, strict=True):
        if isinstance(answer, Unknown):
            return answer
        if isinstance(answer, Absent) or answer.value.uid != copy.uid:
            return Unknown(f"{copy.kind} {copy} is gone, but is still in the cache")
        found.append(answer.value)
    return Known(merge_copies(found))


def _uid(node: Fact[Node]) -> str | None:
    return node.value.uid if isinstance(node, Known) else None
