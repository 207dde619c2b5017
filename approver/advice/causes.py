"""The likeliest cause of a hold, where the cluster shows which of a reason's causes it is.

Much of this is what nodes say of themselves, so it chooses the advice, and never the verdict.
"""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import groupby

from approver.advice.distributions.managed import EKS, EKS_APPROVES_ITSELF
from approver.advice.distributions.marks import distribution_of
from approver.advice.renames import describe_rename, find_renames, step_after_rename
from approver.advice.wording import DELETING_A_NODE
from approver.model.address import INTERNAL_IP, Names, parse_ip, values
from approver.model.facts import Known
from approver.model.host import Host
from approver.model.inventory import ListedHost
from approver.model.node import Node
from approver.model.pkcs10 import ParsedCsr
from approver.model.request import Kind, Request
from approver.rules.checks import a_few
from approver.rules.next_step import NO_STEP, NODE, NextStep, kubectl, next_step
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node
from approver.rules.verdict import Verdict
from approver.rules.view import View

_HAVE_CAUSES = {
    Reason.ADDRESS_MISMATCH,
    Reason.ADDRESS_NOT_ALLOWED,
    Reason.ADDRESS_TAKEN,
    Reason.AMBIGUOUS_MACHINE,
    Reason.IDENTITY_MISMATCH,
    Reason.NODE_ALIVE,
    Reason.NODE_EXISTS,
}
_THE_PROVIDERS = (Reason.NOT_ISSUED, Reason.NO_MACHINE, Reason.UNKNOWN_REQUESTER)
SIMILAR = 0.85  # One wrong character in a name of seven.
NAME_EACH_HOST = (
    "Give each its own host name, and join it again. Resetting a host for that removes its pods."
)


def likely_cause(verdict: Verdict, node: Node, find_view: Callable[[], View]) -> NextStep:
    """Empty if nothing stands out. A view is made only if it is needed, since `status` has many."""
    if verdict.reason in _THE_PROVIDERS:
        return _on_a_managed_cluster(verdict, node)
    if verdict.reason not in _HAVE_CAUSES:
        return NO_STEP
    view, host = find_view(), verdict.result.host if verdict.result else None
    if not isinstance(view.hosts, Known):
        return NO_STEP
    if verdict.reason is Reason.AMBIGUOUS_MACHINE:
        return _two_machines(node, view.hosts.value)
    if verdict.request.kind is Kind.CLIENT:
        is_only_listed = view.listed and not view.hosts.value
        return (
            _listed_again(verdict, node) if is_only_listed else _reinstalled(node, view.hosts.value)
        )
    if sign := two_hosts_sign(view.requests, node):
        return next_step(sign, NAME_EACH_HOST)
    if verdict.reason is Reason.ADDRESS_MISMATCH and view.listed:
        return _mistyped(view, view.listed, verdict.request)
    if verdict.reason is Reason.ADDRESS_TAKEN:
        owners = (each for ip in _ips(verdict.request) for each in view.other_owners(ip, host))
        others = list({each.name: each for each in owners if isinstance(each, Node)}.values())
        return _renamed(node, others) or _behind_nat(node, others)
    return NO_STEP


def two_hosts_sign(requests: Iterable[Request], node: Node) -> str:
    """Empty unless the name goes back to addresses that it had left. One host seldom does."""
    by_age = sorted(requests, key=lambda each: each.created)
    asked = [_ips(each) for each in by_age if each.kind is Kind.SERVING and is_the_node(each)]
    # The Node's own addresses are the latest word.
    now = next((ips for ips in reversed(asked) if not ips.isdisjoint(node.ips)), frozenset())
    turns = [ips for ips, _ in groupby(filter(None, (*asked, now)))]
    for before, other, after in zip(turns, turns[1:], turns[2:], strict=False):
        if before & after and other.isdisjoint(before | after):
            joins = {each.key for each in by_age if _is_issued_join(each)}
            issued = (
                f"{len(joins)} joins were issued for the name, and its" if len(joins) > 1 else ""
            )
            return (
                f"{issued or 'Its'} requests alternate between {min(before & after)} and "
                f"{min(other)}. Two hosts probably have one name, as cloned VMs do."
            )
    return ""


def _is_issued_join(request: Request) -> bool:
    return request.kind is Kind.CLIENT and bool(request.certificate) and not is_the_node(request)


def _ips(request: Request) -> frozenset[str]:
    return frozenset(request.content.names.ips if isinstance(request.content, ParsedCsr) else ())


