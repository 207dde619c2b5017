"""Checks that joins with bootstrap or host tokens reach the approver, and are left to it."""

import json
import re
import shlex
from collections.abc import AsyncIterator

from approver.advice.wording import Advice
from approver.commands.shared.checks.finding import Finding, Result, ok, unknown, warn
from approver.commands.shared.host_token_rights import NODE_CLIENT, host_token_user, missing_rights
from approver.deployment.access_review import review
from approver.deployment.deployments import CLUSTER_ROLE_BINDINGS
from approver.deployment.objects import all_listed
from approver.engine.state import CSRS
from approver.kube.errors import StatusError, has_code
from approver.model.fields import items, text
from approver.model.policy import TOKEN_USER, ClientCert, Policy
from approver.rules.requesters import KUBEADM_BOOTSTRAPPERS
from approver.snapshot.snapshot import Snapshot

# The extra groups of kubeadm's, Talos's and Kubermatic's tokens.
_USUAL_GROUPS = ("kubeadm:default-node-token", "nodes", "machine-controller:default-node-token")
_MAX_GROUPS = 100
_ACCEPT_TOKENS = (
    f"Add {{username: '{TOKEN_USER}*', groups: ['{KUBEADM_BOOTSTRAPPERS}']}} to "
    "nodeClientCert.requesters."
)

_NODE_CLIENT_ROLE = f"system:{CSRS.group}:{CSRS.plural}:nodeclient"
_BY_RBAC = re.compile(r'allowed by ClusterRoleBinding "([^"]+)" of ClusterRole "([^"]+)"')
# A deleted binding comes back with an upgrade or a reboot. An emptied role stays empty.
_EMPTY_THE_ROLE = {
    "metadata": {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}},
    "rules": [],
}


async def check_tokens(snapshot: Snapshot) -> AsyncIterator[Finding]:
    """It is quiet in a cluster whose nodes do not join with tokens."""
    policy, client = snapshot.config.policy, snapshot.clients.workload
    joins, is_accepted = policy.node_client_cert, _accepts_tokens(policy.node_client_cert)
    token = f"{TOKEN_USER}doctor", await _groups_of_tokens(snapshot)
    try:
        approved_by = await review(client, token, "create", NODE_CLIENT)
        may_ask = await review(client, token, "create", CSRS) is not None
    except StatusError as error:
        if not has_code(error, 403):
            raise
        if is_accepted or snapshot.config.inventory or _keys_that_require_proof(policy):
            yield unknown(
                "It is not known whether kube-controller-manager approves joins by itself. Run "
                "doctor as a user who may create subjectaccessreviews."
            )
        return
    if approved_by is not None:
        yield _bypassed(snapshot, approved_by)
    elif is_accepted:
        yield ok("kube-controller-manager leaves joins with bootstrap tokens to the approver.")
    elif may_ask and not (joins.disabled or snapshot.config.is_config_missing):
        summary = "Nodes join with bootstrap tokens, which the approver does not accept."
        yield warn(summary, _ACCEPT_TOKENS)


async def _groups_of_tokens(snapshot: Snapshot) -> list[str]:
    """A role is bound to a token's extra group. Reading the tokens would show their secrets."""
    bindings = all_listed([await snapshot.objects.every(CLUSTER_ROLE_BINDINGS)])
    requesters = snapshot.config.policy.node_client_cert.requesters
    found = [
        *(f"{KUBEADM_BOOTSTRAPPERS}:{each}" for each in _USUAL_GROUPS),
        *(text(subject, "name") for each in bindings for subject in items(each, "subjects")),
        *(each for one in requesters for each in one.groups),
        *(each for request in snapshot.state.requests.all() for each in request.groups),
    ]
    extra = dict.fromkeys(each for each in found if each.startswith(f"{KUBEADM_BOOTSTRAPPERS}:"))
    return ["system:authenticated", KUBEADM_BOOTSTRAPPERS, *list(extra)[:_MAX_GROUPS]]


def _bypassed(snapshot: Snapshot, approved_by: str) -> Finding:
    summary = (
        "kube-controller-manager approves every join with a bootstrap token "
        f"({cause_of(approved_by)}), so a token gets any node's identity, whatever the approver "
        "checks."
    )
    if keys := _keys_that_require_proof(snapshot.config.policy):
        summary += f" That bypasses {' and '.join(keys)}."
    return _take_over_joins(snapshot, Result.WARN, summary, approved_by)


def _keys_that_require_proof(policy: Policy) -> list[str]:
    sections = {
        "nodeClientCert": policy.node_client_cert.require_proof,
        "nodeRecovery": policy.node_recovery.require_proof,
    }
    return [f"{name}.requireProof" for name, is_set in sections.items() if is_set]


async def check_host_tokens(snapshot: Snapshot) -> AsyncIterator[Finding]:
    """A host token must be able to join, and only under its own name."""
    if not snapshot.config.policy.node_client_cert.host_tokens:
        return
    client, token = snapshot.clients.workload, host_token_user("doctor", "doctor")
    allowed_by = await review(client, token, "create", NODE_CLIENT)
    if allowed_by is not None:
        summary = (
            "kube-controller-manager approves a host token's request for any name "
            f"({cause_of(allowed_by)}), so token create refuses to make one."
        )
        yield _take_over_joins(snapshot, Result.FAIL, summary, allowed_by)
    if missing := await missing_rights(client, token):
        yield warn(
            f"kubeadm join fails with a host token, which may not {', '.join(missing)}.",
            "Upgrade the release with config.nodeClientCert.hostTokens=true. Without the chart, "
            f"grant that to the group {KUBEADM_BOOTSTRAPPERS}. The ConfigMaps are in kube-system.",
        )
    elif allowed_by is None:
        yield ok("A host token may read what kubeadm join needs, and is left to the approver.")


def _accepts_tokens(joins: ClientCert) -> bool:
    return joins.host_tokens or any(each.may_be_a_token for each in joins.requesters)


def cause_of(allowed_by: str) -> str:
    """`allowed_by` is the reason in an access review."""
    match = _BY_RBAC.search(allowed_by)
    return f"ClusterRoleBinding {match[1]}" if match else allowed_by or "the authorizer"


def _take_over_joins(snapshot: Snapshot, result: Result, summary: str, allowed_by: str) -> Finding:
    """Says how to stop kube-controller-manager from approving a token's requests by itself."""
    joins = snapshot.config.policy.node_client_cert
    steps = [] if _accepts_tokens(joins) else [_ACCEPT_TOKENS]
    if joins.disabled:
        steps.append("Unset nodeClientCert.disabled.")
    if not (joins.host_tokens or snapshot.config.inventory or snapshot.machines.all()):
        steps.append("Give the approver an inventory, or no node could join.")
    lead = " ".join([*steps, "Then" if steps else "To leave joins to the approver,"])
    match = _BY_RBAC.search(allowed_by)
    if not (match and match[2] == _NODE_CLIENT_ROLE):
        step = f"{lead} take away the tokens' permission to create {NODE_CLIENT.plural}."
        return Finding(result, summary, Advice(step))
    # A management cluster has a role of the same name, and may need it.
    is_remote = snapshot.clients.has_management_cluster
    where = " with the workload cluster's kubeconfig" if is_remote else ""
    patch = shlex.quote(json.dumps(_EMPTY_THE_ROLE))
    command = f"kubectl patch clusterrole {_NODE_CLIENT_ROLE} --type merge -p {patch}"
    return Finding(result, summary, Advice(f"{lead} run{where}:"), (command,))
