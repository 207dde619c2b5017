"""Finds the approvers to pause, and the namespaces in which they read their pause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from approver.deployment.approvers import Approver, Approvers
from approver.deployment.connection import Connection
from approver.deployment.objects import LiveObjects
from approver.deployment.pause_warnings import find_pauses
from approver.deployment.pauses import FLEET_PAUSE, ActivePause, is_paused, paused_cluster
from approver.deployment.search import HOW_TO_FIND_RELEASE, find_approvers, how_to_find
from approver.deployment.target import Target
from approver.engine.pause import NAME
from approver.errors import UserError
from approver.fleet.states import WORKLOAD_PAUSE_NAMESPACE
from approver.model.cluster import FleetCluster


@dataclass(frozen=True, slots=True)
class PauseTargets:
    approvers: list[Approver]
    notes: list[str]
    is_one_cluster: bool = False  # With --cluster, a fleet's own pause is left alone.
    other_pauses: Sequence[ActivePause] = ()  # Those of that Cluster which are not changed.

    def pause_namespace(self, approver: Approver) -> str:
        return WORKLOAD_PAUSE_NAMESPACE if self.is_in_a_fleet(approver) else approver.namespace

    def is_in_a_fleet(self, approver: Approver) -> bool:
        return self.is_one_cluster and approver.is_fleet

    @property
    def namespaces(self) -> list[str]:
        """Every fleet reads a cluster's pause in the same place, even one that was not found."""
        known = [WORKLOAD_PAUSE_NAMESPACE] if self.is_one_cluster else []
        return list(dict.fromkeys([*map(self.pause_namespace, self.approvers), *known]))


async def find_targets(connection: Connection, target: Target) -> PauseTargets:
    """Raises UserError rather than guess, since a pause in the wrong place does nothing."""
    found = await find_approvers(connection, target)
    approvers, notes = list(found.all), [*found.problems, *found.notes]
    if cluster := connection.cluster:
        if not approvers:
            notes.append(
                f"No release was found that serves Cluster {cluster}. {HOW_TO_FIND_RELEASE}"
            )
        others = await _other_pauses(connection, cluster, approvers)
        return PauseTargets(approvers, notes, is_one_cluster=True, other_pauses=others)
    if not approvers:
        raise UserError(" ".join([*_why_none_was_found(found, target), *notes]))
    if not target.fleet:
        namespace = approvers[0].namespace
        pauses = await find_pauses(connection.readers, target, found, namespace)
        notes += pauses.misplaced(approvers, namespace)
    return PauseTargets(approvers, notes)


def _why_none_was_found(found: Approvers, target: Target) -> Iterator[str]:
    if target.fleet:
        yield "Nothing was changed, because no approver of a fleet was found."
        yield HOW_TO_FIND_RELEASE
        return
    yield "Nothing was changed, because no approver was found for this cluster."
    yield how_to_find(found, target.namespace)
    if not (found.remote or found.fleets):
        yield (
            "For an approver with neither a Deployment nor a Lease, use kubectl on ConfigMap "
            f"{NAME} in its --leader-elect-resource-namespace."
        )


async def _other_pauses(
    connection: Connection, cluster: FleetCluster, approvers: Sequence[Approver]
) -> list[ActivePause]:
    fleets = {each.namespace for each in approvers if each.is_fleet}
    pauses = [paused_cluster(str(cluster))] if fleets and cluster.paused else []
    if any([await is_paused(LiveObjects(connection.management), each) for each in fleets]):
        pauses.append(FLEET_PAUSE)
    return pauses
