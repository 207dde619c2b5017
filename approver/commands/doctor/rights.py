"""Which rights the approver lacks, and what each costs. The API server is asked, not RBAC read."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, Result, ok, unknown
from approver.commands.setup import Setup
from approver.engine.live_facts import API_SERVICE, HOST_SUBNETS, NETWORKS, NODE_LEASES, SERVICES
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
class Right:
    verbs: tuple[str, ...]
    resource: Resource
    loss: str
    gravity: Result = Result.WARN

    def describe(self, verbs: list[str]) -> str:
        on = self.resource
        name = f" {on.only}" if on.only else ""
        return (
            f"{', '.join(verbs)} {on.plural}{name}{f' in {on.namespace}' if on.namespace else ''}"
        )


async def check_rights(context: CommandContext) -> AsyncIterator[Finding]:
    """Those of the Deployment's ServiceAccount or, where it has none that we know, our own."""
    setup, deployed = context.setup, context.setup.deployed
    account = (deployed.namespace, deployed.account) if deployed else None
    who = f"ServiceAccount {'/'.join(account)}" if account else "this kubeconfig"
    # From a management cluster, it reaches the nodes' cluster with a kubeconfig of its own.
    at_home = None if setup.runs_in_management_cluster else account

    async def lacking(right: Right) -> list[str]:
        is_of_machines = right.resource.group in dict(setup.scope.apis)
        client = context.clients.management if is_of_machines else context.clients.workload
        if await right.resource.locate(client) is None:
            return []
        user = account if is_of_machines else at_home
        return [verb for verb in right.verbs if not await _may(client, user, verb, right.resource)]

    needed = list(_needed(setup))
    try:
        found = await asyncio.gather(*map(lacking, needed))
    except StatusError as error:
        if not has_code(error, 403):
            raise
        yield unknown(f"asking what {who} may do takes the right to create subjectaccessreviews")
        return
    if setup.runs_in_management_cluster:
        who += " (in the nodes' cluster: this kubeconfig)"
    for right, verbs in zip(needed, found, strict=True):
        if verbs:
            yield Finding(right.gravity, f"{who} may not {right.describe(verbs)}: {right.loss}")
    if not any(found):
        yield ok(f"{who} has all that it needs")


def _needed(setup: Setup) -> Iterator[Right]:
    yield Right(_WATCH, CSRS, _NOTHING, Result.FAIL)
    yield Right(("get", *_WATCH), NODES, "no node can join", Result.FAIL)
    stop = pause_in(setup.namespace)
    yield Right(_WATCH, stop, f"it cannot see a pause, so {_NOTHING}", Result.FAIL)
    for machines in setup.scope.resources():
        yield Right(_WATCH, machines, "no node can join", Result.FAIL)
        yield Right(_WATCH, replace(machines, plural="machinesets"), "no count of stray Machines")
    if not setup.dry_run:
        approval = replace(CSRS, plural=f"{CSRS.plural}/approval")
        yield Right(("update",), approval, _NOTHING, Result.FAIL)
        for signer, kind in SIGNERS.items():
            signers = replace(CSRS, plural="signers", only=signer)
            yield Right(("approve",), signers, f"no {kind} request is approved", Result.FAIL)
        yield Right(("create",), Resource("events", "", "v1", "default"), "no Events on requests")
    if setup.lease:
        lease, loss = leases(setup.namespace), f"nobody leads, so {_NOTHING}"
        yield Right(("get", "update"), replace(lease, only=setup.lease), loss, Result.FAIL)
        yield Right(("create",), lease, "nobody leads once the Lease is deleted")

    yield Right(_WATCH, KUBELET_CA, "no renewal without a Machine's word")
    no_egress = "no renewal that names an egress IP"
    yield Right(("get",), replace(NETWORKS, only="cluster"), no_egress)
    yield Right(("get",), HOST_SUBNETS, no_egress)
    yield Right(_WATCH, EGRESS_IPS, no_egress)
    if setup.policy.node_recovery.mode is RecoveryMode.GUARDED:
        yield Right(("get",), NODE_LEASES, "recovery goes by a Node's heartbeat alone")
        for machines in setup.scope.resources():
            yield Right(("get",), machines, "no lost node recovers", Result.FAIL)
    if setup.policy.serving_policy:
        loss = "the policy cannot keep that Service's address from nodes"
        yield Right(("get",), replace(SERVICES, only=API_SERVICE), loss)


async def _may(client: Client, account: tuple[str, str] | None, verb: str, on: Resource) -> bool:
    """A review is a POST, but stores nothing."""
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
