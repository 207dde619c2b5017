"""Who waits, and why."""

import asyncio
from collections import Counter

from msgspec import Struct

from approver.model.fields import format_time
from approver.model.request import Kind
from approver.ops.scene import Basis, Leader, Scene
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
    known: bool | None  # Whether a Machine or a Node has the name. None if we cannot tell.


class Total(Struct, frozen=True, rename="camel"):
    reason: Reason
    nodes: int
    next_step: str


class Status(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: Basis
    leader: Leader
    paused: bool | None
    unknown: list[str]  # What could not be read.
    totals: list[Total]
    waiting: list[Row]  # Known nodes first, and of those the longest wait.
    strangers: list[Row]  # Requests that no kubelet filed.


async def find_status(scene: Scene) -> Status:
    leader, paused = await asyncio.gather(scene.leader(), scene.is_paused())
    waiting: list[Row] = []
    strangers: list[Row] = []
    for decision in await skim_all(scene):
        for wait in decision.waits:
            row = make_row(scene, decision, wait, paused)
            (strangers if wait.from_stranger else waiting).append(row)
    for rows in (waiting, strangers):
        rows.sort(key=lambda row: (row.known is False, row.since, row.node))
    counts = Counter(reason for reason, _ in dict.fromkeys((r.reason, r.node) for r in waiting))
    return Status(
        as_of=format_time(scene.state.now().server),
        basis=scene.setup.basis,
        leader=leader,
        paused=paused,
        unknown=scene.doubts,
        totals=[Total(reason, count, reason.next_step) for reason, count in counts.most_common()],
        waiting=waiting,
        strangers=strangers,
    )


async def skim_all(scene: Scene) -> list[Decision]:
    return [await scene.skim(node) for node in list(scene.state.requests.terms("node"))]


def make_row(scene: Scene, decision: Decision, wait: Wait, paused: bool | None) -> Row:
    verdict, request = wait.verdict, wait.verdict.request
    reason = scene.reason_for(verdict, paused)
    failures = [each for each in verdict.failures if each.reason is not Reason.UNVERIFIED]
    if reason is Reason.UNVERIFIED:
        failures = verdict.failures
    return Row(
        node=decision.node,
        kind=request.kind,
        since=format_time(wait.since),
        waiting_seconds=max(0, int(scene.state.now().server - wait.since)),
        reason=reason,
        detail=" | ".join(map(str, failures)),
        csr=request.name,
        requester=request.requester,
        abandoned=sum(
            each.reason in _GIVEN_UP and each.request.kind is request.kind
            for each in decision.verdicts
        ),
        known=scene.state.knows(decision.node) or (None if scene.doubts else False),
    )
