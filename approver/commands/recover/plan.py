"""Plans what `recover` does for each node, and validates its --waive and --csr flags."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from approver.advice.silent_kubelet import CHECK_ITS_KUBELET
from approver.advice.wording import NO_ADVICE, Advice, word
from approver.commands.shared.approving.shown_requests import ShownRequests
from approver.commands.shared.approving.waiver_codes import read_waiver_codes
from approver.engine.state import ClusterState
from approver.errors import UserError
from approver.model.node import Node
from approver.model.pkcs10 import ParsedCsr
from approver.model.request import Kind, State
from approver.rules.checks import Check, failed, listing
from approver.rules.next_step import recover
from approver.rules.reasons import Reason
from approver.rules.requesters import is_the_node
from approver.rules.verdict import Action, Decision, RuleName, Verdict, Wait
from approver.rules.waivers import FOR_NAMED_CSRS, FOR_NAMED_NODES, NO_HOST, WAIVABLE, Waivers

_JOINS = (RuleName.INVENTORY_JOIN, RuleName.TOKEN_JOIN)


class Intent(StrEnum):
    APPROVE = "approve"
    SETTLE = "settle"  # Approve if the checks still hold at the end of the settle time.
    FOLLOW = "follow"  # The node has its client certificate. Follow it until it is Ready.
    HOLD = "hold"


class RecoveryStep(Struct, frozen=True, kw_only=True, rename="camel"):
    node: str
    intent: Intent
    csr: str = ""
    uid: str = ""
    kind: Kind | None = None
    reason: str = ""
    evidence: str = ""  # Why it can be approved or, for a hold, what is wrong.
    waived: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()  # The Node's, if a waiver lets them stand for its host's.
    next_step: Advice = NO_ADVICE

    def covers(self, verdict: Verdict) -> bool:
        """Whether confirming this step also confirmed that approval."""
        request, waived = verdict.request, set(verdict.result.waived if verdict.result else ())
        if self.intent is Intent.HOLD or not waived <= set(self.waived):
            return False
        if waived and request.kind is self.kind and request.uid != self.uid:
            return False
        if request.kind is Kind.CLIENT:
            return self.intent is not Intent.FOLLOW
        return not (waived or self.addresses) or set(request.sans) <= set(self.addresses)


class ConfirmedPlan:
    """Tells the engine which nodes to evaluate. It allows no approval until it is confirmed."""

    def __init__(self) -> None:
        self.nodes: set[str] = set()
        self.shown: dict[str, ShownRequests] = {}
        self._steps: dict[str, RecoveryStep] = {}

    def confirm(self, steps: Sequence[RecoveryStep]) -> None:
        self._steps = {step.node: step for step in steps}
        self.nodes = set(self._steps)

    def remove(self, node: str) -> None:
        self.nodes.remove(node)
        del self._steps[node]

    def includes(self, node: str) -> bool:
        return node in self.nodes

    def asked_again(self, step: RecoveryStep) -> Check | None:
        """Without a waiver, a kubelet's next request can pass on its own merits."""
        has_client_waiver = step.waived and step.kind is Kind.CLIENT
        if step.intent is Intent.HOLD or not has_client_waiver:
            return None
        return self.shown[step.node].asked_again()

    def blocker(self, verdict: Verdict) -> Check | None:
        request, step = verdict.request, self._steps.get(verdict.request.node)
        if step and step.covers(verdict):
            return self.asked_again(step) if request.kind is Kind.CLIENT else None
        seen = f"{request.name} did not pass when the plan was made"
        if step and step.addresses and request.kind is Kind.SERVING:
            seen += f", which covers only {listing(step.addresses)}"
        return failed(Reason.NOT_PLANNED, "The confirmed plan covers the request", seen)


def read_waivers(
    codes: Sequence[str], nodes: Sequence[str], csrs: Sequence[str], cluster: str = ""
) -> Waivers:
    reasons = read_waiver_codes(codes, WAIVABLE)
    for reason in reasons:
        if reason in FOR_NAMED_NODES and not nodes:
            problem = f"{reason} can be waived only for nodes that you name. Run:"
            raise UserError(word(problem, recover(reason), cluster=cluster))
        if reason in FOR_NAMED_CSRS and not csrs:
            raise UserError(
                f"{reason} can be waived only with --csr, because the newest request may be an "
                "attacker's. Pass --csr with the name of the kubelet's own request."
            )
    return Waivers(frozenset(reasons), frozenset(nodes), frozenset(csrs))


