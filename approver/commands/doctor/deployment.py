"""Whether an approver runs, leads, and is allowed to approve."""

from collections.abc import AsyncIterator

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, fail, ok, unknown, warn
from approver.commands.leader import find_leader
from approver.config import find_warnings
from approver.model.fields import dig
from approver.rules.reasons import Reason

_LOOK_AT_PODS = "Look at the approver's pods and their logs. Meanwhile, recover does its job."


async def check_deployment(context: CommandContext) -> AsyncIterator[Finding]:
    setup, deployed = context.setup, context.setup.deployed
    if deployed is None:
        yield warn("no Deployment found", "If it runs in another namespace, pass -n.")
    elif ready := dig(deployed.deployment, "status", "readyReplicas"):
        yield ok(f"{ready} of {dig(deployed.deployment, 'spec', 'replicas')} replicas are ready")
    else:
        yield fail(f"no replica of Deployment {deployed} is ready", _LOOK_AT_PODS)
    if setup.config_error:
        yield fail(setup.config_error, "Correct it: an approver that restarts will refuse to run.")
    if setup.dry_run:
        yield warn("it is a dry run", Reason.DRY_RUN.next_step)
    if await context.is_paused():
        yield fail("approvals are paused", Reason.PAUSED.next_step)
    if setup.policy.node_client_cert.disabled:
        yield warn("nodeClientCert.disabled is set: it lets no node join")
    if setup.policy.node_serving_cert.disabled:
        yield warn("nodeServingCert.disabled is set: it approves no serving certificate")
    for warning in find_warnings(setup.policy):
        yield warn(warning)


async def check_leader(context: CommandContext) -> AsyncIterator[Finding]:
    leader = await find_leader(context)
    if leader.state == "held":
        yield ok(f"{leader.holder} holds Lease {leader.lease}")
    elif leader.state == "off":
        yield ok("it holds no election")
    elif leader.state == "unknown":
        yield unknown(leader.detail)
    else:
        yield fail(str(leader).removeprefix("none: "), _LOOK_AT_PODS)
