"""A row for each request that a node waits on, with its reason and its next step."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from approver.advice.grouping import common_advice
from approver.advice.wording import Advice
from approver.commands.shared.near_listed_hosts import near_listed_hosts
from approver.deployment.pauses import PauseState
from approver.model.fields import format_time
from approver.model.request import Kind
from approver.rules.checks import describe
from approver.rules.next_step import EXPLAIN, next_step
from approver.rules.reasons import Reason
from approver.rules.verdict import Decision, Verdict, Wait
from approver.snapshot.snapshot import Snapshot

_GIVEN_UP = (Reason.SUPERSEDED, Reason.ABANDONED)
_NOT_CHECKED = next_step("This command leaves out a check. To make it, run:", EXPLAIN)


class WaitingRow(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    kind: Kind
    since: str
    waiting_seconds: int
    reason: Reason
    detail: str
    csr: str
    requester: str
    abandoned: int  # Its earlier requests of that kind, which stay Pending.
    known: bool | None  # Whether a host or a Node has the name. None if that is unknown.
    next_step: Advice


class ReasonTotal(Struct, frozen=True, rename="camel"):
    reason: Reason
    nodes: int
    next_step: Advice


def make_rows(
    snapshot: Snapshot, decisions: Iterable[Decision], pauses: PauseState
) -> tuple[list[WaitingRow], list[WaitingRow]]:
    """The rows of waiting nodes, and those of requests that no kubelet filed."""
    waiting: list[WaitingRow] = []
    strangers: list[WaitingRow] = []
    for decision in decisions:
        for wait in decision.waits:
            rows = strangers if wait.from_unrecognized_requester else waiting
            rows.append(_make_row(snapshot, decision, wait, pauses))
    for rows in (waiting, strangers):
        rows.sort(key=lambda row: (row.known is False, row.since, row.node))
    return waiting, strangers


def totals_of(waiting: list[WaitingRow]) -> list[ReasonTotal]:
    by_reason = defaultdict[Reason, list[WaitingRow]](list)
    for row in waiting:
        by_reason[row.reason].append(row)
    totals = (
        ReasonTotal(
            reason,
            len({row.node for row in rows}),
            common_advice(row.next_step for row in rows),
        )
        for reason, rows in by_reason.items()
    )
    return sorted(totals, key=lambda each: -each.nodes)


async def evaluate_all_cached(snapshot: Snapshot) -> list[Decision]:
    nodes = list(snapshot.state.requests.terms("node"))
    return [await snapshot.evaluate_cached(node) for node in nodes]


def _make_row(snapshot: Snapshot, decision: Decision, wait: Wait, pauses: PauseState) -> WaitingRow:
    verdict, request = wait.verdict, wait.verdict.request
    reason = snapshot.reason_for(verdict, pauses)
    step = snapshot.next_step_for(verdict, reason, pauses)
    failures = [each for each in verdict.failures if each.reason is not Reason.UNVERIFIED]
    if reason is Reason.UNVERIFIED:
        failures = verdict.failures
        if snapshot.live and not snapshot.stale_reasons:
            step = snapshot.advice(_NOT_CHECKED, request=request)
    elif wait.node != decision.node:  # The other checks are about the node in the CN.
        failures = [each for each in failures if each.reason is reason]
    return WaitingRow(
        node=wait.node,
        kind=request.kind,
        since=format_time(wait.since),
        waiting_seconds=max(0, int(snapshot.state.now().server - wait.since)),
        reason=reason,
        detail=". ".join(filter(None, (describe(failures), _nearest_listed(snapshot, verdict)))),
        csr=request.name,
        requester=request.requester,
        abandoned=sum(
            each.reason in _GIVEN_UP and each.request.kind is request.kind
            for each in decision.verdicts
        ),
        known=snapshot.state.has_node_or_host(wait.node)
        or (None if snapshot.stale_reasons else False),
        next_step=step,
    )


def _nearest_listed(snapshot: Snapshot, verdict: Verdict) -> str:
    hints = near_listed_hosts(snapshot.config.inventory, verdict, look_for_typos=False)
    return hints[0].removesuffix(".") if hints else ""
