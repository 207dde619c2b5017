"""Whether the release before this one grants what this one holds. Only `preview` asks.

It goes by the failed checks. If in doubt, a hold counts as new, so that it is reported.
"""

from approver.engine.evaluation import FactProvider
from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.facts import Known
from approver.model.fields import string_map
from approver.model.pkcs10 import ParsedCsr
from approver.model.policy import BindTokens, ServingPolicy
from approver.model.request import Kind, Request
from approver.reporting.route_report import fleet_route_report, route_report
from approver.rules.questions import PortState, Probe
from approver.rules.reasons import Reason
from approver.rules.verdict import RuleName, Verdict
from approver.rules.waivers import NO_HOST
from approver.snapshot.snapshot import Snapshot, host_answers

_OF_A_VERIFIED_JOIN = (Reason.HOST_SILENT, Reason.CONTESTED, Reason.NODE_GONE, Reason.SETTLING)
_OF_A_RENEWAL = (Reason.RENEWAL_MISMATCH, Reason.NO_CURRENT_CERTIFICATE)


async def runs_this_release(snapshot: Snapshot) -> bool:
    """No earlier leader reports on its route to the kubelets."""
    lease = await snapshot.read_lease()
    reported = (
        string_map(lease.value, "metadata", "annotations") if isinstance(lease, Known) else {}
    )
    return any(key in reported for key in route_report(None) | fleet_route_report(()))


async def granting_rule(
    snapshot: Snapshot, verdict: Verdict, facts: FactProvider
) -> RuleName | None:
    """For a request that is held. None if the earlier release holds it too."""
    assert verdict.result
    request, rule = verdict.request, verdict.result.rule
    if rule is RuleName.POLICY and snapshot.uncounted_machines(verdict):
        return RuleName.MACHINE
    new = _new_reasons(snapshot, verdict)
    failed = {each.reason for each in verdict.failures}
    # With a reserved SAN, some rules are not tried, so the other failures mean little.
    if Reason.RESERVED in failed or failed - set(_OF_A_RENEWAL) <= new:
        return rule
    renewed_anyway = {Reason.ADDRESS_MISMATCH, *NO_HOST, *_OF_A_RENEWAL}
    if request.kind is Kind.SERVING and failed <= new | renewed_anyway:
        return RuleName.RENEWAL if await _may_renew(snapshot, request, facts) else None
    return None


def _new_reasons(snapshot: Snapshot, verdict: Verdict) -> set[Reason]:
    assert verdict.result
    rule, joins = verdict.result.rule, snapshot.config.policy.node_client_cert
    policy = snapshot.config.policy.serving_policy or ServingPolicy()
    cases = {
        (Reason.UNVERIFIED,): snapshot.live is not None,
        NO_HOST: bool(snapshot.uncounted_machines(verdict)),
        (Reason.ADDRESS_NOT_ALLOWED,): not policy.ip_ranges,
        (Reason.DNS_MISMATCH,): not policy.resolve_dns,
        (Reason.ADDRESS_TAKEN,): verdict.result.host is not None,
        (Reason.CLIENT_FLOW_DISABLED,): not joins.disabled,
        (Reason.WRONG_TOKEN, Reason.SHARED_TOKEN): joins.bind_tokens is BindTokens.AUTO,
        _OF_A_VERIFIED_JOIN: rule is RuleName.JOIN,
        (Reason.NODE_ALIVE, Reason.NODE_GONE): host_answers(verdict),
    }
    return {reason for reasons, is_new in cases.items() if is_new for reason in reasons}


async def _may_renew(snapshot: Snapshot, request: Request, facts: FactProvider) -> bool:
    """It renews whatever the kubelet's current certificate has."""
    node, bundles = snapshot.state.nodes.get(request.node), snapshot.state.kubelet_ca.all()
    ips = values(node.addresses, INTERNAL_IP) if node else []
    if not (node and node.kubelet_port and ips and bundles):
        return False
    may_dial = is_dialable(ips[0], snapshot.config.dial_loopback)
    if not (may_dial and isinstance(request.content, ParsedCsr)):
        return False
    bundle = next(iter(bundles)).ca_bundle
    answer = (await facts.fetch(Probe(ips[0], node.kubelet_port, node.name, bundle))).fact
    if not isinstance(answer, Known) or answer.value.state is PortState.DOWN:
        return True  # It cannot be seen from here.
    current = answer.value.certificate
    return current is not None and set(request.content.names.sans) <= set(current.names.sans)
