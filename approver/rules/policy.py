"""Serving certificates: names and addresses that no Machine vouches for."""

import re
from collections.abc import Collection, Iterator
from ipaddress import ip_address

from approver.model.address import DNS_TYPES, HOSTNAME, IP_TYPES, is_node_name, values
from approver.model.duration import HOUR, format_duration
from approver.model.facts import Known, Unknown
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.pkcs10 import Names
from approver.model.policy import ServingPolicy
from approver.model.request import Request
from approver.rules.patterns import find_unmatched
from approver.rules.questions import ApiServiceIPs, Resolve
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, Finding, Path, all_passed, conclude, listing, unverified
from approver.rules.view import ANSWER_MAX_AGE, NOT_OBSERVED, Case

ADDRESS_FREED_AFTER = HOUR

_API_SERVICE_NAME = re.compile(r"kubernetes(\.default(\.svc(\..*)?)?)?")


def judge_by_policy(
    case: Case, request: Request, names: Names, machine: Machine | None
) -> Finding | None:
    """None where no policy applies. With a Machine, only the SANs that it lacks are judged."""
    policy, view = case.policy.serving_policy, case.view
    waived = machine is None and case.waivers.cover(Reason.NO_MACHINE, view.name)
    if (policy is None and not waived) or isinstance(view.machines, Unknown):
        return None
    if machine is None and view.machines.value:  # One claims the node, though it cannot vouch.
        return None
    if machine is not None and not (policy and policy.supplement_machines):
        return None
    if isinstance(view.node, Unknown):
        return Finding(Path.POLICY, [unverified("the Node", view.node)])
    if not isinstance(view.node, Known):
        wanted = "a Machine or, for servingPolicy, a Node of that name"
        lacks_both = Finding(Path.POLICY, [Check(False, Reason.NO_MACHINE, wanted, "neither")])
        return lacks_both if policy and machine is None else None

    node, judged = view.node.value, machine.lacks(names) if machine else names
    if policy is None:
        checks = _check_reported(case, node, judged)
    else:
        checks = list(_check_names(case, policy, node, judged.dns))
        checks.append(_check_ips(policy, node, judged.ips))
    policy = policy or ServingPolicy()
    checks += [_check_not_taken(case, policy, judged, machine), _check_not_api(case, judged)]
    if machine is None:
        checks.append(_check_unclaimed(case, policy, node))
    if policy.max_expiration is not None:
        checks.append(_check_expiration(request, policy.max_expiration))
    if policy.resolve_dns and all_passed(checks):
        checks.append(_check_resolves(case, judged, names))
    return conclude(Path.POLICY, checks, machine)


def _check_reported(case: Case, node: Node, names: Names) -> list[Check]:
    """What an administrator's waiver of NoMachine puts in the Machine's place."""
    reported = set(values(node.addresses, *DNS_TYPES))
    return [
        case.unless_waived(Check(False, Reason.NO_MACHINE, "a Machine", "none")),
        _none_of(
            [name for name in names.dns if not (is_node_name(name) and name in reported)],
            Reason.NAME_NOT_ALLOWED,
            "each DNS SAN a plain name among the Node's addresses",
        ),
        _check_ips(ServingPolicy(), node, names.ips),
    ]


def _check_names(
    case: Case, policy: ServingPolicy, node: Node, dns: tuple[str, ...]
) -> Iterator[Check]:
    reported = set(values(node.addresses, *DNS_TYPES))

    def is_its_own(name: str) -> bool:
        if name in (node.name, node.name.partition(".")[0]):
            return True
        return name.startswith(f"{node.name}.") and (bool(policy.names) or name in reported)

    if policy.names:
        wanted = "the node's name and each DNS SAN matching servingPolicy.names"
        unmatched = find_unmatched(case, policy.names, dict.fromkeys((node.name, *dns)))
        if isinstance(unmatched, Unknown):
            yield unverified(wanted, unmatched)
        else:
            yield _none_of(unmatched, Reason.NAME_NOT_ALLOWED, wanted)

    wanted = "each DNS SAN a form of the node's name, or reported and in servingPolicy.extraNames"
    others = [name for name in dns if not (is_node_name(name) and is_its_own(name))]
    extra = [name for name in others if is_node_name(name) and name in reported]
    unmatched = find_unmatched(case, policy.extra_names, extra)
    if isinstance(unmatched, Unknown):
        yield unverified(wanted, unmatched)
    else:
        allowed = set(extra).difference(unmatched)
        at_fault = [name for name in others if name not in allowed]
        yield _none_of(at_fault, Reason.NAME_NOT_ALLOWED, wanted)


