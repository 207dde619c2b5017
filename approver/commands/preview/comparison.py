"""Judges requests under the deployed setup and under a candidate."""

import asyncio
import math
import time
from dataclasses import replace
from typing import Any

from msgspec import Struct

from approver.commands.preview.earlier_release import granting_rule
from approver.commands.shared.near_listed_hosts import near_listed_hosts
from approver.deployment.effective_config import EffectiveConfig
from approver.deployment.pauses import NOT_PAUSED
from approver.engine.evaluation import FactProvider
from approver.engine.state import CSRS, ClusterState
from approver.hosts.all_sources import host_sources
from approver.model.request import Kind, Request
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Verdict
from approver.snapshot.snapshot import PROBED_AT_ONCE, PROMISES, Snapshot, checks_of, is_unsure


class PreviewVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    passes: bool | None  # None if it may, but a check could not be made.
    reason: Reason
    rule: str
    detail: str
    next_step: str


class Comparison(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    kind: Kind
    csr: str  # Empty for the serving request that the node's kubelet would file next.
    deployed: PreviewVerdict
    candidate: PreviewVerdict
    breaks: bool  # It passes today, or may, and would be held.

    @property
    def holds_a_node(self) -> bool:
        """Anyone may have filed a pending request, but the next one is a real Node's."""
        is_fault = self.candidate.reason not in (Reason.SERVING_FLOW_DISABLED, Reason.UNVERIFIED)
        return is_fault and not (self.csr or self.candidate.passes)

    @property
    def has_changed(self) -> bool:
        before, after = self.deployed, self.candidate
        if before.passes and after.passes:
            return before.rule != after.rule
        return (before.passes, before.reason) != (after.passes, after.reason)


async def compare_requests(
    snapshot: Snapshot,
    candidate: EffectiveConfig,
    is_upgrade: bool,
    requests: list[Request],
    facts: FactProvider,
) -> list[Comparison]:
    sides = [snapshot_for(snapshot, config, requests) for config in (snapshot.config, candidate)]
    nodes, compared = iter(list(sides[0].state.requests.terms("node"))), list[Comparison]()

    async def work() -> None:
        for node in nodes:
            before, after = [await _judge(side, node, facts) for side in sides]
            for uid, (verdict, judged) in before.items():
                # A request that only one setup judges is superseded under the other.
                if Action.IGNORE in (verdict.action, after[uid][0].action):
                    continue
                # A check that a dump does not allow holds nothing, under either release.
                is_held = judged.passes is False or (snapshot.live and not judged.passes)
                may_differ = is_upgrade and is_held and verdict.result
                if may_differ and (rule := await granting_rule(sides[0], verdict, facts)):
                    judged = _passing(Reason.APPROVABLE, rule)
                compared.append(_comparison(verdict.request, judged, after[uid][1]))

    await asyncio.gather(*(work() for _ in range(PROBED_AT_ONCE)))
    return compared


def snapshot_for(snapshot: Snapshot, config: EffectiveConfig, requests: list[Request]) -> Snapshot:
    """The same cluster, with this setup's hosts and only these requests."""
    loaded = snapshot.state
    state = ClusterState(
        host_sources(snapshot.machines, config.inventory),
        loaded.now,
        keep_abandoned=True,
        policy=lambda: config.policy,
        tenancy=loaded.tenancy,
        dial_loopback=config.dial_loopback,
        can_dial=snapshot.live is not None,
        obeys_incumbent=config.obeys_incumbent,
    )
    for resource, reflector in state.reflectors.items():
        store, original = reflector.store, loaded.reflectors[resource].store
        records: dict[str, Any] = dict(original.items())
        if resource == CSRS:
            records = {each.name or each.uid: each for each in requests}
        store.replace(records, time.monotonic())
        if stale := original.stale_reason(time.monotonic()):
            store.mark_stale(stale)
            store.is_forbidden = original.is_forbidden
        else:
            store.mark_synced(time.monotonic(), math.inf)
    return replace(snapshot, config=replace(config, dry_run=False), state=state)


async def _judge(
    snapshot: Snapshot, node: str, facts: FactProvider
) -> dict[str, tuple[Verdict, PreviewVerdict]]:
    decision = await snapshot.evaluate(node, facts)
    return {each.request.uid: (each, _judged(snapshot, each)) for each in decision.verdicts}


def _judged(snapshot: Snapshot, verdict: Verdict) -> PreviewVerdict:
    reason = snapshot.reason_for(verdict)
    rule = verdict.result.rule if verdict.result else ""
    if reason in PROMISES:
        return _passing(reason, rule)
    hints = near_listed_hosts(snapshot.config.inventory, verdict, look_for_typos=False)
    may_renew = any(
        each.reason is Reason.NO_CURRENT_CERTIFICATE and not each.made
        for each in checks_of(verdict)
    )
    step = snapshot.next_step_for(verdict, reason, NOT_PAUSED)
    return PreviewVerdict(
        passes=None if is_unsure(verdict) or may_renew else False,
        reason=reason,
        rule=rule,
        detail=". ".join([verdict.detail, *hints[:1]]).removesuffix("."),
        next_step=next(iter(snapshot.uncounted_machines(verdict)), str(step)),
    )


def _passing(reason: Reason, rule: str) -> PreviewVerdict:
    return PreviewVerdict(passes=True, reason=reason, rule=rule, detail="", next_step="")


def _comparison(request: Request, before: PreviewVerdict, after: PreviewVerdict) -> Comparison:
    may_pass_today = before.passes is None and after.passes is False
    return Comparison(
        node=request.node,
        kind=request.kind,
        csr=request.name,
        deployed=before,
        candidate=after,
        breaks=may_pass_today or bool(before.passes and not after.passes),
    )
