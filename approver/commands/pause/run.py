"""Runs `pause` and `resume`: creates or deletes the pause of every approver of a cluster."""

import asyncio

from approver.commands.pause import view
from approver.commands.pause.flags import Options
from approver.commands.pause.leaders import wait_for_leaders
from approver.commands.pause.report import LeaderResponse, PauseChange
from approver.commands.pause.targets import find_targets
from approver.commands.shared.approving.administrator import who_am_i
from approver.commands.shared.target import connect_to_target, run_command
from approver.deployment.objects import LiveObjects
from approver.engine.pause import NAME, pause_in
from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError, has_code
from approver.model.facts import Known
from approver.model.fields import Json, items, text
from approver.terminal.output import print_data

EXIT_UNCONFIRMED = 3


def run(options: Options) -> int:
    return 0 if run_command(lambda _: _change_and_wait(options)) else EXIT_UNCONFIRMED


async def _change_and_wait(options: Options) -> bool:
    """Returns whether the approvers did as they were told, as far as the exit code goes."""
    paused = options.paused
    async with connect_to_target(options.target) as connection:
        client = connection.workload
        targets = await find_targets(connection, options.target)
        notes = [*targets.notes, *(str(each.next_step) for each in targets.other_pauses)]
        record = {"paused-by": await who_am_i(connection), "note": options.note} if paused else None
        changes = await asyncio.gather(
            *(_set_pause(client, each, record) for each in targets.namespaces)
        )
        if options.note and any(each.uid and not each.changed for each in changes):
            notes.append("A pause that already exists keeps its own user and note.")
        if not options.data_format:
            view.show_changes(changes, notes, paused)
        responses = await wait_for_leaders(connection, targets, changes, options.timeout)

    states = {each.state for each in responses}
    errors = [f"In namespace {each.namespace}: {each.error}" for each in changes if each.error]
    # What was found may be left over, while the approver that runs is in another namespace.
    found_none_running = paused and states <= {LeaderResponse.IDLE}
    all_obeyed = states <= {LeaderResponse.CONFIRMED, LeaderResponse.IDLE}
    confirmed = all_obeyed and not (errors or found_none_running)
    if options.data_format:
        report = {"confirmed": confirmed, "configMaps": changes, "approvers": responses}
        print_data(report | {"notes": notes}, options.data_format)
    else:
        view.show_responses(responses)
        where = f"the fleet of {client.target}" if options.target.fleet else client.target
        if found_none_running and not errors:
            view.show_none_running(client.target)
        elif not errors:
            view.show_summary(where, paused, confirmed, bool(targets.other_pauses))
    if errors:
        raise UserError(f"The pause was not {'created' if paused else 'deleted'}. {errors[0]}")
    # After a resume, an approver that cannot confirm is no cause for alarm.
    return confirmed if paused else LeaderResponse.TIMED_OUT not in states


async def _set_pause(client: Client, namespace: str, record: Json | None) -> PauseChange:
    """Without a `record`, it deletes it. A failure in one namespace does not stop the others."""
    try:
        return await (_create(client, namespace, record) if record else _delete(client, namespace))
    except KubeError as error:
        return PauseChange(namespace=namespace, error=str(error))


async def _create(client: Client, namespace: str, record: Json) -> PauseChange:
    pause, data = pause_in(namespace), {key: value for key, value in record.items() if value}
    try:
        created = await client.write(
            "POST", pause.path(), {"metadata": {"name": NAME}, "data": data}
        )
    except StatusError as error:
        # A user who may not create it gets a 403 even if it exists.
        if has_code(error, 403, 409):
            found = await LiveObjects(client).every(pause)
            if isinstance(found, Known) and found.value:
                return PauseChange(namespace=namespace, uid=text(found.value[0], "metadata", "uid"))
        raise
    return PauseChange(namespace=namespace, changed=True, uid=text(created, "metadata", "uid"))


async def _delete(client: Client, namespace: str) -> PauseChange:
    try:
        reply = await client.write("DELETE", pause_in(namespace).path_of(NAME), {})
    except StatusError as error:
        if error.reason != "NotFound":
            raise
        return PauseChange(namespace=namespace)
    if finalizers := items(reply, "metadata", "finalizers"):
        raise KubeError(f"it stays until these finalizers are removed: {', '.join(finalizers)}")
    return PauseChange(namespace=namespace, changed=True, deleted_uid=text(reply, "details", "uid"))
