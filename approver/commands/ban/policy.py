"""Writes and removes the policy and the binding of a ban.

A binding without its policy does nothing. So it is written first and removed last, and wherever a
command is interrupted, a ban that is listed is also enforced.
"""

import asyncio
import time

from msgspec.structs import replace

from approver.engine.admission import POLICIES, POLICY_BINDINGS
from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError, has_code
from approver.kube.lease import leases
from approver.kube.resource import VersionNotServedError
from approver.model.address import is_node_name
from approver.model.ban import BAN_LABELS, Ban, ban_name, read_ban
from approver.model.fields import Json, dig, string_map
from approver.model.proof import NODE_NAME
from approver.model.request import NODE_PREFIX
from approver.rules.shape import NODES_GROUP

# Without a dry run, this stands in for it. The API server takes about a second.
ENFORCED_WITHIN = 3.0

# The API server's defaults are spelled out, so that a stored spec can be compared with ours.
_EVERY_WRITE = {
    "matchPolicy": "Equivalent",
    "namespaceSelector": {},
    "objectSelector": {},
    "resourceRules": [
        {
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "operations": ["*"],
            "resources": ["*/*"],
            "scope": "*",
        }
    ],
}


async def are_bans_served(client: Client) -> bool:
    try:
        return await POLICIES.locate(client) is not None
    except VersionNotServedError:
        return False


async def find_ban(client: Client, node: str) -> Ban | None:
    policy = await client.find(POLICIES.path_of(ban_name(node)))
    return replace(read_ban(policy), node=node) if policy else None


async def write_ban(client: Client, new: Ban) -> tuple[Ban, bool]:
    """Returns the ban as it is recorded, and whether an earlier one had to be repaired."""
    name, spec = ban_name(new.node), _policy_spec(new.node)
    binding_spec = {"policyName": name, "validationActions": ["Deny"]}
    binding = await client.find(POLICY_BINDINGS.path_of(name))
    policy = await client.find(POLICIES.path_of(name))
    had_gap = (dig(policy, "spec"), dig(binding, "spec")) != (spec, binding_spec)
    first = replace(read_ban(policy), node=new.node) if policy else new
    if had_gap or not first.keep_until:  # The node may have renewed its certificate until now.
        first = replace(first, keep_until=max(first.keep_until or 0, new.keep_until or 0))
    annotations = new.annotations | first.annotations

    steps = [(POLICY_BINDINGS, binding, binding_spec, {}), (POLICIES, policy, spec, annotations)]
    # In a repair, the binding comes last: if it were interrupted, the gap must still show.
    for resource, stored, wanted, recorded in reversed(steps) if policy else steps:
        metadata = dig(stored, "metadata") or {"name": name}
        ours = {
            "labels": string_map(metadata, "labels") | BAN_LABELS,
            "annotations": string_map(metadata, "annotations") | recorded,
        }
        method, path = ("PUT", resource.path_of(name)) if stored else ("POST", resource.path())
        await client.write(method, path, {"metadata": metadata | ours, "spec": wanted})
    return read_ban({"metadata": {"annotations": annotations}}), bool(policy) and had_gap


async def remove_ban(client: Client, node: str) -> None:
    for resource in (POLICIES, POLICY_BINDINGS):
        path = resource.path_of(ban_name(node))
        if await client.find(path):
            await client.write("DELETE", path, {})
            if await client.find(path):
                raise UserError(f"{path} stays until its finalizers are removed.")


async def why_not_enforced(client: Client, node: str, timeout: float) -> str:
    """Waits until the ban refuses a dry run as the node. Empty once it has."""
    # Every node may write its own Lease, even without a Node. Admission runs before storage.
    path = f"{leases('kube-node-lease').path()}?dryRun=All"
    deadline = time.monotonic() + timeout
    async with await client.impersonating(NODE_PREFIX + node, NODES_GROUP) as as_node:
        while True:
            why = "a dry run as the node was still accepted"
            try:
                await as_node.write("POST", path, {"metadata": {"name": node}})
            except KubeError as error:
                if isinstance(error, StatusError) and ban_name(node) in error.detail:
                    return ""
                if isinstance(error, StatusError) and error.code == 403:
                    await asyncio.sleep(min(timeout, ENFORCED_WITHIN))
                    return f"no dry run as the node could be made ({error.detail})"
                why = why if has_code(error, 409) else str(error)
            if time.monotonic() >= deadline:
                return why
            await asyncio.sleep(0.2)


def _policy_spec(node: str) -> Json:
    if not is_node_name(node):  # Nothing in a node's name can end a string in CEL.
        raise ValueError("not a node's name")
    # Every write in the cluster passes through this, so it must not fail for a user without extras.
    # The second half matches the node's recovery token and the tokens of its pods.
    is_the_node = (
        f"request.userInfo.?username.orValue('') == '{NODE_PREFIX}{node}' || "
        f"'{node}' in request.userInfo.?extra[?'{NODE_NAME}'].orValue([])"
    )
    refusal = {"expression": "false", "reason": "Forbidden", "message": f"Node {node} is banned."}
    return {
        "failurePolicy": "Fail",
        "matchConstraints": _EVERY_WRITE,
        "matchConditions": [{"name": "banned-node", "expression": is_the_node}],
        "validations": [refusal],
    }
