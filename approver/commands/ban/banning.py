"""Runs `ban`. Only a failure to write the ban stops it: any other becomes a warning."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from approver.commands.ban import view
from approver.commands.ban.flags import Options
from approver.commands.ban.pods import full_name, is_the_approver, list_pods, secrets_of
from approver.commands.ban.policy import are_bans_served, why_not_enforced, write_ban
from approver.commands.shared.approving.administrator import who_am_i
from approver.commands.shared.checks.permissions import how_to_grant, identity_of
from approver.commands.shared.node_requests import delete_requests
from approver.commands.shared.own_permissions import require_permissions
from approver.deployment.access_review import may
from approver.deployment.config_search import find_config
from approver.deployment.connection import Connection
from approver.engine.admission import POLICIES, POLICY_BINDINGS
from approver.engine.state import NODES
from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.errors import KubeError, has_code
from approver.model.ban import Ban
from approver.model.fields import Json, dig
from approver.model.node import read_node
from approver.model.request import Request, State
from approver.rules.questions import BAN_OBEYED_WITHIN
from approver.terminal.output import confirm, print_data, print_notes

EXIT_INCOMPLETE = 3
_CORDON_TRIES = 5


async def ban(connection: Connection, options: Options) -> int:
    client, node = connection.workload, options.node
    if not await are_bans_served(client):
        raise UserError(
            f"{node} was not banned, because this cluster does not serve {POLICIES.plural} as v1, "
            "which needs Kubernetes 1.30. Cut the host off from the API server instead."
        )
    kinds, verbs = (POLICIES, POLICY_BINDINGS), ("get", "create", "update")
    await require_permissions(client, ((verb, kind) for kind in kinds for verb in verbs))

    report, pods = view.BanReport(node=node), list[Json]()
    with _or_warn(report, "Its pods could not be listed"):
        pods = await list_pods(client, node)
        report.pods, report.secrets = list(map(full_name, pods)), secrets_of(pods)
    with _or_warn(report, "Not everything could be checked"):
        async for warning in _warnings(connection, options, pods):
            _warn(report, warning)
    await confirm(f"Ban {node} in {client.target}?", options.yes)

    administrator, now = await who_am_i(connection), client.clock.now()
    wanted = Ban(
        node=node,
        banned_by=administrator,
        note=options.note,
        banned_at=now,
        keep_until=now + options.signing_duration,
    )
    recorded, was_repaired = await write_ban(client, wanted)
    report.record(recorded)
    obeyed_at = time.monotonic() + BAN_OBEYED_WITHIN
    if was_repaired:
        _warn(report, "An earlier ban was changed or had no binding. It is repaired.")
    # Until it is enforced, the node could undo the next two steps.
    if why := await why_not_enforced(client, node, options.timeout):
        _warn(report, f"The ban exists, but was not seen to be enforced: {why}.")
    report.enforced = not why
    with _or_warn(report, "The Node was not cordoned"):
        report.cordoned = await _cordon(client, node)
    with _or_warn(report, "Its unsigned requests were not deleted"):
        at_once, _ = await delete_requests(client, node, _may_be_signed)
        # Until then, one may be approved.
        await asyncio.sleep(max(0, obeyed_at - time.monotonic()))
        later, _ = await delete_requests(client, node, _may_be_signed)
        report.deleted_requests = at_once + later

    if options.data_format:
        print_data(report, options.data_format)
    else:
        view.show_ban(report, options.target.cluster)
    is_complete = report.enforced and None not in (report.cordoned, report.deleted_requests)
    return 0 if is_complete else EXIT_INCOMPLETE


async def _warnings(
    connection: Connection, options: Options, pods: list[Json]
) -> AsyncIterator[str]:
    client, name = connection.workload, options.node
    for pod in filter(is_the_approver, pods):
        yield (
            f"{name} runs the approver, as pod {full_name(pod)}. The ban refuses its writes too, "
            "so nothing is approved until a replica on another node leads."
        )
    node = await client.find(NODES.path_of(name))
    if node is None:
        yield f"There is no Node {name}. Unless it was deleted, check the name and the cluster."
    elif read_node(node).control_plane:
        yield (
            f"{name} is a control-plane host, and a ban cannot contain one. It has etcd's data and "
            "usually the CA's key, so every credential of the cluster must be replaced."
        )
    config = await find_config(connection, options.target, approves=False)
    account, who = identity_of(config)
    can_be_checked = account and not config.runs_in_management_cluster
    if can_be_checked and not await may(client, account, "list", POLICIES):
        yield (
            f"{who} may not list {POLICIES.plural}, so the approver sees no ban, and may approve "
            f"another credential's request for {name}. {how_to_grant(POLICIES)}"
        )


async def _cordon(client: Client, name: str) -> bool:
    """False if there is no such Node."""
    path = NODES.path_of(name)
    for tries_left in reversed(range(_CORDON_TRIES)):
        node = await client.find(path)
        if node is None or dig(node, "spec", "unschedulable"):
            return node is not None
        try:
            await client.write("PUT", path, node | {"spec": node["spec"] | {"unschedulable": True}})
            break
        except KubeError as error:
            if not (tries_left and has_code(error, 404, 409)):
                raise
    return True


def _may_be_signed(request: Request) -> bool:
    return request.state in (State.PENDING, State.APPROVED)


def _warn(report: view.BanReport, warning: str) -> None:
    report.warnings.append(warning)
    print_notes("Warning", warning)


@contextmanager
def _or_warn(report: view.BanReport, consequence: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _warn(report, f"{consequence}: {error}")
