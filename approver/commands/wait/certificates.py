"""Finds the nodes that still lack a certificate, whether or not they have asked for one."""

import time
from collections.abc import Collection, Mapping

from msgspec import Struct

from approver.advice.silent_kubelet import CHECK_ITS_KUBELET
from approver.advice.wording import NO_ADVICE, Advice
from approver.commands.shared.serving_grace import SERVING_GRACE, has_new_serving_certificate
from approver.commands.shared.waiting_rows import WaitingRow, evaluate_all_cached, make_rows
from approver.deployment.effective_config import Basis
from approver.deployment.pauses import PauseState
from approver.model.request import Kind, Request, State
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node, kubelet_of
from approver.rules.verdict import Decision
from approver.snapshot.snapshot import Snapshot

_NOT_LACKING = (Reason.ISSUED, Reason.SUPERSEDED, Reason.ABANDONED, Reason.NOT_OURS)


class PendingNode(Struct, frozen=True, rename="camel"):
    node: str
    kind: Kind
    reason: str  # Empty if the node has no request.
    detail: str
    next_step: Advice


class WaitResult(Struct, frozen=True, kw_only=True, rename="camel"):
    open: bool  # Whether the wait is over.
    basis: Basis
    left: list[PendingNode]
    silent: list[str]  # Nodes without a heartbeat that are not waited for.
    nodes_wanted: int
    nodes_with_certificates: int
    unknown: list[str]  # What could not be read. Unreadable CSRs or Nodes keep `open` false.
    # Requests for known nodes that no kubelet filed. They are not waited for.
    strangers: list[WaitingRow]


async def check_nodes(
    snapshot: Snapshot,
    named: Collection[str],
    count: int,
    pauses: PauseState,
    selected: Collection[str] | None = None,
) -> WaitResult:
    """With `selected`, only those Nodes and the named ones count."""

    def counts(name: str) -> bool:
        return selected is None or name in selected or name in named

    before = dict(snapshot.state.requests.items())
    evaluated = await snapshot.probe_hosts(await evaluate_all_cached(snapshot))
    decisions = {each.node: each for each in evaluated}
    rows, strangers = make_rows(snapshot, evaluated, pauses)
    left = [
        PendingNode(row.node, row.kind, row.reason, row.detail, row.next_step)
        for row in rows
        if (row.known is not False or row.node in named) and counts(row.node)
    ]
    waiting = {each.node for each in left}
    for name, request in _changed_since(before, snapshot).items():
        is_known = name in named or snapshot.state.has_node_or_host(name) or snapshot.stale_reasons
        if is_known and counts(name) and name not in waiting:
            detail = f"{request.name} arrived or changed during the check"
            left.append(PendingNode(name, request.kind, Reason.UNVERIFIED, detail, NO_ADVICE))
            waiting.add(name)
    nodes = [each for each in snapshot.state.nodes.all() if counts(each.name)]
    others = {*named, *(node.name for node in nodes)} - waiting
    missing = {name: _missing_certificate(snapshot, name, decisions.get(name)) for name in others}
    served = sum(each is None for each in missing.values())
    left += [each for name, each in missing.items() if each and (name in named or served < count)]
    # Without the Machines, every name counts as known. Without these two, nothing is known.
    stores = snapshot.state.requests, snapshot.state.nodes
    is_stale = any(each.stale_reason(time.monotonic()) for each in stores)
    silent = {each.name for each in nodes if each.ready == "Unknown"}
    # A mistyped selector must not pass.
    none_selected = (
        ["No Node has the labels of -l"] if selected is not None and not selected else []
    )
    return WaitResult(
        open=served >= count and not (left or is_stale or none_selected),
        basis=snapshot.config.basis,
        left=sorted(left, key=lambda each: (each.node, each.kind)),
        silent=sorted(silent - {each.node for each in left}),
        nodes_wanted=count,
        nodes_with_certificates=served,
        unknown=snapshot.stale_reasons + none_selected,
        strangers=[row for row in strangers if row.known and counts(row.node)],
    )


def _changed_since(before: Mapping[str, Request], snapshot: Snapshot) -> dict[str, Request]:
    """By kubelet. The watches go on while the nodes are judged, so its decision may be outdated."""
    return {
        name: request
        for key, request in snapshot.state.requests.items()
        if request is not before.get(key) and (name := kubelet_of(request, snapshot.config.policy))
    }


def _missing_certificate(
    snapshot: Snapshot, name: str, decision: Decision | None
) -> PendingNode | None:
    """Finds why a node without a pending request may still lack a certificate.

    CSRs are garbage-collected an hour after they are answered, so most nodes have none.
    """
    check_kubelet = snapshot.advice(CHECK_ITS_KUBELET)
    verdicts = decision.verdicts if decision else ()
    own = [each for each in verdicts if kubelet_of(each.request, snapshot.config.policy) == name]
    for kind in Kind:
        newest = next((each for each in own if each.request.kind is kind), None)
        is_recent = newest and not newest.request.is_abandoned(snapshot.state.now())
        if newest and is_recent and newest.reason not in _NOT_LACKING:
            reason = snapshot.reason_for(newest)
            detail = f"{newest.request.name} got no certificate, and the node has not asked again"
            return PendingNode(name, kind, reason, detail, check_kubelet)

    node = snapshot.state.nodes.get(name)
    if node is None or node.ready == "Unknown":
        detail = (
            f"Node {name} has stopped sending heartbeats" if node else f"No Node is named {name}"
        )
        return PendingNode(name, Kind.CLIENT, "", detail, check_kubelet)
    has_just_joined = any(
        each.request.state is State.ISSUED
        and not is_the_node(each.request)
        and snapshot.state.now().server - (each.request.approved or 0) < SERVING_GRACE
        for each in own
    )
    if decision and has_just_joined and not has_new_serving_certificate(decision):
        detail = f"Node {name} has just joined, and may still ask for a serving certificate"
        return PendingNode(name, Kind.SERVING, "", detail, NO_ADVICE)
    return None
