"""Checks that the approver can keep the nodes' certificate histories."""

import asyncio
from collections.abc import AsyncIterator

from approver.commands.shared.checks.finding import Finding, ok, unknown, warn
from approver.commands.shared.checks.permissions import how_to_grant, identity_of
from approver.deployment.access_review import may
from approver.deployment.effective_config import EffectiveConfig
from approver.deployment.objects import LiveObjects
from approver.history.format import GROUP, KIND, PLURAL, VERSION
from approver.history.reader import CRD, INSTALL_THE_CRD
from approver.history.resource import histories_in
from approver.kube.client import Client
from approver.kube.errors import StatusError, has_code
from approver.kube.resource import Resource
from approver.model.facts import Known
from approver.model.fields import dig, items
from approver.model.policy import RecoveryMode
from approver.snapshot.snapshot import Snapshot

_VERBS = ("get", "list", "watch", "create", "update", "delete")
_CRDS = Resource("customresourcedefinitions", "apiextensions.k8s.io", "v1")
_IN_OPENAPI = ("components", "schemas", ".".join([*reversed(GROUP.split(".")), VERSION, KIND]))
_NEW_FIELDS = {
    "uses": ("properties",),
    "clones": ("properties",),
    "proof": ("properties", "certificates", "items", "properties"),
}


async def check_history(snapshot: Snapshot) -> AsyncIterator[Finding]:
    """It is quiet unless an approver was found, or tokens depend on the history."""
    config = snapshot.config
    if config.dry_run:
        return
    if not config.approver.are_flags_known:
        if _uses_tokens(config):
            yield unknown("The approver was not found, so it may keep no history.")
        return
    cost = _cost_of_no_history(config)
    if not config.keeps_history:
        if cost:
            # Otherwise it costs no safety.
            finding = warn if config.inventory or _uses_tokens(config) else ok
            yield finding(
                f"The history is off.{cost}", "To keep one, set the chart's history.enabled."
            )
        return
    account, who = identity_of(config)
    if config.fleet:
        client = snapshot.clients.management
        namespace = config.cluster.partition("/")[0] or config.fleet.scope.namespace
    else:
        client, namespace = snapshot.clients.workload, config.history_namespace or ""
        if config.runs_in_management_cluster:  # It has a kubeconfig for the workload cluster.
            account, who = None, who if config.is_in_pod else "This kubeconfig"
    histories = histories_in(namespace)
    if await histories.locate(client) is None:
        summary = f"The CRD {CRD} is not installed, so no certificate history is kept.{cost}"
        yield warn(summary, INSTALL_THE_CRD)
        return
    if of_crd := await _check_fields(client):
        yield of_crd
    try:
        allowed = await asyncio.gather(*(may(client, account, verb, histories) for verb in _VERBS))
    except StatusError as error:
        if not has_code(error, 403):
            raise
        yield unknown(
            "The approver's permission to keep the certificate history was not checked. Run "
            "doctor as a user who may create subjectaccessreviews."
        )
        return
    where = f"namespace {namespace}" if namespace else "every namespace"
    if denied := [verb for verb, is_allowed in zip(_VERBS, allowed, strict=True) if not is_allowed]:
        yield warn(
            f"{who} may not {', '.join(denied)} {PLURAL} in {where}, so the certificate history "
            f"is not kept up to date.{cost}",
            how_to_grant(histories),
        )
    else:
        yield ok(f"The approver can keep the certificate history in {where}.")


async def _check_fields(client: Client) -> Finding | None:
    """The API server drops a field that the CRD lacks, and returns no error."""
    crd = await LiveObjects(client).find(_CRDS, CRD)
    if isinstance(crd, Known):
        versions = (
            each for each in items(crd.value, "spec", "versions") if each["name"] == VERSION
        )
        schema = dig(next(versions, None), "schema", "openAPIV3Schema")
    else:  # The approver's own pod may read only this, which lags behind a change.
        schema = dig(await client.get(f"/openapi/v3/apis/{GROUP}/{VERSION}"), *_IN_OPENAPI)
    if not schema:
        return unknown(f"The schema of the CRD {CRD} could not be read.")
    missing = [name for name, path in _NEW_FIELDS.items() if not dig(schema, *path, name)]
    if not missing or dig(schema, "x-kubernetes-preserve-unknown-fields"):
        return None
    return warn(
        f"The CRD {CRD} is out of date, and lacks the fields {', '.join(missing)}. "
        "The history records no proof, and forgets the uses that would show a clone.",
        INSTALL_THE_CRD,
    )


def _uses_tokens(config: EffectiveConfig) -> bool:
    policy = config.policy
    return policy.node_client_cert.host_tokens or bool(policy.node_recovery.service_account)


def _cost_of_no_history(config: EffectiveConfig) -> str:
    cost = ""
    if config.policy.node_client_cert.host_tokens:
        cost += " The use of a host token is forgotten after an hour."
    if config.policy.node_recovery.service_account:
        cost += " A copy of a silent node's disk can recover it while its certificate is valid."
    if config.inventory:
        cost += (
            " Without the history, another key can join as a listed host whose Node was deleted "
            "under a running kubelet that has no serving certificate."
        )
    if config.policy.node_recovery.mode is RecoveryMode.GUARDED:
        cost += (
            " A node whose host still shows its serving certificate is always held as NodeAlive, "
            "and recovers only with a waiver."
        )
    return cost