def _check_ips(policy: ServingPolicy, node: Node, ips: tuple[str, ...]) -> Check:
    if ranges := policy.ip_ranges:
        wanted = "each IP SAN in servingPolicy.ipRanges"
        at_fault = [
            str(ip) for ip in map(ip_address, ips) if not any(ip in each for each in ranges)
        ]
    else:
        wanted = "each IP SAN among the Node's addresses"
        # A kubelet makes an IP SAN of a Hostname that is an address.
        reported = set(values(node.addresses, *IP_TYPES, HOSTNAME))
        at_fault = [ip for ip in ips if ip not in reported]
    return _none_of(at_fault, Reason.ADDRESS_NOT_ALLOWED, wanted)


def _check_not_taken(case: Case, policy: ServingPolicy, names: Names, own: Machine | None) -> Check:
    taken = [
        f"{san} of {type(holder).__name__} {holder}"
        for san in names.sans
        if san not in policy.shared_addresses
        for holder in case.view.other_holders(san, own)
        if isinstance(holder, Machine) or _is_still_there(case, holder)
    ]
    return _none_of(taken[:10], Reason.ADDRESS_TAKEN, "no SAN that another Machine or Node holds")


def _is_still_there(case: Case, node: Node) -> bool:
    """A heartbeat may be rare, or from a slow clock. A Node that falls silent turns Unknown."""
    return node.ready in ("True", "False") or case.is_before(node.last_heard + ADDRESS_FREED_AFTER)


def _check_not_api(case: Case, names: Names) -> Check:
    """Where one CA signs both, such a certificate would pass for the API server's."""
    wanted = "no name or address of the kubernetes Service"
    taken = [name for name in names.dns if _API_SERVICE_NAME.fullmatch(name)]
    if names.ips and not taken:
        match case.ask(ApiServiceIPs(), ANSWER_MAX_AGE):
            case Unknown() as unknown:
                return unverified(wanted, unknown)
            case Known(service_ips):
                taken = [ip for ip in names.ips if ip in service_ips]
    return _none_of(taken, Reason.ADDRESS_TAKEN, wanted)


def _check_unclaimed(case: Case, policy: ServingPolicy, node: Node) -> Check:
    claims = [
        f"{address.value} on Machine {holder}"
        for address in node.addresses
        if address.value not in policy.shared_addresses
        for holder in case.view.other_holders(address.value, None)
        if isinstance(holder, Machine)
    ]
    wanted = "none of the Node's addresses on a Machine whose nodeRef does not name it"
    return _none_of(claims[:3], Reason.NO_MACHINE, wanted)


def _check_expiration(request: Request, longest: float) -> Check:
    asked = request.expiration_seconds
    return Check(
        asked is None or asked <= longest,
        Reason.EXPIRATION_TOO_LONG,
        f"expirationSeconds of at most {format_duration(longest)} (servingPolicy.maxExpiration)",
        "none" if asked is None else format_duration(asked),
    )


def _check_resolves(case: Case, judged: Names, asked: Names) -> Check:
    wanted = "each DNS SAN resolving to an IP SAN, and each IP SAN to be found under a name"
    node, astray, unreached = case.view.name, [], set(judged.ips)
    # One at a time, which is all that a node gets.
    if any(isinstance(question, Resolve) for question in case.needs):
        return unverified(wanted, NOT_OBSERVED)
    # Leaving out every name must not be a way to get any address.
    for name in dict.fromkeys(judged.dns + asked.dns or (node,)):
        if not (name in judged.dns or unreached):
            break
        answer = case.ask(Resolve(name, node), ANSWER_MAX_AGE)
        if isinstance(answer, Unknown):
            return unverified(wanted, answer)
        found = answer.value if isinstance(answer, Known) else frozenset()
        unreached -= found
        if name in judged.dns and found.isdisjoint(asked.ips):
            astray.append(f"{name} at {listing(sorted(found))}")
    return _none_of(astray + sorted(unreached), Reason.DNS_MISMATCH, wanted)


def _none_of(at_fault: Collection[str], reason: Reason, wanted: str) -> Check:
    return Check(not at_fault, reason, wanted, listing(at_fault) if at_fault else "no exception")
