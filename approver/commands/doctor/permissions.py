"""Asks the API server which permissions the approver lacks, and says what then fails."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, Result, ok, unknown
from approver.commands.setup import Setup
from approver.engine.fact_fetcher import API_SERVICE, HOST_SUBNETS, NETWORKS, NODE_LEASES, SERVICES
from approver.engine.pause import pause_in
from approver.engine.state import CSRS, EGRESS_IPS, KUBELET_CA, NODES
from approver.kube.client import Client
from approver.kube.errors import StatusError, has_code
from approver.kube.lease import leases
from approver.kube.resource import Resource
from approver.model.fields import dig
from approver.model.policy import RecoveryMode
from approver.model.request import SIGNERS

_WATCH = ("list", "watch")
_REVIEWS = "/apis/authorization.k8s.io/v1"
_NOTHING = "nothing is approved"


@dataclass(frozen=True, slots=True)
class Permission:
    verbs: tuple[str, ...]
    resource: Resource
    consequence: str
    severity: Result = Result.WARN

    def describe(self, verbs: list[str]) -> str:
        on = self.resource
        name = f" {on.only}" if on.only else ""
        return (
            f"{', '.join(verbs)} {on.plural}{name}{f' in {on.namespace}' if on.namespace else ''}"
        )


async def check_permissions(context: CommandContext) -> AsyncIterator[Finding]:
    """Checks the Deployment's ServiceAccount or, if none was found, the current kubeconfig."""
    setup, deployed = context.setup, context.setup.deployed
    account = (deployed.namespace, deployed.account) if deployed else None
    who = f"ServiceAccount {'/'.join(account)}" if account else "This kubeconfig"
    who = "This pod" if setup.is_in_pod else who
    # An approver in a management cluster uses its own kubeconfig for the workload cluster.
    workload_account = None if setup.runs_in_management_cluster else account

    async def denied_verbs(permission: Permission) -> list[str]:
        is_of_machines = permission.resource.group in dict(setup.scope.apis)
        client = context.clients.management if is_of_machines else context.clients.workload
        if await permission.resource.locate(client) is None:
            return []
        user = account if is_of_machines else workload_account
        return [
            verb
            for verb in permission.verbs
            if not await _may(client, user, verb, permission.resource)
        ]

    needed = list(_needed(setup))
    try:
        found = await asyncio.gather(*map(denied_verbs, needed))
    except StatusError as error:
        if not has_code(error, 403):
            raise
        yield unknown(
            "The approver's RBAC was not checked. Run doctor as a user who may create "
            "subjectaccessreviews."
        )
        return
    if setup.runs_in_management_cluster and account:
        who += " (in the workload cluster: this kubeconfig)"
    for permission, verbs in zip(needed, found, strict=True):
        if verbs:
            summary = f"{who} may not {permission.describe(verbs)}, so {permission.consequence}."
            yield Finding(permission.severity, summary, _grant(permission))
    if not any(found):
        yield ok(f"{who} has every permission that the approver needs.")


def _grant(permission: Permission) -> str:
    resource = permission.resource
    role = f"a Role in {resource.namespace}" if resource.namespace else "a ClusterRole"
    return f'Grant that permission with {role}, for the API group "{resource.group}".'


def _needed(setup: Setup) -> Iterator[Permission]:
    yield Permission(_WATCH, CSRS, _NOTHING, Result.FAIL)
    yield Permission(("get", *_WATCH), NODES, "no node can join", Result.FAIL)
    if setup.namespace:
        pause = pause_in(setup.namespace)
        yield Permission(_WATCH, pause, f"a pause cannot be ruled out and {_NOTHING}", Result.FAIL)
    for machines in setup.scope.resources():
        yield Permission(_WATCH, machines, "no node can join", Result.FAIL)
        yield Permission(
            _WATCH, replace(machines, plural="machinesets"), "stray Machines are not counted"
        )
    if not setup.dry_run:
        approval = replace(CSRS, plural=f"{CSRS.plural}/approval")
        yield Permission(("update",), approval, _NOTHING, Result.FAIL)
        for signer, kind in SIGNERS.items():
            signers = replace(CSRS, plural="signers", only=signer)
            yield Permission(("approve",), signers, f"no {kind} request is approved", Result.FAIL)
        yield Permission(
            ("create",), Resource("events", "", "v1", "default"), "requests get no Events"
        )
    if setup.namespace and setup.lease:
        lease, consequence = leases(setup.namespace), f"there is no leader and {_NOTHING}"
        yield Permission(
            ("get", "update"), replace(lease, only=setup.lease), consequence, Result.FAIL
        )
        yield Permission(("create",), lease, "there is no leader once the Lease is deleted")

    yield Permission(_WATCH, KUBELET_CA, "a renewal needs a matching Machine")
    no_egress = "a renewal that names an egress IP is not approved"
    yield Permission(("get",), replace(NETWORKS, only="cluster"), no_egress)
    yield Permission(("get",), HOST_SUBNETS, no_egress)
    yield Permission(_WATCH, EGRESS_IPS, no_egress)
    if setup.policy.node_recovery.mode is RecoveryMode.GUARDED:
        yield Permission(("get",), NODE_LEASES, "recovery uses only the Node's heartbeat")
        for machines in setup.scope.resources():
            yield Permission(("get",), machines, "no node can recover", Result.FAIL)
    if setup.policy.serving_policy:
        consequence = "servingPolicy cannot stop a node from claiming that Service's address"
        yield Permission(("get",), replace(SERVICES, only=API_SERVICE), consequence)


async def _may(client: Client, account: tuple[str, str] | None, verb: str, on: Resource) -> bool:
    """Creates an access review, which is a POST but stores nothing."""
    plural, _, subresource = on.plural.partition("/")
    spec: dict[str, object] = {
        "resourceAttributes": {
            "verb": verb,
            "group": on.group,
            "resource": plural,
            "subresource": subresource,
            "namespace": on.namespace,
            "name": on.only,
        }
    }
    if account:
        accounts = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{':'.join(account)}"
        spec["groups"] = [accounts, f"{accounts}:{account[0]}", "system:authenticated"]
    path = f"{_REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
    return dig(await client.write("POST", path, {"spec": spec}), "status", "allowed") is True
