"""Bans that a story makes without running the command."""

import hashlib

from approver.sandbox.admission import policy
from approver.sandbox.resources import POLICIES, POLICY_BINDINGS, Object, name_of

BAN_LABEL = "machine-approver.internal/ban"
BANNED = "machine-approver.internal/node"


def ban(node: str) -> list[Object]:
    """What `machine-approver ban` creates, less its record of who, when and why."""
    name = f"ban-{hashlib.sha256(node.encode()).hexdigest()[:16]}.machine-approver"
    everything = {key: ["*"] for key in ("apiGroups", "apiVersions", "operations")}
    is_banned = (
        f"request.userInfo.?username.orValue('') == 'system:node:{node}' || '{node}' in "
        "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"
    )
    made = policy(
        name,
        everything | {"resources": ["*/*"]},
        matchConditions=[{"name": "banned-node", "expression": is_banned}],
        validations=[{"expression": "false", "reason": "Forbidden"}],
    )
    marks = {"labels": {BAN_LABEL: "true"}, "annotations": {BANNED: node}}
    return [each | {"metadata": each["metadata"] | marks} for each in made]


async def remove_bans(cluster):
    for each in await cluster.api.items(POLICIES, labelSelector=BAN_LABEL):
        for resource in (POLICY_BINDINGS, POLICIES):
            await cluster.api.request("DELETE", resource.path(name_of(each)))
