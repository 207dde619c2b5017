"""Finds the approvers that a command is about: it lists the Deployments, keeps those that serve
the target and can be trusted, ranks them, and adds the approvers that only a Lease shows.

This is security logic, because `recover` approves according to what is found here.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from approver.config.controller_flags import parse_controller_flags
from approver.config.flags import DEFAULT_LEASE
from approver.deployment.approvers import CHART_LEASE, Approver, Approvers
from approver.deployment.connection import Connection, list_clusters
from approver.deployment.deployments import (
    CHART_NAMESPACE,
    Deployment,
    deployed_in,
    namespaces_to_search,
)
from approver.deployment.in_pod import pod_flags
from approver.deployment.objects import LiveObjects, ObjectReader, Readers, all_listed
from approver.deployment.target import Target
from approver.deployment.trust import trusts_approver, trusts_release
from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError, has_code
from approver.kube.lease import leases
from approver.model.cluster import FleetCluster
from approver.model.facts import Known, Unknown
from approver.reporting.pause_report import is_a_fleets

HOW_TO_FIND_RELEASE = "Pass -n with the namespace of its Deployment."
HOW_TO_FIND = (
    "Pass -n with the namespace of the approver's Deployment. If that is in a management "
    "cluster, also pass --management-cluster-kubeconfig."
)
FOR_A_FLEET = (
    "With the management cluster's kubeconfig, pass --cluster NAMESPACE/NAME for one of its "
    "Clusters. The commands that read, pause and resume also take --fleet."
)
_WORKLOAD_NAMESPACE = "kube-system"  # The chart's choice for an approver in a management cluster.


async def find_approvers(
    connection: Connection, target: Target, approves: bool = False
) -> Approvers:
    if target.fleet or connection.cluster:
        return await _find_releases(connection, target)
    return await find_for_cluster(connection.readers, target, approves)


def how_to_find(found: Approvers, given_namespace: str | None) -> str:
    """What a user can do if no approver was found."""
    if found.fleets:
        name = found.fleets[0].name
        return f"{name[0].upper()}{name[1:]} serves a fleet. {FOR_A_FLEET}"
    if found.remote:
        return (
            f"Deployment {found.remote[0]} approves for another cluster, which has its Lease "
            "and its pause. Pass that cluster's kubeconfig as --kubeconfig, and this cluster's as "
            "--management-cluster-kubeconfig."
        )
    if given_namespace:
        return f"The search covered only namespace {given_namespace}. {HOW_TO_FIND}"
    return HOW_TO_FIND


async def find_for_cluster(readers: Readers, target: Target, approves: bool) -> Approvers:
    """For the nodes of the cluster or the dump itself."""
    if flags := pod_flags(target):
        if flags.fleet:
            raise UserError(f"The approver in this pod serves a fleet. {FOR_A_FLEET}")
        return Approvers([Approver(flags, is_in_pod=True)])

    found = Approvers()
    for deployment in await _list_for_cluster(found, readers, target):
        try:
            approver = Approver(parse_controller_flags(deployment.arguments), deployment)
        except UserError as error:
            _note_invalid(found, deployment, error)
            continue
        if _serves_cluster(found, approver, target):
            _admit(found, approver, await trusts_approver(deployment, target, approves))
    _rank(found, lambda each: (each.is_scaled_to_zero, each.flags.dry_run))
    _require_one_cluster(found.trusted)
    if target.lease:
        found.trusted = [each.with_lease(target.lease) for each in found.trusted]

    if found.trusted or not found.remote:
        await _add_leases(found, readers.workload, namespaces_to_search(target), target.lease)
        if not (target.namespace and (found.trusted or found.leases)):
            await _add_leases(found, readers.workload, [_WORKLOAD_NAMESPACE], target.lease)
    return _with_lease_objects(found)


async def _list_for_cluster(found: Approvers, readers: Readers, target: Target) -> list[Deployment]:
    (workload, management), namespaces = readers, namespaces_to_search(target)
    here = await _list_in(found, workload, namespaces)
    there = await _list_in(found, management, namespaces) if management else []
    if not workload.is_dump:  # A dump may hold only some of a namespace's Deployments.
        in_chart_namespace = dict(zip(namespaces, here, strict=True)).get(CHART_NAMESPACE)
        found.has_listed_chart_namespace = isinstance(in_chart_namespace, Known)
    managing = [replace(each, is_in_management_cluster=True) for each in all_listed(there)]
    return all_listed(here) + managing


def _serves_cluster(found: Approvers, approver: Approver, target: Target) -> bool:
    flags, deployment = approver.flags, approver.deployment
    assert deployment
    if flags.fleet:
        found.fleets.append(approver)
        return False
    if target.cluster_name and flags.scope.cluster_name not in ("", target.cluster_name):
        return False
    if flags.workload_kubeconfig and not deployment.is_in_management_cluster:
        found.remote.append(deployment)
    return bool(flags.workload_kubeconfig) == deployment.is_in_management_cluster


def _require_one_cluster(ranked: list[Approver]) -> None:
    namespace = ranked[0].deployment_namespace if ranked else None
    beside = [each for each in ranked if each.deployment_namespace == namespace]
    if len(clusters := {each.flags.scope.cluster_name for each in beside}) > 1:
        raise UserError(
            f"Namespace {namespace} has approvers for several clusters. Pass "
            f"--cluster-name with one of: {', '.join(sorted(filter(None, clusters)))}"
        )


async def _add_leases(
    found: Approvers, objects: ObjectReader, namespaces: list[str], given: str | None
) -> None:
    """By name, because a user may be allowed to get a Lease but not to list them."""
    names = [given] if given else [CHART_LEASE, DEFAULT_LEASE]
    reads = (objects.find(leases(each), name) for each in namespaces for name in names)
    of_fleets = {each.full_lease_name for each in found.fleets}
    for fact in await asyncio.gather(*reads):
        found.was_refused |= isinstance(fact, Unknown)
        if isinstance(fact, Known):
            approver = Approver.of_lease(fact.value)
            is_fleet = approver.is_fleet or approver.full_lease_name in of_fleets
            (found.fleets if is_fleet else found.leases).append(approver)


async def _find_releases(connection: Connection, target: Target) -> Approvers:
    """In a management cluster: those that serve one Cluster, or every fleet."""
    management, cluster = connection.management, connection.cluster
    if flags := pod_flags(target):
        approver = Approver(flags, is_in_pod=True)
        if not await _release_serves(approver, management, cluster):
            what = f"Cluster {cluster}" if cluster else "a fleet"
            raise UserError(f"The approver in this pod does not serve {what}.")
        return Approvers([approver])

    found, objects = Approvers(), LiveObjects(management)
    deployed_leases = set()  # Of every Deployment, trusted or not.
    for deployment in await _list_releases(found, objects, target, cluster):
        try:
            approver = Approver(parse_controller_flags(deployment.arguments), deployment)
            deployed_leases.add(approver.full_lease_name)
            if not await _release_serves(approver, management, cluster):
                continue
        except KubeError:
            raise
        except UserError as error:
            # Any tenant's Deployment is listed, and must not stop a command for another Cluster.
            if await trusts_release(deployment, target, management, cluster):
                _note_invalid(found, deployment, error)
            continue
        _admit(found, approver, await trusts_release(deployment, target, management, cluster))
    _rank(found, lambda each: _rank_of_release(each, cluster))
    if target.lease:
        named = [each for each in found.trusted if each.lease == target.lease]
        found.trusted = named or [each.with_lease(target.lease) for each in found.trusted]

    # The Leases of fleets whose Deployment cannot be seen. They may not serve the Cluster.
    listings = [await objects.every(leases(each)) for each in namespaces_to_search(target)]
    found.leases = [
        each
        for each in map(Approver.of_lease, filter(is_a_fleets, all_listed(listings)))
        if target.lease in (None, each.lease) and each.full_lease_name not in deployed_leases
    ]
    return _with_lease_objects(found)


async def _list_releases(
    found: Approvers, objects: ObjectReader, target: Target, cluster: FleetCluster | None
) -> list[Deployment]:
    given = target.namespace
    beside = [cluster.namespace] if cluster and not given else []
    listings = await _list_in(found, objects, namespaces_to_search(target) + beside)
    if not given:  # The controller's advice has no -n, and must work wherever it is installed.
        listings.append(await deployed_in(objects, None))
    return list({str(each): each for each in all_listed(listings)}.values())


async def _release_serves(release: Approver, client: Client, cluster: FleetCluster | None) -> bool:
    flags, fleet = release.flags, release.flags.fleet
    if cluster is None:
        return fleet is not None
    if fleet is None:
        namespace = flags.scope.namespace or release.deployment_namespace
        is_its_own = (namespace, flags.scope.cluster_name) == (cluster.namespace, cluster.name)
        return is_its_own and bool(flags.workload_kubeconfig)
    if fleet.namespace not in ("", cluster.namespace):
        return False
    if not fleet.selector:
        return True
    try:  # The API server applies the selector, as it does for the controller.
        scope = replace(fleet, namespace=cluster.namespace)
        return bool(await list_clusters(client, scope, cluster.name))
    except StatusError as error:
        if has_code(error, 400):
            raise UserError(f"its --cluster-selector is invalid ({error.detail})") from None
        raise


def _rank_of_release(release: Approver, cluster: FleetCluster | None) -> tuple[bool, ...]:
    """A tenant's release must not replace the administrator's while that is down."""
    is_tenants = cluster is not None and release.deployment_namespace == cluster.namespace
    return release.flags.dry_run, is_tenants, release.is_scaled_to_zero


async def _list_in(
    found: Approvers, objects: ObjectReader, namespaces: list[str]
) -> list[Known[list[Deployment]] | Unknown]:
    listings = await asyncio.gather(*(deployed_in(objects, each) for each in namespaces))
    refused = [each for each in listings if isinstance(each, Unknown)]
    if refused and not objects.is_dump:
        found.was_refused = True
        found.notes.append(f"The approver's Deployment could not be looked up: {refused[0].why}")
    return listings


def _note_invalid(found: Approvers, deployment: Deployment, error: UserError) -> None:
    found.problems.append(f"The flags of Deployment {deployment} are invalid: {error}")


def _admit(found: Approvers, approver: Approver, is_trusted: bool) -> None:
    if is_trusted:
        found.trusted.append(approver)
    else:
        found.notes.append(
            f"{approver.name} was ignored, because nothing shows that an administrator "
            f"created it. To trust it, pass -n {approver.deployment_namespace}"
        )


def _rank(found: Approvers, key: Callable[[Approver], tuple[bool, ...]]) -> None:
    """The lowest comes first."""
    listed_first = found.trusted[:1]
    found.trusted.sort(key=key)
    found.is_reordered = found.trusted[:1] != listed_first


def _with_lease_objects(found: Approvers) -> Approvers:
    seen = {each.full_lease_name: each.lease_object for each in found.leases}
    trusted = [replace(each, lease_object=seen.get(each.full_lease_name)) for each in found.trusted]
    return replace(found, trusted=trusted)