def _on_a_managed_cluster(verdict: Verdict, node: Node) -> NextStep:
    distribution = distribution_of(node.software)
    if not (distribution and distribution.is_managed and verdict.request.kind is Kind.SERVING):
        return NO_STEP
    if distribution is EKS:  # EKS Anywhere has its kubelet, but another provider.
        is_on_aws = node.provider_id.startswith("aws:") or not node.provider_id
        return next_step(EKS_APPROVES_ITSELF) if is_on_aws else NO_STEP
    if verdict.reason is Reason.NOT_ISSUED:
        return next_step(f"{distribution.name} runs the signer, so ask its support.")
    return NO_STEP


def _renamed(node: Node, others: list[Node]) -> NextStep:
    renames = find_renames([node, *others])
    if not others or any(renames.get(each.name) != node for each in others):
        return NO_STEP
    old = max(others, key=lambda each: each.created).name
    return next_step(describe_rename(old, node), step_after_rename(old, node))


def _behind_nat(node: Node, others: list[Node]) -> NextStep:
    """sharedAddresses would let the request pass, and leave the hosts out of reach."""
    own = set(values(node.addresses, INTERNAL_IP))
    alike = [each for each in (node, *others) if own & set(values(each.addresses, INTERNAL_IP))]
    running = [each for each in alike if each.ready in ("True", "False")]
    if len(running) < 2 or node not in running:
        return NO_STEP
    shared = own.intersection(*(each.ips for each in running))
    state = "Ready" if all(each.ready == "True" for each in running) else "running"
    only = " and only" if all(set(each.ips) == shared for each in running) else ""
    return next_step(
        f"{len(running):,} {state} Nodes have the same{only} InternalIP, as with Vagrant's NAT "
        "interface, or with clones, so kubectl logs reaches the wrong host. Set each kubelet's "
        "--node-ip to an address that only its host has, and restart it."
    )


def _reinstalled(node: Node, hosts: Sequence[Host]) -> NextStep:
    """`hosts` has any Machine with the Node's providerID, since that one's nodeRef names it."""
    if node.ready != "Unknown" or not hosts:
        return NO_STEP
    for host in hosts:
        is_own = host.provider_id and host.provider_id.lower() == node.provider_id.lower()
        if is_own or host.node_refs or (host.created or 0) <= node.last_heard:
            return NO_STEP
    unclaimed = ", and no Machine has its providerID" if node.provider_id else ""
    return next_step(
        f"The Node fell silent before its new Machine was made{unclaimed}, so it is left from the "
        f"old install. Delete it, and the host joins. {DELETING_A_NODE} Run:",
        kubectl("delete", "node", NODE),
    )


def _listed_again(verdict: Verdict, node: Node) -> NextStep:
    """Nothing shows that a listed host was reinstalled, but it is why most such hosts ask."""
    if node.ready != "Unknown" or verdict.reason is Reason.IDENTITY_MISMATCH:
        return NO_STEP
    return next_step(
        "If you reinstalled the host, delete its Node with",
        kubectl("delete", "node", NODE),
        f"so that it joins again. {DELETING_A_NODE} Otherwise:",
        verdict.step,
    )


def _mistyped(view: View, host: ListedHost, request: Request) -> NextStep:
    if not isinstance(request.content, ParsedCsr):
        return NO_STEP
    missing = host.lacks(request.content.names).sans
    near = near_entries(host, request.content.names)
    if not missing or any(san not in near or view.other_owners(san, host) for san in missing):
        return NO_STEP
    return next_step(
        "The host's entry in the inventory nearly matches. Check which is right on the host, and "
        "correct the entry."
    )


def near_entries(host: ListedHost, names: Names) -> dict[str, str]:
    """By each SAN that the host lacks, its name or address that is nearly the same."""
    listed, found = [each.value for each in host.addresses], {}
    unused = [each for each in listed if each not in names.sans]
    for san in host.lacks(names).sans:
        label = None if parse_ip(san) else san.partition(".")[0]
        forms = [each for each in listed if each.partition(".")[0] == label]
        for near in forms[:1] or get_close_matches(san, unused, n=1, cutoff=SIMILAR):
            found[san] = near
    return found


def _two_machines(node: Node, hosts: Sequence[Host]) -> NextStep:
    linked = [each for each in hosts if node.name in each.node_refs and each.is_usable]
    own = [each for each in linked if each.provider_id.lower() == node.provider_id.lower()]
    stale = [each for each in linked if each not in own]
    if not (node.provider_id and len(own) == 1 and stale):
        return NO_STEP
    return next_step(
        f"Machine {own[0]} has the Node's providerID, and {a_few([str(each) for each in stale])} "
        "does not, so that one is out of date, or of another cluster. For another cluster's, set "
        "the approver's --cluster-name. Otherwise delete it, but move the pods first: "
        f"{'Cluster API' if own[0].object_names else 'Machine API'} drains and deletes the Node "
        "of a Machine that is deleted, which here is the healthy one. Restart its kubelet "
        "afterwards, so that it registers again."
    )
