"""Who may do what. Each rule is bound on its own, so that any one can be taken away."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from approver.sandbox.api import Api, User
from approver.sandbox.objects import (
    APPROVER_NAMESPACE,
    BOOTSTRAPPER,
    CLIENT_SIGNER,
    SERVING_SIGNER,
    service_account,
)
from approver.sandbox.resources import (
    ACCESS_REVIEWS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    POLICIES,
    POLICY_BINDINGS,
    ROLE_BINDINGS,
    SERVICE_ACCOUNTS,
    Object,
    manifest,
    name_of,
    path_of,
)
from approver.sandbox.waiting import eventually, for_each

NAMESPACE = APPROVER_NAMESPACE
APPROVER = service_account(NAMESPACE, "machine-approver-sa")


class Group(User):
    """A group to grant rights to."""


BOOTSTRAP_TOKENS = Group("system:bootstrappers")


@dataclass(frozen=True)
class Rule:
    verbs: tuple[str, ...]
    group: str
    resource: str
    names: tuple[str, ...] = ()
    namespace: str | None = None


READ = ("get", "list", "watch")
_CERTIFICATES = "certificates.k8s.io"
_CONFIG = "config.openshift.io"

READ_CSRS = Rule(READ, _CERTIFICATES, "certificatesigningrequests")
FILE_CSRS = Rule(("create", *READ), _CERTIFICATES, "certificatesigningrequests")
UPDATE_APPROVAL = Rule(("update",), _CERTIFICATES, "certificatesigningrequests/approval")
APPROVE_FOR_SIGNERS = Rule(("approve",), _CERTIFICATES, "signers", (CLIENT_SIGNER, SERVING_SIGNER))
READ_MACHINES = Rule(READ, "machine.openshift.io", "machines")
READ_CAPI_MACHINES = Rule(READ, "cluster.x-k8s.io", "machines")
READ_NODES = Rule(READ, "", "nodes")
READ_CONFIG_MAPS = Rule(READ, "", "configmaps")
READ_NODE_LEASES = Rule(("get",), "coordination.k8s.io", "leases", namespace="kube-node-lease")
HOLD_LEASES = Rule(
    ("get", "create", "update", "delete"), "coordination.k8s.io", "leases", namespace=NAMESPACE
)

OPENSHIFT_RULES = (
    READ_CSRS,
    UPDATE_APPROVAL,
    APPROVE_FOR_SIGNERS,
    READ_MACHINES,
    READ_CAPI_MACHINES,
    READ_NODES,
    READ_CONFIG_MAPS,
    HOLD_LEASES,
    Rule(("create",), "", "events", namespace=NAMESPACE),
    Rule(("create",), "authentication.k8s.io", "tokenreviews"),
    Rule(("create",), "authorization.k8s.io", "subjectaccessreviews"),
    Rule((*READ, "create"), _CONFIG, "clusteroperators"),
    Rule(("update",), _CONFIG, "clusteroperators/status", ("machine-approver",)),
    Rule(("get",), _CONFIG, "networks"),
    Rule(("get",), "network.openshift.io", "hostsubnets"),
)
"""What OpenShift grants to cluster-machine-approver."""

GET_API_NAMES = (
    Rule(("get",), "", "services", ("kubernetes",), "default"),
    Rule(("get",), _CONFIG, "infrastructures", ("cluster",)),
)
"""What the chart adds, so that the API server's names and addresses are known to be reserved."""

KEEP_HISTORIES = Rule(
    (*READ, "create", "update", "delete"), "machine-approver.internal", "nodecertificatehistories"
)
READ_POLICIES = Rule(READ, POLICIES.group, POLICIES.plural)
READ_POLICY_BINDINGS = Rule(READ, POLICY_BINDINGS.group, POLICY_BINDINGS.plural)
READ_ADMISSION = (READ_POLICIES, READ_POLICY_BINDINGS)
"""What shows the bans, and the policy on recovery tokens."""

GET_KUBEADM_CONFIGS = Rule(("get",), "bootstrap.cluster.x-k8s.io", "kubeadmconfigs")
GET_SECRETS = Rule(("get",), "", "secrets")
FLEET_RULES = (
    Rule(READ, "cluster.x-k8s.io", "clusters"),
    GET_SECRETS,
    Rule(("create",), "", "events"),
)
"""What a fleet's approver also needs in its management cluster."""

