"""Who may ask. The API server sets the requester, so it cannot be forged."""

from approver.model.policy import Policy
from approver.model.request import NODE_PREFIX, Kind, Request
from approver.rules.reasons import Reason
from approver.rules.shape import NODES_GROUP
from approver.rules.verdict import Check, listing

BOOTSTRAPPER = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
BOOTSTRAPPER_GROUPS = frozenset(
    {
        "system:serviceaccounts:openshift-machine-config-operator",
        "system:serviceaccounts",
        "system:authenticated",
    }
)
_KUBEADM_BOOTSTRAPPERS = "system:bootstrappers"
_NODE_GROUPS = frozenset({NODES_GROUP, "system:authenticated"})


def check_bootstrapper(request: Request, policy: Policy, recovering: bool = False) -> Check:
    # On control-plane hosts, which never join through us, it lacks one of its groups.
    groups = request.groups | {"system:serviceaccounts"} if recovering else request.groups
    is_bootstrapper = request.requester == BOOTSTRAPPER and groups == BOOTSTRAPPER_GROUPS
    return Check(
        is_bootstrapper or _is_listed(request, policy),
        Reason.UNKNOWN_REQUESTER,
        "the node-bootstrapper in exactly its three groups, or one of nodeClientCert.requesters",
        _identity(request),
    )


def check_node_asks(request: Request) -> Check:
    return Check(
        is_the_node(request) and request.groups >= _NODE_GROUPS,
        Reason.UNKNOWN_REQUESTER,
        "the node itself, in the groups system:nodes and system:authenticated",
        _identity(request),
    )


def is_the_node(request: Request) -> bool:
    return request.requester == NODE_PREFIX + request.node


def is_stranger(request: Request, policy: Policy) -> bool:
    """No kubelet asks like this. Looser than the checks: a refused kubelet must raise an alarm."""
    bootstraps = request.kind is Kind.CLIENT and (
        request.requester == BOOTSTRAPPER
        or _KUBEADM_BOOTSTRAPPERS in request.groups
        or _is_listed(request, policy)
    )
    return not (bootstraps or is_the_node(request))


def _is_listed(request: Request, policy: Policy) -> bool:
    listed = policy.node_client_cert.requesters
    return any(each.matches(request.requester, request.groups) for each in listed)


def _identity(request: Request) -> str:
    return f"{request.requester} in {listing(sorted(request.groups))}"
