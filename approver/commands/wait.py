"""A gate for upgrades and pipelines: it opens when no node lacks a certificate."""

import asyncio
import time
from collections.abc import Callable, Collection

from msgspec import Struct

from approver.commands.context import CommandContext
from approver.commands.recovery_plan import CHECK_THE_KUBELET, has_new_serving_certificate
from approver.commands.setup import EffectiveConfig
from approver.commands.status import evaluate_all_cached, make_row
from approver.model.duration import MINUTE
from approver.model.request import Kind, State
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node, is_unrecognized
from approver.rules.verdict import Decision

POLL = 1.0  # In memory.
SERVING_GRACE = MINUTE  # A kubelet asks 6 to 40 s after it is Ready, or never if it needs none.

_NOT_LACKING = (Reason.ISSUED, Reason.SUPERSEDED, Reason.ABANDONED, Reason.NOT_OURS)


class Left(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    kind: Kind
    reason: str  # Empty where there is no request to judge.
    detail: str
    next_step: str


class Gate(Struct, frozen=True, kw_only=True, rename="camel"):
    open: bool
    basis: EffectiveConfig
    left: list[Left]
    nodes_wanted: int
    nodes_with_certificates: int
    unknown: list[str]  # What could not be read. It keeps the gate shut, if it could matter.


async def wait_for_gate(
    context: CommandContext,
    named: Collection[str],
    count: int,
    timeout: float,
    tell: Callable[[Gate], None],
) -> Gate:
    """Looks at least once, however short the timeout."""
    deadline = time.monotonic() + timeout
    async with context.watched():
        while True:
            began = time.monotonic()
            gate = await check_gate(context, named, count, paused=None)
            if gate.open or time.monotonic() >= deadline:
                break
            tell(gate)
            rest = max(POLL, 4 * (time.monotonic() - began))  # A large fleet takes a while.
            await asyncio.sleep(min(rest, deadline - time.monotonic()))
        if not gate.open and await context.is_paused():  # It changes only how a reason is put.
            return await check_gate(context, named, count, paused=True)
        return gate


async def check_gate(
    context: CommandContext, named: Collection[str], count: int, paused: bool | None
) -> Gate:
    decisions = {each.node: each for each in await evaluate_all_cached(context)}
    left = [
        Left(
            node=row.node,
            kind=row.kind,
            reason=row.reason,
            detail=row.detail,
            next_step=row.reason.next_step,
        )
        for decision in decisions.values()
        for wait in decision.waits
        if not wait.from_unrecognized_requester
        and (
            (row := make_row(context, decision, wait, paused)).known is not False
            or row.node in named
        )
    ]
    waiting = {each.node for each in left}
    others = {*named, *(node.name for node in context.state.nodes.all())} - waiting
    lacks = {name: _lack(context, name, decisions.get(name)) for name in others}
    served = sum(lack is None for lack in lacks.values())
    left += [lack for name, lack in lacks.items() if lack and (name in named or served < count)]
    # Without the Machines, every name counts as known. Without these two there is no telling.
    blind = any(
        each.stale_reason(time.monotonic())
        for each in (context.state.requests, context.state.nodes)
    )
    return Gate(
        open=not left and served >= count and not blind,
        basis=context.setup.effective_config,
        left=sorted(left, key=lambda each: (each.node, each.kind)),
        nodes_wanted=count,
        nodes_with_certificates=served,
        unknown=context.stale_reasons,
    )


def _lack(context: CommandContext, name: str, decision: Decision | None) -> Left | None:
    """Why a node that does not wait may still be without its certificates.

    Requests are swept an hour after they are answered, so having none is the usual state.
    """
    verdicts = decision.verdicts if decision else ()
    own = [each for each in verdicts if not is_unrecognized(each.request, context.setup.policy)]
    for kind in Kind:
        newest = next((each for each in own if each.request.kind is kind), None)
        is_recent = newest and not newest.request.is_abandoned(context.state.now())
        if newest and is_recent and newest.reason not in _NOT_LACKING:
            reason = context.reason_for(newest, paused=None)
            detail = f"{newest.request.name} got no certificate, and none was asked for since"
            return Left(
                node=name, kind=kind, reason=reason, detail=detail, next_step=CHECK_THE_KUBELET
            )

    node = context.state.nodes.get(name)
    if node is None or node.ready == "Unknown":
        detail = "its Node has gone silent" if node else "no Node has that name"
        return Left(
            node=name, kind=Kind.CLIENT, reason="", detail=detail, next_step=CHECK_THE_KUBELET
        )
    has_just_joined = any(
        each.request.state is State.ISSUED
        and not is_the_node(each.request)
        and context.state.now().server - (each.request.approved or 0) < SERVING_GRACE
        for each in own
    )
    if decision and has_just_joined and not has_new_serving_certificate(decision):
        detail = "it has just joined, and may yet ask"
        return Left(node=name, kind=Kind.SERVING, reason="", detail=detail, next_step="")
    return None