_STANDARD_GRANTS = ((BOOTSTRAPPER, FILE_CSRS), *((APPROVER, rule) for rule in OPENSHIFT_RULES))
_LABEL = "sandbox-grant"


class Rights:
    """Every change has reached the API server's authorizer when its method returns."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def grant(self, *rules: Rule, to: User = APPROVER) -> None:
        await for_each(rules, lambda rule: self._bind(to, rule))

    async def revoke(self, *rules: Rule, of: User = APPROVER) -> None:
        """Take back rules exactly as they were granted. Watches that are open stay open."""
        await for_each(rules, lambda rule: self._unbind(_binding(of, rule)))

    async def account(self, name: str, rules: Iterable[Rule] = ()) -> User:
        """Make another ServiceAccount in the approver's namespace."""
        await self._api.apply(manifest(SERVICE_ACCOUNTS, name, NAMESPACE))
        user = service_account(NAMESPACE, name)
        await self.grant(*rules, to=user)
        return user

    async def token(self, account: User = APPROVER) -> str:
        namespace, name = account.name.split(":")[-2:]
        path = f"{SERVICE_ACCOUNTS.path(name, namespace)}/token"
        reply = await self._api.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        return str(reply["status"]["token"])

    async def reset(self) -> None:
        """Leave the approver and the bootstrapper their standard rights, and nobody any other."""
        await self.account(APPROVER.name.rpartition(":")[2])
        wanted = {_grant_name(*grant): grant for grant in _STANDARD_GRANTS}
        present = {
            name_of(binding): binding
            for resource in (CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS)
            for binding in await self._api.items(resource, labelSelector=_LABEL)
        }
        await for_each(present.keys() - wanted.keys(), lambda name: self._unbind(present[name]))
        await for_each(wanted.keys() - present.keys(), lambda name: self._bind(*wanted[name]))

    async def _bind(self, user: User, rule: Rule) -> None:
        policy = {
            "verbs": rule.verbs,
            "apiGroups": [rule.group],
            "resources": [rule.resource],
            "resourceNames": rule.names,
        }
        name = _grant_name(user, rule)
        marker = {"verbs": ["get"], "apiGroups": [_LABEL], "resources": [name]}
        await self._api.apply(manifest(CLUSTER_ROLES, name, rules=[policy, marker]))
        binding = await self._api.apply(_binding(user, rule))
        await eventually(lambda: self._is_in_force(binding), f"{user.name} to get {rule}")

    async def _unbind(self, binding: Object) -> None:
        async def has_lapsed() -> bool:
            return not await self._is_in_force(binding)

        await self._api.request("DELETE", path_of(binding))
        await eventually(has_lapsed, f"{name_of(binding)} to lapse")

    async def _is_in_force(self, binding: Object) -> bool:
        # Bindings may overlap, so ask about the made-up resource that only this one's role names.
        attributes = {
            "verb": "get",
            "group": _LABEL,
            "resource": name_of(binding),
            "namespace": binding["metadata"].get("namespace", ""),
        }
        subject = binding["subjects"][0]["name"]
        spec = {"user": subject, "groups": [subject], "resourceAttributes": attributes}
        review = await self._api.request("POST", ACCESS_REVIEWS.path(), {"spec": spec})
        return bool(review["status"]["allowed"])


def _grant_name(user: User, rule: Rule) -> str:
    return f"sandbox-{hashlib.sha256(repr((user.name, rule)).encode()).hexdigest()[:12]}"


def _binding(user: User, rule: Rule) -> Object:
    name = _grant_name(user, rule)
    binding = manifest(
        ROLE_BINDINGS if rule.namespace else CLUSTER_ROLE_BINDINGS,
        name,
        rule.namespace,
        roleRef={"apiGroup": CLUSTER_ROLES.group, "kind": CLUSTER_ROLES.kind, "name": name},
        subjects=[{"kind": "Group" if isinstance(user, Group) else "User", "name": user.name}],
    )
    binding["metadata"]["labels"] = {_LABEL: ""}
    return binding
