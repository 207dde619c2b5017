"""Checks the Nodes that are silent, and whether any Node could recover a lost certificate."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable

from approver.advice.distributions.distribution import Distribution
from approver.advice.distributions.kubeadm import KUBEADM, REJOIN_SECTION
from approver.commands.doctor.config import is_config_unknown
from approver.commands.shared.agents import find_agents
from approver.commands.shared.checks.finding import Finding, ok, unknown, warn
from approver.commands.shared.distributions import find_distributions
from approver.commands.shared.node_trouble import find_silence, silent_nodes
from approver.commands.shared.recovery_obstacles import find_obstacle, step_to_recover
from approver.commands.shared.waiting_rows import evaluate_all_cached, make_rows, totals_of
from approver.model.facts import Known
from approver.model.policy import RecoveryMode
from approver.model.request import Kind
from approver.rules.checks import Check, a_few
from approver.rules.next_step import EXPLAIN, NextStep, next_step
from approver.rules.reasons import Reason
from approver.snapshot.snapshot import Snapshot

_ON_ITS_WAY = (Reason.APPROVABLE, Reason.RECOVERING, Reason.SETTLING, Reason.ISSUING)
_IF_MISMATCHED = (
    "If a Machine has no nodeRef, its controller has not linked it yet, so read that controller's "
    "log. If the providerIDs differ, find out which of them is the host's."
)


async def check_recovery(snapshot: Snapshot) -> AsyncIterator[Finding]:
    async for finding in _check_silent_nodes(snapshot):
        yield finding
    deployment, recovery = snapshot.config.deployment, snapshot.config.policy.node_recovery
    runs = await find_distributions(snapshot, snapshot.state.nodes.all())
    nodes = [
        node
        for node in snapshot.state.nodes.all()
        if (distribution := runs[node.name]) is None or _may_ask(distribution)
    ]
    if runs and not nodes:
        yield ok("These Nodes' distribution renews their credentials, so none needs recovery.")
        return
    once_it_asks = _once_it_asks(runs.values())
    if is_config_unknown(snapshot.config):
        yield unknown("The approver's config is unknown, so recovery may be on or off.")
        if not (snapshot.config.inventory or snapshot.machines.all()):
            return
    elif recovery.mode is not RecoveryMode.GUARDED:
        step = "Set nodeRecovery.mode to guarded, or recover such nodes by hand."
        yield warn(
            "Recovery is off, so a node that loses its certificate cannot rejoin.",
            step,
            once_it_asks,
        )
    elif deployment and not (
        deployment.has_host_network or snapshot.config.runs_in_management_cluster
    ):
        yield warn(
            "The approver uses the pod network, which may be down when nodes need recovery.",
            f"Set hostNetwork: true in the pod template of Deployment {deployment}.",
        )
    if snapshot.stale_reasons:
        yield unknown(snapshot.stale_reasons[0])
        return
    blocked, probed = defaultdict[Reason, dict[str, Check]](dict), 0
    with_token = await _nodes_with_token(snapshot)
    for node in nodes:
        # If proof is required, the check of the agents says who lacks a token.
        by_token = recovery.require_proof or node.name in with_token
        if obstacle := find_obstacle(snapshot, node, by_token):
            blocked[obstacle.reason][node.name] = obstacle
        elif not by_token:
            probed += 1
    for reason, names in blocked.items():
        summary = f"{reason} would block the recovery of {a_few(names)}."
        if reason is Reason.IDENTITY_MISMATCH:  # Its usual step would delete one of them.
            yield warn(summary, f"{names[min(names)]}.", _IF_MISMATCHED)
        elif reason is Reason.NO_MACHINE and "machines" in snapshot.left_out:
            yield unknown(f"The dump has no Machines. If the cluster has none either, {summary}")
        else:
            yield warn(summary, step_to_recover(reason, to_waive=once_it_asks))
    if probed:
        host = "Machine or listed host" if snapshot.config.inventory else "Machine"
        yield ok(f"{probed:,} of {len(nodes):,} Nodes match their {host} and can be probed.")
    elif nodes and not blocked:
        yield ok("Nothing was found that would block a recovery by token.")


def _may_ask(distribution: Distribution) -> bool:
    return distribution.files_requests and not distribution.is_managed


def _once_it_asks(distributions: Iterable[Distribution | None]) -> NextStep:
    """`recover` approves only requests that exist, and what holds one is known only then."""
    on_kubeadm = (
        "On kubeadm, one whose certificate has expired cannot ask until you follow "
        f"{REJOIN_SECTION}."
    )
    return next_step(
        "A node can be recovered only once it asks.",
        on_kubeadm if any(each in (None, KUBEADM) for each in distributions) else "",
        "When a node has asked, run:",
        EXPLAIN,
    )


async def _nodes_with_token(snapshot: Snapshot) -> frozenset[str]:
    account = snapshot.config.policy.node_recovery.service_account
    found = await find_agents(snapshot.objects, account.partition("/")[0]) if account else None
    return found.value.ready if isinstance(found, Known) else frozenset()


async def _check_silent_nodes(snapshot: Snapshot) -> AsyncIterator[Finding]:
    """Says of them what `status` says."""
    if not (silent := {node.name for node in silent_nodes(snapshot)}):
        return
    decisions = [
        decision
        for decision in await evaluate_all_cached(snapshot)
        if any(wait.node in silent for wait in decision.waits)
    ]
    for silence in await find_silence(snapshot, decisions):
        yield warn(silence.summary, silence.next_step)
    waiting, strangers = make_rows(
        snapshot, await snapshot.probe_hosts(decisions), await snapshot.read_pauses()
    )
    rows = [row for row in waiting + strangers if row.kind is Kind.CLIENT and row.node in silent]
    for total in totals_of(rows):
        names = a_few({row.node for row in rows if row.reason is total.reason})
        finding = ok if total.reason in _ON_ITS_WAY else warn
        summary = f"A client request for {names} is waiting as {total.reason}."
        yield finding(summary, str(total.next_step))
