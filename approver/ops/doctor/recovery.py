"""Whether nodes would be let back in, if they lost their certificates today."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator

from approver.model.node import Node
from approver.model.policy import RecoveryMode
from approver.ops.doctor.finding import Finding, ok, unknown, warn
from approver.ops.scene import Scene
from approver.rules.machines import by_internal_dns
from approver.rules.reasons import Reason
from approver.rules.recovery import check_same_instance
from approver.rules.settling import doors_of
from approver.rules.verdict import a_few
from approver.rules.waivers import WAIVABLE


async def check_recovery(scene: Scene) -> AsyncIterator[Finding]:
    deployed = scene.setup.deployed
    if scene.setup.policy.node_recovery.mode is not RecoveryMode.GUARDED:
        step = "Set nodeRecovery.mode to guarded, or run recover when that happens."
        yield warn("it is off: a node that loses its certificate stays out", step)
    elif deployed and not (deployed.has_host_network or scene.setup.serves_from_afar):
        yield warn("the approver needs the pod network, which such an outage takes down too")
    if scene.doubts:
        yield unknown(scene.doubts[0])
        return
    held, nodes = defaultdict(list), scene.state.nodes.all()
    for node in nodes:
        if reason := _obstacle(scene, node):
            held[reason].append(node.name)
    for reason, names in held.items():
        # A mismatch may be a Node that has taken another host's Machine.
        can_be_waived = reason in WAIVABLE and reason is not Reason.IDENTITY_MISMATCH
        step = f"They would need: recover --waive {reason}" if can_be_waived else ""
        yield warn(f"{reason} would hold {a_few(names)}", step or reason.next_step)
    if fit := len(nodes) - sum(map(len, held.values())):
        yield ok(f"{fit:,} of {len(nodes):,} Nodes match their Machine, with an address to dial")


def _obstacle(scene: Scene, node: Node) -> Reason | None:
    """Among the guards that do not depend on the outage."""
    view = scene.state.view(node.name, lambda _: None, time.monotonic())
    checks, machine = by_internal_dns(view)
    if machine is not None:
        checks.append(check_same_instance(node.name, node, machine))
    for check in checks:
        if not check.passed:
            return check.reason
    return None if doors_of(view, machine) else Reason.HOST_SILENT
