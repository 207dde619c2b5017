"""Evaluates one node or request, and collects its checks, hints and next step."""

import asyncio
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from approver.commands.explain.hints import hints_for
from approver.commands.explain.node_facts import (
    NodeCertificates,
    describe_certificates,
    find_node_facts,
)
from approver.commands.explain.optional_history import OptionalHistory
from approver.commands.explain.trouble import NodeTrouble, find_trouble
from approver.deployment.effective_config import Basis
from approver.deployment.pauses import ActivePause, PauseState
from approver.engine.state import CSRS
from approver.errors import UserError
from approver.history.certificates import RecordedCertificate
from approver.model.address import is_node_name
from approver.model.approval import read_approval
from approver.model.facts import Known
from approver.model.fields import format_time, text
from approver.model.inventory import Inventory
from approver.model.request import SIGNERS, Kind, Request, State
from approver.reporting.certificate_uses import IF_CLONED
from approver.rules.checks import Check, Topic
from approver.rules.reasons import Reason
from approver.rules.requesters import kubelet_of
from approver.rules.verdict import Action, Decision, Verdict
from approver.snapshot.snapshot import Snapshot, checks_of

MAX_OTHER_NAMES = 5  # Under which one kubelet asks.

_FINISHED = (Reason.ISSUED, Reason.SUPERSEDED, Reason.ABANDONED)
_CSR_PREFIXES = ("csr", "certificatesigningrequest", "certificatesigningrequests")
_NODE_PREFIXES = ("no", "node", "nodes")


class CheckResult(Struct, frozen=True):
    result: str  # pass, fail, unknown or notMade
    reason: Reason  # The reason code to report if it fails.
    wanted: str
    seen: str


class Explained(Struct, frozen=True, kw_only=True, rename="camel"):
    csr: str
    node: str  # The node whose kubelet filed it or, if none did, the node that it names.
    kind: Kind
    created: str
    requester: str
    sans: tuple[str, ...]
    action: Action
    reason: Reason
    waiting_seconds: int | None  # None unless the node is waiting on this request.
    rule: str
    proof: str  # Which kind of token shows that the request is the node's own, if any does.
    machine: str
    host: str  # In the inventory.
    checks: list[CheckResult]
    hints: list[str]
    next_step: str


class OtherRequest(Struct, frozen=True):
    csr: str
    kind: Kind
    created: str
    reason: Reason


