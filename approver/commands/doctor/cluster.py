"""Whether the cluster has what approvals rest on."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress

from cryptography import x509

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, fail, ok, unknown, warn
from approver.commands.status import evaluate_all_cached
from approver.engine.state import KUBELET_CA
from approver.kube.errors import KubeError
from approver.kube.resource import Resource
from approver.model.duration import MINUTE, format_duration
from approver.model.fields import format_time
from approver.model.machine import CLUSTER_LABELS
from approver.model.request import Kind
from approver.rules.checks import a_few
from approver.rules.client.join import CLOCK_SKEW
from approver.rules.reasons import Reason

_SET_THE_CLOCK = "Check NTP on those hosts."


async def check_machine_apis(context: CommandContext) -> AsyncIterator[Finding]:
    is_empty = True
    for resource, store in context.machines.by_api.items():
        if stale := store.stale_reason(time.monotonic()):
            is_empty = False
            yield unknown(stale)
        elif context.machines.informers[resource].path:
            is_empty &= not len(store)
            yield ok(f"{resource.group} is served; Machines that count: {len(store):,}")
    for group in CLUSTER_LABELS.keys() - {resource.group for resource in context.machines.by_api}:
        if await _has_machines(context, group):
            step = f"If they are this cluster's, add --api-group-version={group} to the approver."
            yield warn(f"there are Machines of {group}, which do not count", step)
    if is_empty and context.setup.policy.serving_policy:
        yield ok("no Machine counts, so servingPolicy decides")
    elif is_empty:
        step = "Check --machine-namespace and --cluster-name, or else set a servingPolicy."
        yield fail("no Machine counts: no new node can get a certificate", step)


async def _has_machines(context: CommandContext, group: str) -> bool:
    client = context.clients.management
    with suppress(KubeError):  # Nothing rests on these, so we need no right to them.
        if path := await Resource("machines", group, custom=True).locate(client):
            return bool((await client.get(path, {"limit": 1})).get("items"))
    return False


async def check_ca_bundle(context: CommandContext) -> AsyncIterator[Finding]:
    store, name = context.state.kubelet_ca, f"{KUBELET_CA.namespace}/{KUBELET_CA.only}"
    if stale := store.stale_reason(time.monotonic()):
        yield unknown(stale)
        return
    if (found := store.get(name)) is None:
        yield ok("none, as outside OpenShift: a renewal is judged like a first request")
        return
    loss = "Until that is put right, a renewal needs a Machine's word or the policy's."
    try:
        bundle = x509.load_pem_x509_certificates(found.ca_bundle.encode(errors="replace"))
    except (ValueError, x509.InvalidVersion):
        yield warn(f"ConfigMap {name} has no ca-bundle.crt that we can read", loss)
        return
    last = max(each.not_valid_after_utc.timestamp() for each in bundle)
    if last <= context.state.now().server:
        yield warn(f"the last certificate in ConfigMap {name} expired {format_time(last)}", loss)
    else:
        yield ok(f"ConfigMap {name} is valid until {format_time(last)}")


async def check_signer(context: CommandContext) -> AsyncIterator[Finding]:
    """By the newest approved request of each kind: the two signers may have different CAs."""
    if stale := context.state.requests.stale_reason(time.monotonic()):
        yield unknown(stale)
        return
    verdicts = [
        each for decision in await evaluate_all_cached(context) for each in decision.verdicts
    ]
    for kind in Kind:
        telling = [
            each
            for each in verdicts
            if each.request.kind is kind and each.request.approved and each.reason != Reason.ISSUING
        ]
        newest = max(telling, key=lambda each: each.request.approved or 0, default=None)
        if newest is None:
            yield unknown(f"no {kind} request has been approved lately")
        elif newest.reason is Reason.ISSUED:
            yield ok(f"it issued the latest {kind} certificate, for {newest.request.node}")
        else:
            summary = f"{kind} request {newest.request.name} was approved, but got no certificate"
            yield fail(summary, newest.reason.next_step)


async def check_clocks(context: CommandContext) -> AsyncIterator[Finding]:
    now, findings = context.state.now().server, []
    if abs(skew := time.time() - now) > CLOCK_SKEW:
        findings.append(warn(f"this host is {_off_by(skew)} the API server", _SET_THE_CLOCK))
    if abs(skew := context.clients.management.clock.now() - now) > CLOCK_SKEW:
        summary = (
            f"the Machines' cluster is {_off_by(skew)} the nodes': joins may miss their window"
        )
        findings.append(warn(summary, _SET_THE_CLOCK))
    # One that is behind cannot be told from one that reports seldom.
    if ahead := [node.name for node in context.state.nodes.all() if node.last_heard > now + MINUTE]:
        findings.append(warn(f"heartbeats from the future: {a_few(ahead)}", _SET_THE_CLOCK))
    for finding in findings or [ok(f"no skew of over {CLOCK_SKEW}s found")]:
        yield finding


def _off_by(skew: float) -> str:
    return f"{format_duration(skew)} {'ahead of' if skew > 0 else 'behind'}"
