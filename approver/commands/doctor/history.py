"""Checks that the approver can keep the nodes' certificate histories. No approval needs them."""

import asyncio
from collections.abc import AsyncIterator

from approver.commands.access_review import may
from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, ok, unknown, warn
from approver.commands.history_source import CRD, INSTALL_THE_CRD
from approver.kube.errors import StatusError, has_code
from approver.model.history import GROUP, PLURAL
from approver.reporting.history.resource import histories_in

_VERBS = ("get", "list", "watch", "create", "update", "delete")


async def check_history(context: CommandContext) -> AsyncIterator[Finding]:
    """It is quiet unless an approver was found whose flags say that it keeps the history."""
    setup, deployed = context.setup, context.setup.deployed
    if not (setup.keeps_history and (deployed or setup.is_in_pod)):
        return
    account = (deployed.namespace, deployed.account) if deployed else None
    if setup.fleet:
        client = context.clients.management
        namespace = setup.cluster.partition("/")[0] or setup.fleet.scope.namespace
    else:
        client, namespace = context.clients.workload, setup.history_namespace
        if setup.runs_in_management_cluster:  # It has a kubeconfig for the workload cluster.
            account = None
    histories = histories_in(namespace)
    if await histories.locate(client) is None:
        summary = f"The CRD {CRD} is not installed, so no certificate history is kept."
        yield warn(summary, INSTALL_THE_CRD)
        return
    try:
        allowed = await asyncio.gather(*(may(client, account, verb, histories) for verb in _VERBS))
    except StatusError as error:
        if not has_code(error, 403):
            raise
        yield unknown(
            "The approver's right to keep the certificate history was not checked. Run doctor as "
            "a user who may create subjectaccessreviews."
        )
        return
    who = f"ServiceAccount {'/'.join(account)}" if account else "This kubeconfig"
    who = "This pod" if setup.is_in_pod else who
    where = f"namespace {namespace}" if namespace else "every namespace"
    if denied := [verb for verb, is_allowed in zip(_VERBS, allowed, strict=True) if not is_allowed]:
        role = f"a Role in {namespace}" if namespace else "a ClusterRole"
        yield warn(
            f"{who} may not {', '.join(denied)} {PLURAL} in {where}, so the certificate history "
            "is not kept up to date.",
            f'Grant that permission with {role}, for the API group "{GROUP}".',
        )
    else:
        yield ok(f"The approver can keep the certificate history in {where}.")