class Explanation(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: Basis
    unknown: list[str]
    paused: bool | None
    pauses: tuple[ActivePause, ...]
    node: str
    node_trouble: NodeTrouble | None  # What is wrong, apart from the requests that it waits on.
    node_certificates: NodeCertificates | None  # None without a Node.
    cloned: str  # The last time that the history saw two hosts use its identity, and what to do.
    requests: list[Explained]
    other_requests: list[OtherRequest]
    gone_request: str  # The CSR that was asked about, if only the history still has it.
    certificates: list[RecordedCertificate]  # The request's, or all of the node's.


class NoSuchNameError(UserError):
    pass


async def explain(snapshot: Snapshot, subject: str) -> Explanation:
    """The caches must be loaded already."""
    history = await OptionalHistory.of(snapshot)
    node, request = await _find(snapshot, history, subject)
    of_node = snapshot.state.nodes.get(node)
    decision, pauses, facts = await asyncio.gather(
        snapshot.evaluate_live(node),
        snapshot.read_pauses(),
        find_node_facts(snapshot, of_node) if of_node else asyncio.sleep(0),
    )
    if isinstance(request, RecordedCertificate):
        shown, certificates = [], [request]
    elif request:
        shown = [each for each in decision.verdicts if each.request.name == request.name]
        recorded = await history.of_node(node) if request.state is State.ISSUED else []
        certificates = [each for each in recorded if each.csr_uid == request.uid]
    else:
        shown, certificates = _most_relevant(decision), await history.of_node(node)
    requests = [_explain(snapshot, decision, verdict, pauses) for verdict in shown]
    misnamed = [] if request else await _under_other_names(snapshot, node, pauses)
    requests += misnamed
    now, trouble = snapshot.state.now(), None
    if not (misnamed or snapshot.state.requests.stale_reason(now.monotonic)):
        trouble = await find_trouble(snapshot, decision, facts)
    if trouble:
        requests = [_in_view_of_trouble(each, decision) for each in requests]
    clones = await history.clones_of(node)
    is_settled = not (trouble or decision.own_waits)
    return Explanation(
        as_of=format_time(now.server),
        basis=snapshot.config.basis,
        unknown=snapshot.stale_reasons,
        paused=pauses.paused,
        pauses=pauses.active,
        node=node,
        node_trouble=trouble,
        node_certificates=describe_certificates(snapshot, facts, is_settled) if facts else None,
        cloned=snapshot.runnable(f"{clones[-1]}.", IF_CLONED, node=node) if clones else "",
        requests=requests,
        other_requests=[
            OtherRequest(
                each.request.name,
                each.request.kind,
                format_time(each.request.created),
                snapshot.reason_for(each, pauses),
            )
            for each in decision.verdicts
            if each not in shown
        ],
        gone_request=request.csr if isinstance(request, RecordedCertificate) else "",
        certificates=certificates,
    )


def _in_view_of_trouble(request: Explained, decision: Decision) -> Explained:
    if request.reason in _FINISHED:  # Their usual step is "Nothing to do".
        return replace(request, next_step="This request is over. The node's next step is above.")
    is_awaited = any(wait.verdict.request.kind is request.kind for wait in decision.waits)
    if request.action is Action.HOLD and not is_awaited:  # Approving it would not help.
        return replace(request, next_step="No kubelet waits for this request any more.")
    return request


def split_subject(subject: str) -> tuple[str, str]:
    prefix, _, name = subject.rpartition("/")
    prefix = prefix.lower().partition(".")[0]
    if prefix and prefix not in _CSR_PREFIXES + _NODE_PREFIXES:
        raise UserError(f"{subject[:300]} is not of the form NAME, node/NAME or csr/NAME.")
    return prefix, name


async def _find(
    snapshot: Snapshot, history: OptionalHistory, subject: str
) -> tuple[str, Request | RecordedCertificate | None]:
    """A name without `node/` or `csr/` is looked up as a CSR first, and then as a node.

    The history comes last. For a CSR that is gone, the result has its certificate.
    """
    state = snapshot.state
    prefix, name = split_subject(subject)
    if prefix not in _NODE_PREFIXES and (request := state.requests.get(name)):
        return request.node, request
    name = name.removeprefix("system:node:")
    if prefix not in _CSR_PREFIXES and (
        state.requests.find("node", name)
        or state.has_node_or_host(name)
        or _other_names(snapshot, name)
    ):
        return name, None

    found = await snapshot.objects.find(CSRS, name) if name.strip(".") else None
    signer = text(found.value, "spec", "signerName") if isinstance(found, Known) else ""
    if signer and signer not in SIGNERS:
        raise UserError(
            f"CSR {name} is for signer {signer}. The approver handles only kubelet signers."
        )
    if prefix not in _CSR_PREFIXES and is_node_name(name) and await history.of_node(name):
        return name, None
    if prefix not in _NODE_PREFIXES and (certificate := await history.of_request(name)):
        return certificate.node, certificate
    names = {*state.requests.terms("node"), *(node.name for node in state.nodes.all())}
    if isinstance(inventory := snapshot.config.inventory, Inventory):
        names.update(inventory.hosts)
    near = [each for each in sorted(names) if each.partition(".")[0] == name.partition(".")[0]]
    near = near or get_close_matches(name[:300], names, n=1, cutoff=0.8)
    guess = f"Did you mean {near[0]}?" if near else "To list the requests, run: kubectl get csr"
    kinds = "Node, Machine or listed host" if snapshot.config.inventory else "Node or Machine"
    raise NoSuchNameError(f"No kubelet CSR, {kinds} is named {name[:300]}. {guess}")


async def _under_other_names(snapshot: Snapshot, node: str, pauses: PauseState) -> list[Explained]:
    decisions = [await snapshot.evaluate_live(name) for name in _other_names(snapshot, node)]
    return [
        _explain(snapshot, decision, wait.verdict, pauses)
        for decision in decisions
        for wait in decision.waits
        if wait.node == node
    ]


def _other_names(snapshot: Snapshot, node: str) -> list[str]:
    """The names, other than its own, under which the node's kubelet asks. The newest is first."""
    requests = sorted(snapshot.state.requests.all(), key=lambda each: -each.created)
    names = (each.node for each in requests if kubelet_of(each, snapshot.config.policy) == node)
    return [name for name in dict.fromkeys(names) if name != node][:MAX_OTHER_NAMES]


def _most_relevant(decision: Decision) -> list[Verdict]:
    """For each kind, the requests that are being waited on, or else the newest."""
    shown = []
    for kind in Kind:
        waits = sorted(decision.waits, key=lambda wait: wait.from_unrecognized_requester)
        awaited = [wait.verdict for wait in waits if wait.verdict.request.kind is kind]
        shown += awaited or [each for each in decision.verdicts if each.request.kind is kind][:1]
        # An older request that passes is approved, though a newer one fails.
        shown += [v for v in decision.approvals if v.request.kind is kind and v not in shown][:1]
    return shown


def _explain(
    snapshot: Snapshot, decision: Decision, verdict: Verdict, pauses: PauseState
) -> Explained:
    request, result, reason = verdict.request, verdict.result, snapshot.reason_for(verdict, pauses)
    since = next((wait.since for wait in decision.waits if wait.verdict == verdict), None)
    kubelet = kubelet_of(request, snapshot.config.policy)
    unrecognized = verdict.action is Action.HOLD and kubelet is None
    now = snapshot.state.now().server
    waited = None if since is None or unrecognized else max(0, int(now - since))
    approval = read_approval(request.approval_reason, request.approval_message)
    return Explained(
        csr=request.name,
        node=kubelet or request.node,
        kind=request.kind,
        created=format_time(request.created),
        requester=request.requester,
        sans=request.sans,
        action=verdict.action,
        reason=reason,
        waiting_seconds=waited,
        rule=result.rule if result else "",
        proof=(result.proof or "") if result else approval.proof,
        machine=str(result.machine or "") if result else "",
        host=result.listed_host if result else "",
        checks=[_result_of(check) for check in checks_of(verdict)],
        hints=hints_for(snapshot, verdict, reason, unrecognized),
        next_step=str(snapshot.next_step_for(verdict, reason, pauses)),
    )


def _result_of(check: Check) -> CheckResult:
    if check.passed and check.topic is Topic.CATCH_UP:
        seen = f"Only the leader checks this: {check.wanted}"
        return CheckResult("notMade", check.reason, check.wanted, seen)
    result = "pass" if check.passed else "unknown" if check.reason is Reason.UNVERIFIED else "fail"
    return CheckResult(result if check.made else "notMade", check.reason, check.wanted, check.seen)
