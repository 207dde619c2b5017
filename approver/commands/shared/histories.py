"""Finds the certificate histories of the cluster that a command works on."""

from approver.deployment.objects import all_listed
from approver.errors import UserError
from approver.history.format import PLURAL
from approver.history.reader import AnyHistories, DumpedHistories, HistoryReader
from approver.history.resource import histories_in
from approver.model.facts import Unknown
from approver.snapshot.snapshot import Snapshot


async def open_histories(snapshot: Snapshot) -> AnyHistories:
    """Raises UserError if the namespace is unknown, or the cluster or the dump has none."""
    config, objects = snapshot.config, snapshot.objects
    location = config.history_location
    if objects.is_dump and isinstance(await objects.every(histories_in("")), Unknown):
        where = f"-n {location.namespace}" if location else "-A"
        raise UserError(
            "The dump has no certificate histories. If the cluster keeps them, also pass --from "
            f"histories.yaml after you run: kubectl get {PLURAL} {where} -o yaml > histories.yaml"
        )
    if location is None:
        raise UserError(
            "The certificate histories are in the namespace of the approver's Lease, and no "
            "approver was found for this cluster. Pass that namespace with -n. For a Cluster of "
            "a fleet, pass --cluster NAMESPACE/NAME."
        )
    if objects.is_dump:
        return DumpedHistories(all_listed([await objects.every(location.resource)]), location)
    clients = snapshot.clients
    reader = HistoryReader(clients.management if config.fleet else clients.workload, location)
    await reader.require_crd()
    return reader


def notes_on_recording(snapshot: Snapshot) -> list[str]:
    """Why the histories may lack the latest certificates."""
    if snapshot.config.keeps_history:
        return []
    cause = "is a dry run" if snapshot.config.dry_run else "has --history=false"
    return [f"The approver {cause}, so it does not record new certificates."]
