"""Whether nodes would be let back in, if they lost their certificates today."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, ok, unknown, warn
from approver.model.node import Node
from approver.model.policy import RecoveryMode
from approver.rules.checks import a_few
from approver.rules.client.recovery import check_same_instance
from approver.rules.client.settle_time import endpoints_to_probe
from approver.rules.hosts import by_internal_dns
from approver.rules.reasons import Reason
from approver.rules.waivers import WAIVABLE


async def check_recovery(context: CommandContext) -> AsyncIterator[Finding]:
    deployed = context.setup.deployed
    if context.setup.policy.node_recovery.mode is not RecoveryMode.GUARDED:
        step = "Set nodeRecovery.mode to guarded, or run recover when that happens."
        yield warn("it is off: a node that loses its certificate stays out", step)
    elif deployed and not (deployed.has_host_network or context.setup.runs_in_management_cluster):
        yield warn("the approver needs the pod network, which such an outage takes down too")
    if context.stale_reasons:
        yield unknown(context.stale_reasons[0])
        return
    held, nodes = defaultdict(list), context.state.nodes.all()
    for node in nodes:
        if reason := _obstacle(context, node):
            held[reason].append(node.name)
    for reason, names in held.items():
        # A mismatch may be a Node that has taken another host's Machine.
        can_be_waived = reason in WAIVABLE and reason is not Reason.IDENTITY_MISMATCH
        step = f"They would need: recover --waive {reason}" if can_be_waived else ""
        yield warn(f"{reason} would hold {a_few(names)}", step or reason.next_step)
    if fit := len(nodes) - sum(map(len, held.values())):
        yield ok(f"{fit:,} of {len(nodes):,} Nodes match their Machine, with an address to dial")


def _obstacle(context: CommandContext, node: Node) -> Reason | None:
    """Among the guards that do not depend on the outage."""
    view = context.state.view(node.name, lambda _: None, time.monotonic())
    checks, host = by_internal_dns(view)
    if host is not None:
        checks.append(check_same_instance(node.name, node, host))
    for check in checks:
        if not check.passed:
            return check.reason
    return None if endpoints_to_probe(view, host) else Reason.HOST_SILENT
