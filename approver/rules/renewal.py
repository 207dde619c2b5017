"""Serving certificates: the kubelet already presents one with the same names."""

from ipaddress import ip_address

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.egress import OVN, SDN, Ranges
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.pkcs10 import Names
from approver.rules.questions import Certificate, HostSubnet, NetworkType, ServedCertificate
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, Finding, Path, all_passed, conclude, listing, unverified
from approver.rules.view import ANSWER_MAX_AGE, Case

_PRESENTS = "a kubelet that presents a current certificate from the cluster's CA"


def judge_renewal(case: Case, names: Names) -> Finding | None:
    """None where the cluster publishes no kubelet CA, which turns this path off."""
    match case.view.kubelet_ca:
        case Absent():
            return None
        case Unknown() as unknown:
            return Finding(Path.RENEWAL, [unverified("the kubelet CA bundle", unknown)])
        case Known(ca_bundle):
            presented = _presented(case, ca_bundle)
    match presented:
        case Unknown():
            return Finding(Path.RENEWAL, [unverified(_PRESENTS, presented)])
        case Absent(why):
            failure = Check(False, Reason.NO_CURRENT_CERTIFICATE, _PRESENTS, why)
            return Finding(Path.RENEWAL, [failure])
        case Known(certificate):
            return _compare(case, names, certificate)


def _presented(case: Case, ca_bundle: str) -> Fact[Certificate]:
    node = case.view.node
    if not isinstance(node, Known):
        return node if isinstance(node, Unknown) else Absent("no Node to dial")
    ips, port = values(node.value.addresses, INTERNAL_IP), node.value.kubelet_port
    if not (ips and port and is_dialable(ips[0], case.view.dial_loopback)):
        return Absent("no InternalIP and kubelet port on the Node that we would dial")
    return case.ask(ServedCertificate(ips[0], port, ca_bundle), ANSWER_MAX_AGE)


def _compare(case: Case, asked: Names, certificate: Certificate) -> Finding:
    held, is_current = certificate.names, case.now.server < certificate.expires
    checks = [
        Check(
            is_current,
            Reason.NO_CURRENT_CERTIFICATE,
            _PRESENTS,
            "one" if is_current else "one that has expired",
        ),
        Check(
            held.common_names == asked.common_names
            and set(held.dns) == set(asked.dns)
            and not held.other_san_kinds,
            Reason.RENEWAL_MISMATCH,
            f"the CN and names that it presents ({listing(held.common_names + held.dns)})",
            listing(asked.common_names + asked.dns),
        ),
    ]
    wanted = f"the IPs that it presents ({listing(held.ips)}), or the node's egress IPs"
    same_ips = set(held.ips) == set(asked.ips)
    if same_ips or not all_passed(checks):
        checks.append(Check(same_ips, Reason.RENEWAL_MISMATCH, wanted, listing(asked.ips)))
        return conclude(Path.RENEWAL, checks)

    added = [ip for ip in asked.ips if ip not in held.ips]
    match _egress_ranges(case):
        case Unknown() as unknown:
            check = unverified(wanted, unknown)
        case Absent():
            check = Check(False, Reason.RENEWAL_MISMATCH, wanted, listing(asked.ips))
        case Known(ranges):
            foreign = [ip for ip in added if not any(ip_address(ip) in each for each in ranges)]
            seen = f"also {listing(foreign)}" if foreign else listing(asked.ips)
            check = Check(not foreign, Reason.RENEWAL_MISMATCH, wanted, seen)
    return conclude(Path.EGRESS, [*checks, check])


def _egress_ranges(case: Case) -> Fact[Ranges]:
    network = case.ask(NetworkType(), ANSWER_MAX_AGE)
    if not isinstance(network, Known):
        return network
    if network.value == SDN:
        return case.ask(HostSubnet(case.view.name), ANSWER_MAX_AGE)
    return case.view.egress_ips if network.value == OVN else Absent()
