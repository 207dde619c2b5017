"""Checks that a recovery token works, and that a node can obtain only its own."""

from collections.abc import AsyncIterator
from dataclasses import replace

from approver.commands.doctor.checks.tokens import cause_of
from approver.commands.shared.agents import AGENT, service_accounts
from approver.commands.shared.checks.finding import Finding, fail, ok, unknown, warn
from approver.commands.shared.host_token_rights import NODE_CLIENT
from approver.deployment.access_review import account_user, may, review
from approver.engine.admission import POLICIES, POLICY_BINDINGS
from approver.engine.state import CSRS, NODES
from approver.kube.errors import KubeError, StatusError
from approver.kube.resource import Resource
from approver.model.facts import Absent, Known, Unknown
from approver.model.fields import items
from approver.model.recovery_policy import recovery_policy_name, why_unguarded
from approver.model.request import NODE_PREFIX
from approver.rules.shape import NODES_GROUP
from approver.snapshot.snapshot import Snapshot

_CHARTS_ACCOUNT = "machine-approver-recovery"
_ROLE_BINDINGS = Resource("rolebindings", "rbac.authorization.k8s.io", "v1")
_UPGRADE = "upgrade the release with agent.enabled=true"


async def check_recovery_policy(snapshot: Snapshot) -> AsyncIterator[Finding]:
    account = snapshot.config.policy.node_recovery.service_account
    if not (account := account or await _account_left_behind(snapshot)):
        return
    policy = await snapshot.objects.find(POLICIES, recovery_policy_name(account))
    bindings = await snapshot.objects.every(POLICY_BINDINGS)
    for fact in (policy, bindings):
        if isinstance(fact, Unknown):
            yield unknown(f"The policy on recovery tokens could not be read: {fact.why}")
            return
    assert isinstance(bindings, Known)
    why = why_unguarded(
        account, policy.value if isinstance(policy, Known) else None, bindings.value
    )
    namespace, _, name = account.partition("/")
    try:
        tokens = Resource("serviceaccounts/token", "", "v1", namespace, name)
        may_obtain = await may(snapshot.clients.workload, (namespace, AGENT), "create", tokens)
    except KubeError as error:
        may_obtain = None
        yield unknown(f"It is not known whether the agent may obtain tokens: {error}")
    if why and may_obtain is not False:
        yield fail(
            f"{why}, so while RoleBinding {namespace}/{AGENT} has the agent, any node can obtain "
            "the recovery token of any other.",
            f"Stop that and revoke every token with the commands below. To go on using the agent, "
            f"then {_UPGRADE}.",
            commands=(f"kubectl -n {namespace} delete rolebinding {AGENT}", _revoke(account)),
        )
    elif why:
        yield fail(
            f"{why}, so the approver accepts no recovery token.",
            f"Revoke the tokens with the command below. Then {_UPGRADE}.",
            commands=(_revoke(account),),
        )
    else:
        yield ok(f"The policy {recovery_policy_name(account)} is enforced.")
        if may_obtain is False:
            yield warn(
                "The agent may not obtain recovery tokens.",
                f"The chart's Job adds it to RoleBinding {namespace}/{AGENT}. To run the Job "
                "again, upgrade the release. To see why it has not finished, run:",
                commands=(
                    f"kubectl -n {namespace} logs -l app.kubernetes.io/name=machine-approver-grant",
                ),
            )


async def check_recovery_rights(snapshot: Snapshot) -> AsyncIterator[Finding]:
    if not (account := snapshot.config.policy.node_recovery.service_account):
        return
    namespace, _, name = account.partition("/")
    if isinstance(await snapshot.objects.find(service_accounts(namespace), name), Absent):
        summary = f"ServiceAccount {account} does not exist, so no recovery token works."
        yield fail(summary, f"To create it, {_UPGRADE}.")
        return
    client, user = snapshot.clients.workload, account_user(namespace, name)
    allowed_by = await review(client, user, "create", NODE_CLIENT)
    if allowed_by is not None:
        yield fail(
            "kube-controller-manager approves a recovery token's request for any name "
            f"({cause_of(allowed_by)}), so any node can take any other's identity.",
            f"Remove the subject that covers ServiceAccount {account} from it. That account must "
            f"not be allowed to create {NODE_CLIENT.plural}.",
        )
    verbs = ("create", "list", "watch")
    if denied := [verb for verb in verbs if await review(client, user, verb, CSRS) is None]:
        yield fail(
            f"ServiceAccount {account} may not {', '.join(denied)} {CSRS.plural}, so no node can "
            "recover with its token.",
            f"To grant that, {_UPGRADE}.",
        )
    elif allowed_by is None:
        yield ok("A recovery token may ask for a certificate, and is left to the approver.")


async def check_node_restriction(snapshot: Snapshot) -> AsyncIterator[Finding]:
    """Only that plugin keeps a kubelet from the tokens of another node's pods."""
    if not (account := snapshot.config.policy.node_recovery.service_account):
        return
    another, client = {"metadata": {"name": "machine-approver-doctor-b"}}, snapshot.clients.workload
    node = f"{NODE_PREFIX}machine-approver-doctor-a"
    try:
        async with await client.impersonating(node, NODES_GROUP) as as_node:
            await as_node.write("POST", f"{NODES.path()}?dryRun=All", another)
    except StatusError as error:
        if "is not allowed to modify node" in error.detail:
            yield ok("NodeRestriction is on: in a dry run, one node could not create another.")
        else:
            yield unknown(
                "NodeRestriction was not tested. That takes a user who may impersonate a node, "
                f"and the dry run ended with: {error.detail}"
            )
        return
    yield fail(
        "NodeRestriction is off: in a dry run, one node created another. So any node can obtain "
        "the recovery token of any other.",
        "Add NodeRestriction to --enable-admission-plugins on every API server. Then revoke every "
        f"token with the command below, and {_UPGRADE}.",
        commands=(_revoke(account),),
    )


def _revoke(account: str) -> str:
    namespace, _, name = account.partition("/")
    return f"kubectl -n {namespace} delete serviceaccount {name} --ignore-not-found"


async def _account_left_behind(snapshot: Snapshot) -> str | None:
    """A token that is stolen while the config accepts none still works once it does."""
    if not (namespace := snapshot.config.namespace):
        return None
    binding = await snapshot.objects.find(replace(_ROLE_BINDINGS, namespace=namespace), AGENT)
    is_bound = isinstance(binding, Known) and items(binding.value, "subjects")
    return f"{namespace}/{_CHARTS_ACCOUNT}" if is_bound else None
