"""Finds when each Node's certificates expire, and which nodes a shutdown would lose."""

import asyncio
import math
from collections.abc import Container
from enum import StrEnum

from msgspec import Struct

from approver.commands.expiry.flags import Deadline
from approver.commands.expiry.recovery import RecoveryForecast, RecoveryForecaster, load_machines
from approver.commands.expiry.serving import read_serving_expiries
from approver.commands.expiry.timeline import Period, make_timeline
from approver.commands.expiry.tokens import RecoveryToken, find_tokens
from approver.commands.shared.histories import notes_on_recording
from approver.deployment.effective_config import Basis
from approver.engine.state import CSRS, NODES
from approver.errors import UserError
from approver.history.expiry import (
    as_it_will_be_recorded,
    client_certificate,
    is_older_than_node,
    no_later_than_issued,
)
from approver.history.format import Summary, Validity
from approver.history.reader import AnyHistories
from approver.model.fields import format_time
from approver.model.node import Node
from approver.model.request import Kind
from approver.snapshot.loading import load_each, require_requests_and_nodes
from approver.snapshot.snapshot import Snapshot

_OLDER_THAN_NODE = "Its certificate is older than its Node, as when a kubelet registers again"


class ExpiryOutcome(StrEnum):
    """What becomes of a node's client certificate by the time in question."""

    SAFE = "safe"
    LOST = "lost"
    UNKNOWN = "unknown"


class NodeExpiry(Struct, kw_only=True, rename="camel"):
    node: str
    state: ExpiryOutcome
    client_expires: str | None = None  # None if it is unknown.
    serving_expires: str | None = None
    detail: str = ""  # Why the state is unknown, or what may make it wrong.
    recovery_token: RecoveryToken | None = None  # If the approver accepts such tokens.
    recovery: RecoveryForecast | None = None  # Unless the node is safe.


class FirstExpiry(Struct, frozen=True, rename="camel"):
    node: str
    expires: str
    seconds_left: int  # Zero if it has expired.


class Expiry(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: Basis
    namespace: str  # Of the histories.
    until: str | None
    can_be_off_seconds: int | None  # None if any node is unknown, or there is none.
    first_expiry: FirstExpiry | None  # Of the client certificates that are known.
    totals: dict[ExpiryOutcome, int]
    timeline: list[Period]
    nodes: list[NodeExpiry]  # The first to expire comes first, and the unknown come last.
    recovery_assumes: list[str]  # What no command can check before the outage.
    notes: list[str]

    @property
    def is_safe(self) -> bool:
        return not (self.totals[ExpiryOutcome.LOST] or self.totals[ExpiryOutcome.UNKNOWN])


def check_deadline(deadline: Deadline | None, now: float) -> None:
    if deadline and deadline.at(now) < int(now):
        raise UserError(f"--until is in the past: {format_time(deadline.seconds)}.")


async def find_expiry(
    snapshot: Snapshot,
    reader: AnyHistories,
    deadline: Deadline | None,
    only: Container[str] | None = None,
    may_probe: bool = True,
) -> Expiry:
    """Without a deadline, the nodes that are lost are those whose certificate has expired."""
    check_deadline(deadline, snapshot.state.now().server)
    histories, has_machines = await _read(snapshot, reader, deadline)
    now = snapshot.state.now().server
    nodes = [each for each in snapshot.state.nodes.all() if only is None or each.name in only]
    until = deadline.at(now) if deadline else now
    client, serving = dict[str, float](), dict[str, float]()
    for node in nodes:
        history = histories.get(node.name)
        if isinstance(current := client_certificate(node, history), Validity):
            client[node.name] = current.expires
        if history and (served := history.current(Kind.SERVING, node)):
            serving[node.name] = served.expires
    nodes.sort(key=lambda node: (client.get(node.name, math.inf), node.name))
    tokens = await find_tokens(snapshot)
    if may_probe and snapshot.live:
        unrecorded = [each for each in nodes if each.name not in serving]
        serving |= await read_serving_expiries(snapshot, unrecorded)

    rows = [judge_node(node, histories.get(node.name), until) for node in nodes]
    for row in rows:
        row.recovery_token = tokens.get(row.node)
        if row.node in serving:
            row.serving_expires = format_time(serving[row.node])

    assumptions: list[str] = []
    if any(row.state is not ExpiryOutcome.SAFE for row in rows):
        if not has_machines:
            await load_machines(snapshot)
        forecaster = await RecoveryForecaster.of(snapshot, tokens)
        for node, row in zip(nodes, rows, strict=True):
            if row.state is not ExpiryOutcome.SAFE:
                row.recovery = forecaster.of_node(node, histories.get(node.name), until)
        assumptions = forecaster.assumptions

    first = None
    if client:
        name = nodes[0].name
        first = FirstExpiry(name, format_time(client[name]), max(0, int(client[name] - now)))
    return Expiry(
        as_of=format_time(now),
        basis=snapshot.config.basis,
        namespace=reader.location.namespace,
        until=format_time(until) if deadline else None,
        can_be_off_seconds=first.seconds_left if first and len(client) == len(nodes) else None,
        first_expiry=first,
        totals={each: sum(row.state is each for row in rows) for each in ExpiryOutcome},
        timeline=make_timeline(client.values(), serving.values(), now),
        nodes=rows,
        recovery_assumes=assumptions,
        notes=notes_on_recording(snapshot),
    )


def judge_node(node: Node, history: Summary | None, until: float) -> NodeExpiry:
    client = client_certificate(node, history)
    if isinstance(client, str):
        return NodeExpiry(node=node.name, state=ExpiryOutcome.UNKNOWN, detail=client)
    return NodeExpiry(
        node=node.name,
        state=ExpiryOutcome.LOST if client.expires <= until else ExpiryOutcome.SAFE,
        client_expires=format_time(client.expires),
        detail=_OLDER_THAN_NODE if is_older_than_node(client, node) else "",
    )


async def _read(
    snapshot: Snapshot, reader: AnyHistories, deadline: Deadline | None
) -> tuple[dict[str, Summary], bool]:
    """Loads the caches, and returns the histories by node and whether it loaded the Machines.

    They take as long as the Nodes, so they are listed meanwhile if a node seems to be lost.
    """
    recorded = await reader.expiries()
    until = deadline.at(snapshot.state.now().server) if deadline else -math.inf
    needs_machines = any(each.client and each.client.expires <= until for each in recorded.values())
    machines = [load_machines(snapshot)] if needs_machines else []
    await asyncio.gather(_load_nodes_and_requests(snapshot), *machines)
    histories, requests = dict(recorded), snapshot.state.requests
    for node in requests.terms("node"):
        history, own = recorded.get(node), requests.find("node", node)
        if history and (history.client or history.serving):
            histories[node] = no_later_than_issued(history, own)
        elif issued := as_it_will_be_recorded(node, own):
            histories[node] = issued
    return histories, needs_machines


async def _load_nodes_and_requests(snapshot: Snapshot) -> None:
    """The lists are consistent. A Node that a lagging one lacked would not be counted."""
    if snapshot.live:
        await load_each([snapshot.live.informers[NODES], snapshot.live.informers[CSRS]])
        require_requests_and_nodes(snapshot.state)
    elif snapshot.state.nodes.synced_at is None:
        raise UserError(
            "The dump has no Nodes. Also pass --from nodes.yaml after you run: "
            "kubectl get nodes -o yaml > nodes.yaml"
        )
