"""Finds the nodes that are waiting for a certificate, and why."""

import asyncio
from collections import defaultdict

from msgspec import Struct

from approver.commands.context import CommandContext
from approver.commands.leader import Leader, find_leader
from approver.commands.setup import EffectiveConfig
from approver.model.fields import format_time
from approver.model.request import Kind, Request
from approver.rules.checks import describe
from approver.rules.reasons import Reason
from approver.rules.verdict import Decision, Wait

_GIVEN_UP = (Reason.SUPERSEDED, Reason.ABANDONED)


class Row(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    kind: Kind
    since: str
    waiting_seconds: int
    reason: Reason
    detail: str
    csr: str
    requester: str
    abandoned: int  # Its earlier requests of that kind, which stay Pending.
    known: bool | None  # Whether a Machine or a Node has the name. None if that is unknown.


class Total(Struct, frozen=True, rename="camel"):
    reason: Reason
    nodes: int
    next_step: str


class Status(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: EffectiveConfig
    leader: Leader
    paused: bool | None
    unknown: list[str]  # What could not be read.
    totals: list[Total]
    waiting: list[Row]  # Known nodes first, each group by longest wait.
    strangers: list[Row]  # Requests that no kubelet filed.


async def find_status(context: CommandContext) -> Status:
    leader, paused = await asyncio.gather(find_leader(context), context.is_paused())
    waiting: list[Row] = []
    unrecognized: list[Row] = []
    by_reason = defaultdict[Reason, list[Request]](list)
    for decision in await evaluate_all_cached(context):
        for wait in decision.waits:
            row = make_row(context, decision, wait, paused)
            if wait.from_unrecognized_requester:
                unrecognized.append(row)
            else:
                waiting.append(row)
                by_reason[row.reason].append(wait.verdict.request)
    for rows in (waiting, unrecognized):
        rows.sort(key=lambda row: (row.known is False, row.since, row.node))
    totals = [_total(each, by_reason[each]) for each in dict.fromkeys(r.reason for r in waiting)]
    return Status(
        as_of=format_time(context.state.now().server),
        basis=context.setup.effective_config,
        leader=leader,
        paused=paused,
        unknown=context.stale_reasons,
        totals=sorted(totals, key=lambda each: -each.nodes),
        waiting=waiting,
        strangers=unrecognized,
    )


def _total(reason: Reason, requests: list[Request]) -> Total:
    """The next step keeps its placeholders if it is meant for several requests."""
    next_step = reason.next_step_for(requests[0]) if len(requests) == 1 else reason.next_step
    return Total(reason, len({each.node for each in requests}), next_step)


async def evaluate_all_cached(context: CommandContext) -> list[Decision]:
    return [
        await context.evaluate_cached(node) for node in list(context.state.requests.terms("node"))
    ]


def make_row(context: CommandContext, decision: Decision, wait: Wait, paused: bool | None) -> Row:
    verdict, request = wait.verdict, wait.verdict.request
    reason = context.reason_for(verdict, paused)
    failures = [each for each in verdict.failures if each.reason is not Reason.UNVERIFIED]
    if reason is Reason.UNVERIFIED:
        failures = verdict.failures
    return Row(
        node=decision.node,
        kind=request.kind,
        since=format_time(wait.since),
        waiting_seconds=max(0, int(context.state.now().server - wait.since)),
        reason=reason,
        detail=describe(failures),
        csr=request.name,
        requester=request.requester,
        abandoned=sum(
            each.reason in _GIVEN_UP and each.request.kind is request.kind
            for each in decision.verdicts
        ),
        known=context.state.has_node_or_host(decision.node)
        or (None if context.stale_reasons else False),
    )
