"""The table of `doctor`'s checks, and their findings. No check changes anything."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Flag, auto

from msgspec import Struct

from approver.commands.doctor.checks import (
    agents,
    bans,
    ca_bundle,
    clocks,
    cluster,
    denials,
    deployment,
    history,
    inventory,
    machines,
    recovery,
    recovery_tokens,
    serving,
    signer,
    strays,
    tokens,
    version,
)
from approver.commands.shared.checks import permissions, route
from approver.commands.shared.checks.finding import Finding, Result, fail, gather_findings, ok, warn
from approver.commands.shared.fleet import FleetReader
from approver.commands.shared.fleet_flags import CLUSTER_TIMEOUT
from approver.deployment.effective_config import Basis
from approver.errors import UserError
from approver.kube.errors import KubeError
from approver.model.cluster import FleetCluster
from approver.rules.next_step import command
from approver.snapshot.snapshot import Snapshot

_CHECK_THE_SCOPE = "Check -l, and the approver's --cluster-selector and --machine-namespace."


class Scope(Flag):
    CLUSTER = auto()  # One cluster, whose requests, Nodes and Machines are listed first.
    RELEASE = auto()  # With --fleet, once. Nothing is listed.
    MEMBER = auto()  # With --fleet, for each Cluster, so it must be quick.


@dataclass(frozen=True, slots=True)
class DoctorCheck:
    run: Callable[[Snapshot], AsyncIterator[Finding]]
    scope: Scope = Scope.CLUSTER | Scope.MEMBER
    omit_if_empty: bool = False  # For a feature that a cluster may not use.


# In the order of the output. The names are keys in JSON.
CHECKS = {
    "cluster": DoctorCheck(cluster.check_cluster, omit_if_empty=True),
    "approver": DoctorCheck(deployment.check_deployment, Scope.CLUSTER | Scope.RELEASE),
    "leader": DoctorCheck(deployment.check_leader, Scope.CLUSTER | Scope.RELEASE),
    "rights": DoctorCheck(permissions.check_permissions, Scope.CLUSTER | Scope.RELEASE),
    "version": DoctorCheck(version.check_version),
    "machines": DoctorCheck(machines.check_machine_apis),
    "inventory": DoctorCheck(inventory.check_inventory, omit_if_empty=True),
    "tokens": DoctorCheck(tokens.check_tokens, omit_if_empty=True),
    "host-tokens": DoctorCheck(tokens.check_host_tokens, omit_if_empty=True),
    "route": DoctorCheck(route.check_route, Scope.CLUSTER | Scope.RELEASE, omit_if_empty=True),
    "strays": DoctorCheck(strays.check_strays, Scope.CLUSTER),
    "ca-bundle": DoctorCheck(ca_bundle.check_ca_bundle),
    "signer": DoctorCheck(signer.check_signer),
    "serving": DoctorCheck(serving.check_serving, Scope.CLUSTER, omit_if_empty=True),
    "denials": DoctorCheck(denials.check_denials),
    "clocks": DoctorCheck(clocks.check_clocks),
    "recovery": DoctorCheck(recovery.check_recovery),
    "recovery-policy": DoctorCheck(recovery_tokens.check_recovery_policy, omit_if_empty=True),
    "recovery-rights": DoctorCheck(recovery_tokens.check_recovery_rights, omit_if_empty=True),
    "node-restriction": DoctorCheck(recovery_tokens.check_node_restriction, omit_if_empty=True),
    "token-lifetime": DoctorCheck(agents.check_token_lifetime, omit_if_empty=True),
    "agents": DoctorCheck(agents.check_agents, omit_if_empty=True),
    "bans": DoctorCheck(bans.check_bans),
    "history": DoctorCheck(
        history.check_history, Scope.CLUSTER | Scope.RELEASE, omit_if_empty=True
    ),
}


Findings = dict[str, list[Finding]]  # By check.


class Diagnosis(Struct, frozen=True, omit_defaults=True):
    basis: Basis
    checks: Findings
    clusters: dict[str, Findings] = {}  # With --fleet, of each Cluster that could be read.

    def count(self, result: Result) -> int:
        every = (self.checks, *self.clusters.values())
        findings = (one for checks in every for found in checks.values() for one in found)
        return sum(each.result is result for each in findings)


async def diagnose(
    snapshot: Snapshot, selector: str | None = None, timeout: float = CLUSTER_TIMEOUT
) -> Diagnosis:
    """`selector` and `timeout` are for the Clusters of a fleet."""
    basis = replace(snapshot.config, pause_warnings=()).basis  # They are among the findings.
    if snapshot.config.cluster or not snapshot.config.fleet:
        with suppress(KubeError):  # Each store keeps its error, which the checks report.
            await snapshot.load()
        return Diagnosis(basis, await _run(snapshot, Scope.CLUSTER))
    checks = await _run(snapshot, Scope.RELEASE)
    checks["clusters"], members = await _check_clusters(snapshot, selector, timeout)
    return Diagnosis(basis, checks, members)


async def _run_on_member(snapshot: Snapshot, _: FleetCluster) -> Findings:
    await snapshot.load_without_machines()
    return await _run(snapshot, Scope.MEMBER)


async def _run(snapshot: Snapshot, scope: Scope) -> Findings:
    wanted = {name: check for name, check in CHECKS.items() if scope in check.scope}
    found = await asyncio.gather(
        *(gather_findings(snapshot, check.run(snapshot)) for check in wanted.values())
    )
    return {
        name: findings
        for name, findings in zip(wanted, found, strict=True)
        if findings or not wanted[name].omit_if_empty
    }


async def _check_clusters(
    snapshot: Snapshot, selector: str | None, timeout: float
) -> tuple[list[Finding], dict[str, Findings]]:
    """A Cluster that cannot be read is a failure."""
    try:
        fleet = await FleetReader.open(snapshot, selector)
    except UserError as error:
        return [fail(f"The Clusters cannot be listed: {error}", _CHECK_THE_SCOPE)], {}
    results = await fleet.read_each(_run_on_member, timeout)
    findings = [
        Finding(
            Result.FAIL,
            f"Cluster {each.cluster} could not be read ({each.state}). {each.problem}".strip(),
            each.next_step,
        )
        for each in results.unseen
    ]
    if results.seen:
        step = "For a Cluster's rights, stray Machines and kubelets too, run:"
        first = command("doctor", "--cluster", next(iter(results.seen)))
        findings.append(ok(f"Clusters that were checked: {len(results.seen):,}", step, first))
    return findings or [warn("The fleet selects no Cluster.", _CHECK_THE_SCOPE)], results.seen