def nodes_of(csrs: frozenset[str], state: ClusterState) -> set[str]:
    nodes: set[str] = set()
    for name in sorted(csrs):
        request = state.requests.get(name)
        if request is None or request.kind is not Kind.CLIENT:
            raise UserError(
                f"No kubelet client request of the last hour is named {name}. "
                "To find the name for --csr, run: kubectl get csr"
            )
        if request.node in nodes:
            raise UserError(f"--csr names two requests of node {request.node}. Pass only one.")
        nodes.add(request.node)
    return nodes


def needs_recovery(decision: Decision) -> bool:
    """Whether to plan for a node that was not named: its client certificate is missing or new."""
    bootstrapped = any(
        each.request.kind is Kind.CLIENT
        and each.request.state is State.ISSUED
        and not is_the_node(each.request)
        for each in decision.verdicts
    )
    return any(
        wait.is_alerting and (bootstrapped or wait.verdict.request.kind is Kind.CLIENT)
        for wait in decision.own_waits
    )


def own_wait(decision: Decision, kind: Kind) -> Wait | None:
    return next((wait for wait in decision.own_waits if wait.verdict.request.kind is kind), None)


def client_verdict(decision: Decision, csrs: frozenset[str]) -> Verdict | None:
    """The verdict that matters while the node lacks its client certificate."""
    for verdict in decision.verdicts:
        if verdict.request.name in csrs:
            return None if verdict.request.state is State.ISSUED else verdict
    wait = own_wait(decision, Kind.CLIENT)
    approvals = (each for each in decision.approvals if each.request.kind is Kind.CLIENT)
    return next(approvals, wait.verdict if wait else None)


def plan_step(
    decision: Decision, csrs: frozenset[str], node: Node | None, cluster: str
) -> RecoveryStep:
    verdict = client_verdict(decision, csrs) or next(iter(decision.approvals), None)
    if verdict is None:
        answered = any(each.request.state is State.ISSUED for each in decision.verdicts)
        if (node and node.ready == "True") or answered or own_wait(decision, Kind.SERVING):
            return RecoveryStep(
                node=decision.node, intent=Intent.FOLLOW, evidence="No client request is pending"
            )
        return RecoveryStep(
            node=decision.node,
            intent=Intent.HOLD,
            evidence="The node has filed no client request in the last 20 minutes",
            next_step=Advice(CHECK_ITS_KUBELET, cluster=cluster),
        )
    intent, result = _intent(verdict), verdict.result
    held, waived = intent is Intent.HOLD, tuple(result.waived if result else ())
    reported = node.addresses if node and set(waived) & set(NO_HOST) else ()
    return RecoveryStep(
        node=decision.node,
        intent=intent,
        csr=verdict.request.name,
        uid=verdict.request.uid,
        kind=verdict.request.kind,
        reason=verdict.reason,
        evidence=verdict.detail if held else _evidence(verdict),
        waived=waived,
        addresses=tuple(dict.fromkeys(each.value for each in reported)),
        next_step=Advice.about(verdict.request, verdict.step, cluster=cluster)
        if held
        else NO_ADVICE,
    )


def _intent(verdict: Verdict) -> Intent:
    if verdict.request.kind is Kind.SERVING or verdict.request.state is State.APPROVED:
        return Intent.FOLLOW
    if verdict.action is Action.APPROVE:
        return Intent.APPROVE
    return Intent.SETTLE if verdict.reason is Reason.SETTLING else Intent.HOLD


def _evidence(verdict: Verdict) -> str:
    request, result = verdict.request, verdict.result
    if result is None or not isinstance(request.content, ParsedCsr):
        return "The request is already approved"
    sentences = [f"It matches Machine {result.host}" if result.host else "It has no Machine"]
    if result.listed_host:
        sentences = [f"It matches host {result.host} in the inventory"]
    if request.kind is Kind.SERVING:
        sentences.append(f"It asks to serve as {listing(request.content.names.sans)}")
    else:
        if result.proof:
            sentences.append(f"Its proof is a {result.proof.replace('-', ' ')}")
        if result.rule in _JOINS or not result.evidence:
            sentences.append("It has no Node yet")
        sentences += filter(None, [result.evidence])
        if others := [each.name for each in result.other_key_requests]:
            sentences.append(f"A SECOND KEY asks for this node in {listing(others)}")
    return ". ".join(sentences)
