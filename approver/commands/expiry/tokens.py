"""Which nodes hold a recovery token, and until when, as their agents' pods show.

No token is read. An agent is ready only while its token is this Node's, and recent.
"""

from enum import StrEnum

from msgspec import Struct

from approver.commands.shared.agents import AGENT, find_agents, lifetime_of, service_accounts
from approver.commands.shared.recovery_token import longest_age
from approver.model.facts import Absent, Known, Unknown
from approver.model.fields import Json, format_time, items, text, timestamp
from approver.model.node import Node
from approver.snapshot.snapshot import Snapshot


class TokenState(StrEnum):
    HELD = "held"
    NONE = "none"
    UNKNOWN = "unknown"


class RecoveryToken(Struct, frozen=True, rename="camel"):
    state: TokenState
    valid_until: str | None = None  # At least, if it is held.
    detail: str = ""  # Otherwise, why not.
    next_step: str = ""


def _unknown(detail: str, next_step: str) -> RecoveryToken:
    return RecoveryToken(TokenState.UNKNOWN, None, detail, next_step)


_NO_AGENT = RecoveryToken(
    TokenState.NONE,
    None,
    "No agent runs there",
    "Set the chart's agent.enabled, and for control-plane hosts agent.controlPlane.",
)


async def find_tokens(snapshot: Snapshot) -> dict[str, RecoveryToken]:
    """For every Node, or for none if the approver accepts no such token."""
    if (account := snapshot.config.policy.node_recovery.service_account) is None:
        return {}
    (namespace, name), nodes = account.split("/"), snapshot.state.nodes.all()
    agents = await find_agents(snapshot.objects, namespace)
    issuer = await snapshot.objects.find(service_accounts(namespace), name)
    if isinstance(agents, Known) and not isinstance(issuer, Absent):
        since = _created(issuer.value) if isinstance(issuer, Known) else 0.0
        pods, now = agents.value.pods, snapshot.state.now().server
        return {node.name: token_of(node, pods.get(node.name), since, now) for node in nodes}
    if isinstance(agents, Unknown):
        how = "Add to the dump" if snapshot.objects.is_dump else "Let this command read"
        step = f"{how} the DaemonSets and Pods of namespace {namespace}."
        of_all = _unknown(f"The agents could not be read: {agents.why}", step)
    elif isinstance(agents, Absent):
        of_all = _NO_AGENT
    else:
        detail = f"ServiceAccount {account} does not exist, so its tokens are revoked"
        of_all = RecoveryToken(TokenState.NONE, None, detail, "Install the chart again.")
    return {node.name: of_all for node in nodes}


def token_of(node: Node, pod: Json | None, account_created: float, now: float) -> RecoveryToken:
    if pod is None:
        return _NO_AGENT
    kubectl = f"kubectl -n {text(pod, 'metadata', 'namespace')}"
    restart = f"To renew every token, run: {kubectl} rollout restart daemonset/{AGENT}"
    if not _was_ready(pod):
        step = f"Find its pod with {kubectl} get pods -o wide, and read the end of its log."
        return _unknown("The agent is not ready", step)
    if (lifetime := lifetime_of(pod)) is None:
        return _unknown("The agent has no --lifetime=DURATION", "Add that flag to its DaemonSet.")
    issued_after = min(node.last_heard, now) - longest_age(lifetime)
    if max(_created(pod), issued_after) < max(node.created, account_created):
        detail = "The token may be older than the Node or its ServiceAccount, and so revoked"
        return _unknown(detail, restart)
    return RecoveryToken(TokenState.HELD, format_time(issued_after + lifetime))


def _was_ready(pod: Json) -> bool:
    """As its kubelet last reported. The condition Ready turns false when the Node falls silent."""
    return any(
        (text(each, "type"), text(each, "status")) == ("ContainersReady", "True")
        for each in items(pod, "status", "conditions")
    )


def _created(obj: Json) -> float:
    return timestamp(obj, "metadata", "creationTimestamp") or 0.0
