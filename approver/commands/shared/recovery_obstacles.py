"""What would keep a Node from recovering a lost client certificate, and what to do about it."""

from approver.model.node import Node
from approver.rules.checks import Check, failed
from approver.rules.client.host_port import endpoints_to_probe
from approver.rules.client.recovery import check_same_instance
from approver.rules.hosts import for_a_token, for_client_certificate
from approver.rules.next_step import NO_STEP, NextStep, command, next_step, waive
from approver.rules.reasons import Reason
from approver.rules.waivers import WAIVABLE
from approver.snapshot.snapshot import Snapshot


def find_obstacle(snapshot: Snapshot, node: Node, by_token: bool = False) -> Check | None:
    """The first recovery check that fails, among those that can be made before an outage."""
    view = snapshot.view_of(node.name)
    checks, host = for_a_token(view) if by_token else for_client_certificate(view)
    if host is not None:
        checks.append(check_same_instance(node.name, node, host))
    for check in checks:
        if not check.passed:
            return check
    if by_token or endpoints_to_probe(view, host):
        return None
    wanted = "The approver can connect to the kubelet"
    return failed(Reason.HOST_SILENT, wanted, "The kubelet has no address that may be probed")


def step_to_recover(reason: Reason, to_waive: NextStep = NO_STEP) -> NextStep:
    """`to_waive` replaces the usual advice to run `recover` with a waiver."""
    # A mismatch may be a Node that has taken another host's Machine.
    if reason not in WAIVABLE or reason is Reason.IDENTITY_MISMATCH:
        return reason.step
    if reason is Reason.NOT_IN_INVENTORY:
        return next_step("Add them to the inventory.")
    step = to_waive or next_step(
        "To recover these nodes, you would run:", command("recover", *waive(reason))
    )
    if reason is Reason.HOST_SILENT:
        return next_step(
            "The approver has no kubelet address and port that it may connect to.", step
        )
    return step
