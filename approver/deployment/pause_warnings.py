"""Finds the pauses that do not have the effect that a user expects."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from approver.deployment.approvers import Approver, Approvers
from approver.deployment.deployments import namespaces_to_search
from approver.deployment.objects import ObjectReader, Readers, all_listed
from approver.deployment.target import Target
from approver.engine.pause import NAME, pause_in
from approver.model.facts import Known
from approver.model.fields import Json, text
from approver.rules.checks import a_few

NONE_RUNNING = (
    "No running approver was found. If one runs in another namespace, it is not paused: "
    "run machine-approver pause -n with that namespace."
)


@dataclass(frozen=True, slots=True)
class SeenPauses:
    """The namespaces in which a pause was seen."""

    workload: frozenset[str]
    management: frozenset[str]

    def misplaced(self, approvers: Sequence[Approver], namespace: str | None) -> Iterator[str]:
        """`namespace` is where the command's approver reads its pause, if that is known."""
        obeyed = {namespace, *(each.namespace for each in approvers)}
        effect = "may do nothing, because no approver was found that reads it"
        if approvers:
            effect = f"does not pause this approver, which reads it only in namespace {namespace}"
        if others := self.workload - obeyed:
            yield f"ConfigMap {NAME} in namespace {a_few(others)} {effect}."
        for each in approvers:
            if namespace and each.is_active and each.namespace in self.workload - {namespace}:
                yield f"ConfigMap {NAME} in namespace {each.namespace} pauses {each.name}."
        if self.management:
            where = f"namespace {a_few(self.management)} of the management cluster"
            effect += " of the workload cluster" if approvers else ""
            yield f"ConfigMap {NAME} in {where} {effect}."

    def exceptions(self, approvers: Sequence[Approver], namespace: str | None) -> Iterator[str]:
        """The approvers that may go on approving although the one in `namespace` is paused."""
        if namespace not in self.workload:
            return
        if approvers and not any(each.is_active for each in approvers):
            yield NONE_RUNNING
        for each in approvers:
            if each.is_active and not each.is_ours:
                yield f"If {each.name} is cluster-machine-approver, it ignores every pause."
            elif each.is_active and each.namespace not in self.workload:
                yield f"No pause was seen in namespace {each.namespace}, for {each.name}."


async def find_pauses(
    readers: Readers, target: Target, found: Approvers, own_namespace: str | None
) -> SeenPauses:
    """Looks in all of the workload cluster, and in the management cluster's usual namespaces.

    A fleet's pause is left out, unless it is in the namespace of the command's own approver.
    """
    (workload, management), usual = readers, namespaces_to_search(target)
    everywhere = await workload.every(pause_in(""))
    here = everywhere.value if isinstance(everywhere, Known) else await _in(workload, usual)
    there = await _in(management, usual) if management else []
    uids = {text(each, "metadata", "uid") for each in here}  # A cluster may manage itself.
    there = [each for each in there if text(each, "metadata", "uid") not in uids]
    of_fleets = {each.namespace for each in found.fleets} - {own_namespace}
    return SeenPauses(_namespaces_of(here) - of_fleets, _namespaces_of(there) - of_fleets)


async def _in(objects: ObjectReader, namespaces: Sequence[str]) -> list[Json]:
    return all_listed(await asyncio.gather(*(objects.every(pause_in(each)) for each in namespaces)))


def _namespaces_of(pauses: list[Json]) -> frozenset[str]:
    return frozenset(text(each, "metadata", "namespace") for each in pauses)
