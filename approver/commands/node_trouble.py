"""Why a Node that asks for no client certificate is not Ready, and how to bring it back."""

from msgspec import Struct

from approver.model.address import is_node_name
from approver.model.fields import format_time
from approver.model.node import Node
from approver.model.request import Kind
from approver.rules.verdict import Decision

_BOOTSTRAP_KUBECONFIG = "/etc/kubernetes/bootstrap-kubelet.conf"
_KUBECTL_CONFIG = f"kubectl config --kubeconfig {_BOOTSTRAP_KUBECONFIG}"
# kubelet.conf already has the API server's address and CA. Only its credential has expired.
REJOIN_COMMANDS = (
    f"cp /etc/kubernetes/kubelet.conf {_BOOTSTRAP_KUBECONFIG}",
    f"{_KUBECTL_CONFIG} set-credentials bootstrap --token TOKEN",
    f"{_KUBECTL_CONFIG} set-context --current --user bootstrap",
    "systemctl restart kubelet",
)


class NodeTrouble(Struct, frozen=True, kw_only=True, rename="camel"):
    summary: str
    detail: str
    next_step: str
    commands: tuple[str, ...] = ()  # To run on the node's host. The next step says when.


def asks_for_client_certificate(decision: Decision | None) -> bool:
    return decision is not None and any(
        wait.verdict.request.kind is Kind.CLIENT for wait in decision.own_waits
    )


def find_node_trouble(node: Node | None, decision: Decision) -> NodeTrouble | None:
    if node is None or asks_for_client_certificate(decision):
        return None
    if node.ready == "Unknown":
        return NodeTrouble(
            summary=f"Node {node} has stopped sending heartbeats, and is not asking for a client "
            "certificate.",
            detail=f"Its last heartbeat was at {format_time(node.last_heard)}. Its host may be "
            "down or cut off, or its client certificate may have expired. On kubeadm, a kubelet "
            "whose certificate has expired files no request, because its bootstrap kubeconfig "
            "was deleted after the join. No approver can recover it.",
            next_step="On the host, run: journalctl -u kubelet. If it says that the certificate "
            "has expired or that bootstrap-kubelet.conf is missing, rejoin the node. Get a TOKEN "
            "with kubeadm token create on a control-plane host. Then, as root on the node's "
            "host, run:",
            commands=REJOIN_COMMANDS,
        )
    if node.ready == "False":
        name = node.name if is_node_name(node.name) else "NODE"
        return NodeTrouble(
            summary=f"Node {node} is NotReady, but not for want of a client certificate.",
            detail=f"Its kubelet reported that itself, at {format_time(node.last_heard)}.",
            next_step=f"To see the cause, run: kubectl describe node {name}",
        )
    return None
