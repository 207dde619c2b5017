"""The rule for names and addresses that no host vouches for: `servingPolicy` allows them."""

import re
from collections.abc import Collection, Iterator
from ipaddress import ip_address

from approver.model.address import DNS_TYPES, HOSTNAME, IP_TYPES, is_node_name, values
from approver.model.duration import HOUR, format_duration
from approver.model.facts import Known, Unknown
from approver.model.host import Host
from approver.model.node import Node
from approver.model.pkcs10 import Names
from approver.model.policy import ServingPolicy
from approver.model.request import Request
from approver.rules.checks import Check, all_passed, check_that, failed, listing, passed, unverified
from approver.rules.context import ANSWER_MAX_AGE, NOT_FETCHED, RuleContext
from approver.rules.questions import ApiServiceIPs, Resolve
from approver.rules.reasons import Reason
from approver.rules.serving.patterns import find_unmatched
from approver.rules.verdict import Path, RuleResult, conclude

ADDRESS_FREED_AFTER = HOUR

_API_SERVICE_NAME = re.compile(r"kubernetes(\.default(\.svc(\..*)?)?)?")


def judge_by_policy(
    context: RuleContext, request: Request, names: Names, host: Host | None
) -> RuleResult | None:
    """None where no policy applies. If the node has a host, only the SANs it lacks are judged."""
    policy, view = context.policy.serving_policy, context.view
    waived = host is None and context.waivers.cover(Reason.NO_MACHINE, view.name)
    if (policy is None and not waived) or isinstance(view.hosts, Unknown):
        return None
    if host is None and view.hosts.value:  # A host mentions the node, but cannot vouch for it.
        return None
    if host is not None and not (policy and policy.supplement_machines):
        return None
    exists = f"Node {view.name} exists"
    if isinstance(view.node, Unknown):
        problem = f"Node {view.name} could not be read"
        return RuleResult(Path.POLICY, [unverified(exists, problem, view.node)])
    if not isinstance(view.node, Known):
        seen = f"{view.name} has no {view.host_kind}, and no Node for servingPolicy to check"
        has_neither = RuleResult(Path.POLICY, [failed(Reason.NO_MACHINE, exists, seen)])
        return has_neither if policy and host is None else None

    node, judged = view.node.value, host.lacks(names) if host else names
    if policy is None:
        checks = _check_reported_by_node(context, node, judged)
    else:
        checks = list(_check_names(context, policy, node, judged.dns))
        checks.append(_check_ips(policy, node, judged.ips))
    policy = policy or ServingPolicy()
    checks += [_check_not_taken(context, policy, judged, host), _check_not_api(context, judged)]
    if host is None:
        checks.append(_check_no_host_lists_node(context, policy, node))
    if policy.max_expiration is not None:
        checks.append(_check_expiration(request, policy.max_expiration))
    if policy.resolve_dns and all_passed(checks):
        checks.append(_check_resolves(context, judged, names))
    return conclude(Path.POLICY, checks, host)


def _check_reported_by_node(context: RuleContext, node: Node, names: Names) -> list[Check]:
    """The checks that replace the host's when an administrator waives NoMachine."""
    reported, kind = set(values(node.addresses, *DNS_TYPES)), context.view.host_kind
    no_host = failed(Reason.NO_MACHINE, f"Node {node} has a {kind}", f"Node {node} has no {kind}")
    return [
        context.unless_waived(no_host),
        _none_of(
            [name for name in names.dns if not (is_node_name(name) and name in reported)],
            Reason.NAME_NOT_ALLOWED,
            f"Node {node} reports every DNS name",
            f"These names are not valid, or Node {node} does not report them",
        ),
        _check_ips(ServingPolicy(), node, names.ips),
    ]


def _check_names(
    context: RuleContext, policy: ServingPolicy, node: Node, dns: tuple[str, ...]
) -> Iterator[Check]:
    reported = set(values(node.addresses, *DNS_TYPES))

    def is_its_own(name: str) -> bool:
        if name in (node.name, node.name.partition(".")[0]):
            return True
        return name.startswith(f"{node.name}.") and (bool(policy.names) or name in reported)

    if policy.names:
        wanted = "The Node's name and every DNS name match servingPolicy.names"
        unmatched = find_unmatched(context, policy.names, dict.fromkeys((node.name, *dns)))
        if isinstance(unmatched, Unknown):
            yield unverified(wanted, "servingPolicy.names has not been matched", unmatched)
        else:
            problem = "No pattern in servingPolicy.names matches"
            yield _none_of(unmatched, Reason.NAME_NOT_ALLOWED, wanted, problem)

    wanted = "Every DNS name is a form of the Node's name, or is in servingPolicy.extraNames"
    others = [name for name in dns if not (is_node_name(name) and is_its_own(name))]
    extra = [name for name in others if is_node_name(name) and name in reported]
    unmatched = find_unmatched(context, policy.extra_names, extra)
    if isinstance(unmatched, Unknown):
        yield unverified(wanted, "servingPolicy.extraNames has not been matched", unmatched)
    else:
        allowed = set(extra).difference(unmatched)
        yield _none_of(
            [name for name in others if name not in allowed],
            Reason.NAME_NOT_ALLOWED,
            wanted,
            f"A name that is not a form of {node} must be reported by the Node and match "
            "servingPolicy.extraNames. These are not",
        )


