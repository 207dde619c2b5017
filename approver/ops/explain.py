"""One node's case, or one request's: every check, what nearly fits, and the next step."""

from difflib import get_close_matches

from msgspec import Struct

from approver.cluster.state import CSRS
from approver.errors import UserError
from approver.model.facts import Known
from approver.model.fields import format_time, text
from approver.model.pkcs10 import Content
from approver.model.request import SIGNERS, Kind, Request
from approver.ops.near_matches import near_matches
from approver.ops.scene import Basis, Scene
from approver.rules.reasons import Reason
from approver.rules.requesters import is_stranger
from approver.rules.verdict import Action, Check, Decision, Verdict

_DIALLED = (Reason.HOST_SILENT, Reason.NO_CURRENT_CERTIFICATE)
_CSR_PREFIXES = ("csr", "certificatesigningrequest", "certificatesigningrequests")
_NODE_PREFIXES = ("no", "node", "nodes")


class Checked(Struct, frozen=True):
    result: str  # pass, fail or unknown
    reason: Reason  # What it is called when it fails.
    wanted: str
    seen: str


class Explained(Struct, frozen=True, kw_only=True, rename="camel"):
    csr: str
    kind: Kind
    created: str
    requester: str
    sans: tuple[str, ...]
    action: Action
    reason: Reason
    waiting_seconds: int | None  # Of the node, if this is the request that it waits on.
    rule: str
    machine: str
    checks: list[Checked]
    hints: list[str]
    next_step: str


class Other(Struct, frozen=True):
    csr: str
    kind: Kind
    created: str
    reason: Reason


class Explanation(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: Basis
    unknown: list[str]
    node: str
    requests: list[Explained]
    other_requests: list[Other]


async def explain(scene: Scene, subject: str) -> Explanation:
    node, request = await _find(scene, subject)
    decision, paused = await scene.hear(node), await scene.is_paused()
    if request:
        shown = [each for each in decision.verdicts if each.request.name == request.name]
    else:
        shown = _telling(decision)
    return Explanation(
        as_of=format_time(scene.state.now().server),
        basis=scene.setup.basis,
        unknown=scene.doubts,
        node=node,
        requests=[_explain(scene, decision, verdict, paused) for verdict in shown],
        other_requests=[
            Other(
                each.request.name,
                each.request.kind,
                format_time(each.request.created),
                scene.reason_for(each, paused),
            )
            for each in decision.verdicts
            if each not in shown
        ],
    )


async def _find(scene: Scene, subject: str) -> tuple[str, Request | None]:
    """A name is a request's before it is a node's, unless `node/` or `csr/` says which."""
    state = scene.state
    prefix, _, name = subject.rpartition("/")
    prefix = prefix.lower().partition(".")[0]
    if prefix and prefix not in _CSR_PREFIXES + _NODE_PREFIXES:
        raise UserError(f"{subject[:300]}: expected NAME, node/NAME or csr/NAME")
    if prefix not in _NODE_PREFIXES and (request := state.requests.get(name)):
        return request.node, request
    name = name.removeprefix("system:node:")
    if prefix not in _CSR_PREFIXES and (state.requests.find("node", name) or state.knows(name)):
        return name, None

    found = await scene.objects.find(CSRS, name) if name.strip(".") else None
    signer = text(found.value, "spec", "signerName") if isinstance(found, Known) else ""
    if signer and signer not in SIGNERS:
        raise UserError(f"{name} is for signer {signer}: no kubelet's request, so it is left alone")
    names = {*state.requests.terms("node"), *(node.name for node in state.nodes.all())}
    near = [each for each in sorted(names) if each.partition(".")[0] == name.partition(".")[0]]
    near = near or get_close_matches(name[:300], names, n=1, cutoff=0.8)
    guess = f"; did you mean {near[0]}?" if near else ""
    raise UserError(f"no kubelet's request, Node or Machine has the name {name[:300]}{guess}")


def _telling(decision: Decision) -> list[Verdict]:
    """Of each kind, those that somebody waits on, or else the newest."""
    shown = []
    for kind in Kind:
        waits = sorted(decision.waits, key=lambda wait: wait.from_stranger)
        awaited = [wait.verdict for wait in waits if wait.verdict.request.kind is kind]
        shown += awaited or [each for each in decision.verdicts if each.request.kind is kind][:1]
        # An older request that passes is approved, though a newer one fails.
        shown += [v for v in decision.approvals if v.request.kind is kind and v not in shown][:1]
    return shown


def _explain(scene: Scene, decision: Decision, verdict: Verdict, paused: bool | None) -> Explained:
    request, finding, reason = verdict.request, verdict.finding, scene.reason_for(verdict, paused)
    since = next((wait.since for wait in decision.waits if wait.verdict == verdict), None)
    stranger = verdict.action is Action.HOLD and is_stranger(request, scene.setup.policy)
    return Explained(
        csr=request.name,
        kind=request.kind,
        created=format_time(request.created),
        requester=request.requester,
        sans=request.content.names.sans if isinstance(request.content, Content) else (),
        action=verdict.action,
        reason=reason,
        waiting_seconds=(
            None if since is None or stranger else max(0, int(scene.state.now().server - since))
        ),
        rule=finding.path if finding else "",
        machine=str(finding.machine or "") if finding else "",
        checks=[_checked(check) for check in finding.checks] if finding else [],
        hints=(
            ["The requester is no kubelet that we know of, so this raises no alert."]
            if stranger
            else [*near_matches(scene.state, verdict), *_caveats(scene, verdict, reason)]
        ),
        next_step=(
            "Find out why that account asks. Only a node may have its serving certificate."
            if stranger and request.kind is Kind.SERVING
            else reason.next_step
        ),
    )


def _checked(check: Check) -> Checked:
    result = "pass" if check.passed else "unknown" if check.reason is Reason.UNVERIFIED else "fail"
    return Checked(result, check.reason, check.wanted, check.seen.removeprefix("unknown: "))


def _caveats(scene: Scene, verdict: Verdict, reason: Reason) -> list[str]:
    caveats, deployed = [], scene.setup.deployed
    if scene.live and any(check.reason in _DIALLED for check in verdict.failures):
        caveats.append(
            "Kubelets are dialled from here. The approver may have a route that we lack."
        )
    if reason is Reason.APPROVABLE and deployed and not deployed.is_from_our_chart:
        caveats.append(
            "OpenShift's own approver approves nothing while pending requests outnumber the "
            "Machines or Nodes by over 100. The recover command has no such limit."
        )
    return caveats
