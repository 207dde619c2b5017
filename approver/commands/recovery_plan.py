"""What `recover` would do for each node, and whether the administrator may ask for it."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from approver.engine.state import ClusterState
from approver.errors import UserError
from approver.model.pkcs10 import Content
from approver.model.request import Kind, State
from approver.rules.checks import Check, failed, listing
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node
from approver.rules.verdict import Action, Decision, Verdict, Wait
from approver.rules.waivers import FOR_NAMED_CSRS, FOR_NAMED_NODES, WAIVABLE, Waivers

CHECK_THE_KUBELET = (
    "Check the node's name, and that its kubelet is running and can reach the API server."
)


class Intent(StrEnum):
    APPROVE = "approve"
    SETTLE = "settle"  # Approve, if nothing speaks against it in the rest of the period.
    FOLLOW = "follow"  # It has its client certificate. See it through to Ready.
    HOLD = "hold"


class RecoveryStep(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    intent: Intent
    csr: str = ""
    reason: str = ""
    evidence: str = ""  # What it rests on or, for a hold, what is wrong.
    waived: tuple[str, ...] = ()
    next_step: str = ""

    def covers(self, verdict: Verdict) -> bool:
        """Whether one who agreed to this step agreed to that approval."""
        waived = set(verdict.result.waived if verdict.result else ())
        if self.intent is Intent.HOLD or not waived <= set(self.waived):
            return False
        if verdict.request.kind is Kind.SERVING:
            return True
        # A kubelet may ask again meanwhile. That is as good only if it, too, sat out a period
        # as the one key for a silent Node.
        is_as_good = waived <= {Reason.HOST_SILENT, Reason.NO_MACHINE}
        return self.intent is not Intent.FOLLOW and (is_as_good or verdict.request.name == self.csr)


class ConfirmedPlan:
    """Tells the engine which nodes to evaluate. It allows no approval until it is confirmed."""

    def __init__(self) -> None:
        self.nodes: set[str] = set()
        self._steps: dict[str, RecoveryStep] = {}

    def confirm(self, steps: Sequence[RecoveryStep]) -> None:
        self._steps = {step.node: step for step in steps}
        self.nodes = set(self._steps)

    def remove(self, node: str) -> None:
        self.nodes.remove(node)
        del self._steps[node]

    def includes(self, node: str) -> bool:
        return node in self.nodes

    def blocker(self, verdict: Verdict) -> Check | None:
        step = self._steps.get(verdict.request.node)
        if step and step.covers(verdict):
            return None
        seen = f"{verdict.request.name} did not pass when the plan was made"
        return failed(Reason.NOT_PLANNED, "The confirmed plan covers the request", seen)


def read_waivers(codes: Sequence[str], nodes: Sequence[str], csrs: Sequence[str]) -> Waivers:
    by_code = {reason.lower(): reason for reason in WAIVABLE}
    for code in codes:
        reason = by_code.get(code.lower())
        if reason is None:
            raise UserError(f"{code!r} cannot be waived; these can: {', '.join(WAIVABLE)}")
        if reason in FOR_NAMED_NODES and not nodes:
            raise UserError(f"{reason} is waived only for nodes that you name")
        if reason in FOR_NAMED_CSRS and not csrs:
            raise UserError(f"{reason} is waived only with --csr: the newest may be the thief's")
    reasons = frozenset(by_code[code.lower()] for code in codes)
    return Waivers(reasons, frozenset(nodes), frozenset(csrs))


def nodes_of(csrs: frozenset[str], state: ClusterState) -> set[str]:
    nodes: set[str] = set()
    for name in sorted(csrs):
        request = state.requests.get(name)
        if request is None or request.kind is not Kind.CLIENT:
            raise UserError(f"--csr: no kubelet client request of the last hour is called {name}")
        if request.node in nodes:
            raise UserError(f"--csr: name one request for {request.node}; it has only one kubelet")
        nodes.add(request.node)
    return nodes


def needs_recovery(decision: Decision) -> bool:
    """For a node that nobody named: it lacks a client certificate, or has only just got one."""
    bootstrapped = any(
        each.request.kind is Kind.CLIENT
        and each.request.state is State.ISSUED
        and not is_the_node(each.request)
        for each in decision.verdicts
    )
    return any(
        wait.is_alerting and (bootstrapped or wait.verdict.request.kind is Kind.CLIENT)
        for wait in decision.waits
    )


def own_wait(decision: Decision, kind: Kind) -> Wait | None:
    own = (wait for wait in decision.waits if not wait.from_unrecognized_requester)
    return next((wait for wait in own if wait.verdict.request.kind is kind), None)


def has_new_serving_certificate(decision: Decision) -> bool:
    issued = {Kind.CLIENT: -1.0, Kind.SERVING: -2.0}
    for request in (each.request for each in decision.verdicts):
        if request.state is State.ISSUED:
            issued[request.kind] = max(issued[request.kind], request.created)
    return issued[Kind.SERVING] >= issued[Kind.CLIENT]


def client_verdict(decision: Decision, csrs: frozenset[str]) -> Verdict | None:
    """The verdict that matters while the node lacks its client certificate."""
    for verdict in decision.verdicts:
        if verdict.request.name in csrs:
            return None if verdict.request.state is State.ISSUED else verdict
    wait = own_wait(decision, Kind.CLIENT)
    approvals = (each for each in decision.approvals if each.request.kind is Kind.CLIENT)
    return next(approvals, wait.verdict if wait else None)


def plan_step(decision: Decision, csrs: frozenset[str], is_ready: bool) -> RecoveryStep:
    verdict = client_verdict(decision, csrs) or next(iter(decision.approvals), None)
    if verdict is None:
        answered = any(each.request.state is State.ISSUED for each in decision.verdicts)
        if is_ready or answered or own_wait(decision, Kind.SERVING):
            return RecoveryStep(
                node=decision.node, intent=Intent.FOLLOW, evidence="no client request waits"
            )
        return RecoveryStep(
            node=decision.node,
            intent=Intent.HOLD,
            evidence="no client request in the last 20 minutes",
            next_step=CHECK_THE_KUBELET,
        )
    intent, result = _intent(verdict), verdict.result
    held = intent is Intent.HOLD
    return RecoveryStep(
        node=decision.node,
        intent=intent,
        csr=verdict.request.name,
        reason=verdict.reason,
        evidence=verdict.detail if held else _evidence(verdict),
        waived=tuple(result.waived) if result else (),
        next_step=verdict.next_step if held else "",
    )


def _intent(verdict: Verdict) -> Intent:
    if verdict.request.kind is Kind.SERVING or verdict.request.state is State.APPROVED:
        return Intent.FOLLOW
    if verdict.action is Action.APPROVE:
        return Intent.APPROVE
    return Intent.SETTLE if verdict.reason is Reason.SETTLING else Intent.HOLD


def _evidence(verdict: Verdict) -> str:
    request, result = verdict.request, verdict.result
    if result is None or not isinstance(request.content, Content):
        return "approved already"
    machine = f"Machine {result.host}" if result.host else "no Machine"
    if request.kind is Kind.SERVING:
        return f"{machine}; asks to serve as {listing(request.content.names.sans)}"
    others = listing(each.name for each in result.second_keys)
    second_key = f"; SECOND KEY in {others}" if result.second_keys else ""
    return f"{machine}; {result.evidence or 'no Node yet'}{second_key}"
