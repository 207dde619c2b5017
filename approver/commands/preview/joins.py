"""Checks whether new nodes could still join under this release."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

from msgspec.structs import replace

from approver.commands.shared.checks.finding import Finding, Result, fail, ok, unknown, warn
from approver.commands.shared.checks.machine_namespaces import check_machine_namespaces
from approver.commands.shared.checks.permissions import check_permissions
from approver.commands.shared.checks.route import check_route, without_a_route
from approver.engine.state import INCUMBENT_CONFIG
from approver.model.facts import Known
from approver.model.request import Kind
from approver.rules.checks import a_few
from approver.rules.client.host_port import endpoints_to_probe
from approver.rules.hosts import for_client_certificate
from approver.rules.questions import PortState, Probe
from approver.rules.requesters import is_the_node
from approver.snapshot.snapshot import Snapshot

NODES_PROBED = 10

_INCUMBENTS_CONFIG = f"ConfigMap {INCUMBENT_CONFIG.namespace}/{INCUMBENT_CONFIG.only}"
_WITH_THE_UPGRADE = "The new chart and manifests grant it. With RBAC of your own:"


async def check_upgrade(snapshot: Snapshot) -> AsyncIterator[Finding]:
    if not snapshot.config.policy.node_client_cert.disabled:
        for finding in _check_incumbent(snapshot):
            yield finding
        for finding in check_machine_namespaces(snapshot):
            yield replace(finding, result=Result.FAIL)
        if _needs_probes(snapshot):
            for finding in _check_kubelets_listen(snapshot):
                yield finding
            reported = [each async for each in check_route(snapshot)] if snapshot.live else []
            yield reported[0] if reported else await _check_route_from_here(snapshot)
    if snapshot.live and snapshot.config.deployment:
        async for finding in check_permissions(snapshot):
            if finding.next_step:
                finding = warn(finding.summary, _WITH_THE_UPGRADE, finding.next_step.step)
            yield finding


def _check_incumbent(snapshot: Snapshot) -> Iterator[Finding]:
    store = snapshot.state.incumbent_config
    for each in store.all():
        if each.defect:
            summary = f"Joins would be held, because {_INCUMBENTS_CONFIG} is invalid: {each.defect}"
            yield fail(summary, "Correct or delete it.")
        elif each.disables_clients:
            summary = f"Joins would be held by nodeClientCert.disabled in {_INCUMBENTS_CONFIG}."
            yield fail(summary, "If nodes may join, remove that key.")
    if snapshot.live and (stale := store.stale_reason(time.monotonic())):
        yield unknown(f"{_INCUMBENTS_CONFIG} may hold joins, and could not be read: {stale}")


def _needs_probes(snapshot: Snapshot) -> bool:
    """A listed host's join was always probed, and one by its Machine's own token never is."""
    view = snapshot.view_of("")
    unbound = (
        not (view.binds_tokens and each.bootstrap_config) for each in snapshot.machines.all()
    )
    return view.verifies_hosts and any(unbound)


def _check_kubelets_listen(snapshot: Snapshot) -> Iterator[Finding]:
    if nodes := {
        each.node
        for each in snapshot.state.requests.all()
        if each.kind is Kind.CLIENT
        and not (each.key_is_temporary or is_the_node(each))
        and snapshot.machines.find(each.node)
    }:
        yield fail(
            f"Joins like that of {a_few(nodes)} would be held. Its request is named node-csr-*, so "
            "its kubelet does not listen until it has a certificate.",
            "Set rotateCertificates for new kubelets, or nodeClientCert.verifyHost: false.",
        )


async def _check_route_from_here(snapshot: Snapshot) -> Finding:
    needs = "A Machine's join needs a route from the approver to its kubelet"
    endpoints = list(_ready_kubelets(snapshot))
    if snapshot.live_facts is None or not endpoints:
        why = "no Ready Node can be probed" if snapshot.live else "a dump cannot show that"
        return unknown(f"{needs}, and {why}.")
    facts = await asyncio.gather(*map(snapshot.live_facts.fetch, endpoints))
    answering = [
        endpoint
        for endpoint, answer in zip(endpoints, facts, strict=True)
        if isinstance(answer.fact, Known)
        and (answer.fact.value.state is PortState.WAITING or answer.fact.value.certificate)
    ]
    from_pod = _how_to_try_from_the_pod(snapshot, (answering or endpoints)[0])
    step = "The approver's route may differ. To try it, run:" if from_pod else ""
    if answering:
        return ok(f"{needs}. This host reaches {answering[0]}.", step, commands=from_pod)
    summary = f"Joins may be held. {needs}, and no Ready Node answers this host."
    return fail(summary, without_a_route(snapshot, end="."), step, commands=from_pod)


def _ready_kubelets(snapshot: Snapshot) -> Iterator[Probe]:
    ready = sorted(each.name for each in snapshot.state.nodes.all() if each.ready == "True")
    for node in ready[:: max(1, len(ready) // NODES_PROBED)]:
        view = snapshot.view_of(node)
        yield from endpoints_to_probe(view, for_client_certificate(view)[1])[:2]


def _how_to_try_from_the_pod(snapshot: Snapshot, endpoint: Probe) -> tuple[str, ...]:
    deployment = snapshot.config.deployment
    if snapshot.config.is_in_pod or not (deployment and deployment.is_from_chart):
        return ()
    script = f'import socket; socket.create_connection(("{endpoint.ip}", {endpoint.port}), 3)'
    return (
        f"kubectl exec -n {deployment.namespace} deploy/{deployment.name} -- python3 -c '{script}'",
    )
