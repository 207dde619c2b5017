"""Bans that a story makes without running the command."""

import hashlib

from approver.sandbox.admission import policy
from approver.sandbox.resources import Object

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