def _check_ips(policy: ServingPolicy, node: Node, ips: tuple[str, ...]) -> Check:
    if ranges := policy.ip_ranges:
        wanted = "Every IP address is in servingPolicy.ipRanges"
        problem = "No range in servingPolicy.ipRanges contains"
        refused = [ip for ip in ips if not any(ip_address(ip) in each for each in ranges)]
    else:
        wanted = f"Node {node} reports every IP address"
        problem = f"Node {node} does not report"
        # A kubelet makes an IP SAN of a Hostname that is an address.
        reported = set(values(node.addresses, *IP_TYPES, HOSTNAME))
        refused = [ip for ip in ips if ip not in reported]
    return _none_of(refused, Reason.ADDRESS_NOT_ALLOWED, wanted, problem)


def _check_not_taken(
    context: RuleContext, policy: ServingPolicy, names: Names, own: Host | None
) -> Check:
    taken = [
        f"{san} ({owner.kind} {owner})"
        for san in names.sans
        if san not in policy.shared_addresses
        for owner in context.view.other_owners(san, own)
        if isinstance(owner, Host) or _still_has_its_addresses(context, owner)
    ]
    others = f"other Node or {context.view.host_kind}"
    wanted, problem = f"No {others} uses these addresses", f"An{others} uses"
    return _none_of(taken[:10], Reason.ADDRESS_TAKEN, wanted, problem)


def _still_has_its_addresses(context: RuleContext, node: Node) -> bool:
    """Heartbeats may be rare or from a slow clock, so they count only once the Node is Unknown."""
    if node.ready in ("True", "False"):
        return True
    return context.is_before(node.last_heard + ADDRESS_FREED_AFTER)


def _check_not_api(context: RuleContext, names: Names) -> Check:
    """Where one CA signs both, such a certificate would pass for the API server's."""
    wanted = "No SAN is a name or address of the kubernetes Service"
    taken = [name for name in names.dns if _API_SERVICE_NAME.fullmatch(name)]
    if names.ips and not taken:
        match context.ask(ApiServiceIPs(), ANSWER_MAX_AGE):
            case Unknown() as unknown:
                return unverified(wanted, "The kubernetes Service could not be read", unknown)
            case Known(service_ips):
                taken = [ip for ip in names.ips if ip in service_ips]
    return _none_of(taken, Reason.ADDRESS_TAKEN, wanted, "The kubernetes Service uses")


def _check_no_host_lists_node(context: RuleContext, policy: ServingPolicy, node: Node) -> Check:
    listed = [
        f"{address.value} ({owner.kind} {owner})"
        for address in node.addresses
        if address.value not in policy.shared_addresses
        for owner in context.view.other_owners(address.value, None)
        if isinstance(owner, Host)
    ]
    kind = context.view.host_kind
    wanted = f"No {kind} lists an address of Node {node}"
    problem = f"A {kind} that is not linked to Node {node} lists an address of it"
    return _none_of(listed[:3], Reason.NO_MACHINE, wanted, problem)


def _check_expiration(request: Request, longest: float) -> Check:
    asked, limit = request.expiration_seconds or 0, format_duration(longest)
    return check_that(
        asked <= longest,
        Reason.EXPIRATION_TOO_LONG,
        f"The request asks for a lifetime of at most {limit}",
        otherwise=f"The request asks for a lifetime of {format_duration(asked)}, but "
        f"servingPolicy.maxExpiration is {limit}",
    )


def _check_resolves(context: RuleContext, judged: Names, asked: Names) -> Check:
    wanted = "The DNS names resolve to the IP addresses in the request"
    node, problems, unreached = context.view.name, [], set(judged.ips)
    # A node gets one lookup at a time.
    if any(isinstance(question, Resolve) for question in context.needs):
        return unverified(wanted, "The names have not been resolved", NOT_FETCHED)
    # Without any DNS name, the Node's name is resolved. Otherwise any address would pass.
    for name in dict.fromkeys(judged.dns + asked.dns or (node,)):
        if not (name in judged.dns or unreached):
            break
        answer = context.ask(Resolve(name, node), ANSWER_MAX_AGE)
        if isinstance(answer, Unknown):
            return unverified(wanted, "The names have not been resolved", answer)
        found = answer.value if isinstance(answer, Known) else frozenset()
        unreached -= found
        if name in judged.dns and found.isdisjoint(asked.ips):
            problems.append(f"{name} resolves to {', '.join(sorted(found)) or 'nothing'}")
    problems += [f"no name resolves to {ip}" for ip in sorted(unreached)]
    return _none_of(problems, Reason.DNS_MISMATCH, wanted, "DNS does not agree with the request")


def _none_of(refused: Collection[str], reason: Reason, wanted: str, problem: str) -> Check:
    if refused:
        return failed(reason, wanted, f"{problem}: {listing(refused)}")
    return passed(reason, wanted)
