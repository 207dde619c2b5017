"""Who may ask for a certificate. The API server sets the requester, so it cannot be forged."""

from approver.model.policy import Policy
from approver.model.request import NODE_PREFIX, Kind, Request, node_named_by
from approver.rules.checks import Check, failed, listing, passed
from approver.rules.context import RuleContext
from approver.rules.next_step import NO_STEP, NODE, RESET_IT, command, next_step
from approver.rules.reasons import Reason
from approver.rules.shape import NODES_GROUP
from approver.rules.tokens import has_token, token_holder

BOOTSTRAPPER = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
BOOTSTRAPPER_GROUPS = frozenset(
    {
        "system:serviceaccounts:openshift-machine-config-operator",
        "system:serviceaccounts",
        "system:authenticated",
    }
)
KUBEADM_BOOTSTRAPPERS = "system:bootstrappers"
_NODE_GROUPS = frozenset({NODES_GROUP, "system:authenticated"})

LIST_BOOTSTRAP_TOKENS = (
    f"add {{username: 'system:bootstrap:*', groups: ['{KUBEADM_BOOTSTRAPPERS}']}} to "
    "nodeClientCert.requesters."
)
JOIN_WITH_A_TOKEN = next_step(
    f"If this is your host, {RESET_IT}, and join it with the command from:",
    command("token", "create", NODE),
)
_REJOIN_WITH_A_TOKEN = next_step(
    f"If this is your host, {RESET_IT}, and join it with a host token. This makes one, and deletes "
    "the Node with its labels and pods:",
    command("token", "create", NODE, "--replace"),
)


def check_bootstrapper(context: RuleContext, request: Request, recovering: bool) -> Check:
    policy = context.policy
    # OpenShift's control-plane hosts bootstrap with an installer's client certificate for this
    # user, which lacks this group. They are recovered, but never join.
    groups = request.groups | {"system:serviceaccounts"} if recovering else request.groups
    is_bootstrapper = request.requester == BOOTSTRAPPER and groups == BOOTSTRAPPER_GROUPS
    wanted = "The requester is a bootstrap identity"
    if is_bootstrapper or _is_listed(request, policy):
        return passed(wanted, if_failed=Reason.UNKNOWN_REQUESTER)
    seen = _asks_under_another_name(request) or (
        f"{_identity(request)} is not listed in nodeClientCert.requesters, and is not OpenShift's "
        "node-bootstrapper in exactly its three groups"
    )
    step = NO_STEP
    may_hold_etcd = context.view.has_control_plane_label  # A reset would lose it.
    if request.token_id and policy.node_client_cert.host_tokens and not may_hold_etcd:
        step = _REJOIN_WITH_A_TOKEN if recovering else JOIN_WITH_A_TOKEN
    return failed(Reason.UNKNOWN_REQUESTER, wanted, seen, step)


def check_node_asks(_: RuleContext, request: Request) -> list[Check]:
    wanted = "The requester is the node itself"
    if is_the_node(request) and request.groups >= _NODE_GROUPS:
        return [passed(wanted, if_failed=Reason.UNKNOWN_REQUESTER)]
    seen = _asks_under_another_name(request) or (
        f"{_identity(request)} may not ask for this certificate. Only {NODE_PREFIX}{request.node} "
        "may, in the groups system:nodes and system:authenticated"
    )
    return [failed(Reason.UNKNOWN_REQUESTER, wanted, seen)]


def is_the_node(request: Request) -> bool:
    return request.requester == NODE_PREFIX + request.node


def kubelet_of(request: Request, policy: Policy) -> str | None:
    """The node whose kubelet filed the request, or None if the requester cannot be a kubelet.

    This is looser than the checks above, because a kubelet that they refuse must raise an alert.
    No approval depends on it.
    """
    if has_token(request, policy):
        return token_holder(request, policy) or request.node
    bootstraps = request.kind is Kind.CLIENT and (
        request.requester == BOOTSTRAPPER
        or KUBEADM_BOOTSTRAPPERS in request.groups
        or _is_listed(request, policy)
    )
    return request.node if bootstraps or is_the_node(request) else _requesting_node(request)


def _requesting_node(request: Request) -> str | None:
    return node_named_by(request.requester) if NODES_GROUP in request.groups else None


def _asks_under_another_name(request: Request) -> str:
    own = _requesting_node(request)
    if own in (None, request.node):
        return ""
    return f"The kubelet has the identity of node {own}, but asks in the name of {request.node}"


def _is_listed(request: Request, policy: Policy) -> bool:
    listed = policy.node_client_cert.requesters
    return any(each.matches(request.requester, request.groups) for each in listed)


def _identity(request: Request) -> str:
    return f"The requester {request.requester} (groups: {listing(sorted(request.groups))})"
