"""Finds the config that a command uses: its own flags, then the approver's, then the defaults.

This is security logic, because `recover` approves according to what is found here. If something
is uncertain, a read-only command adds a note, and a command that approves stops.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from approver.config.file import OPTIONAL_CONFIG, ConfigError, load_config, parse_config
from approver.deployment.approvers import Approver, Approvers
from approver.deployment.connection import Connection
from approver.deployment.effective_config import DEFAULTS, EffectiveConfig, FleetRelease
from approver.deployment.objects import LiveObjects, ObjectReader, Readers
from approver.deployment.pause_warnings import SeenPauses, find_pauses
from approver.deployment.search import (
    HOW_TO_FIND,
    HOW_TO_FIND_RELEASE,
    find_approvers,
    find_for_cluster,
    how_to_find,
)
from approver.deployment.target import Target
from approver.engine.pause import pause_in
from approver.errors import UserError
from approver.hosts.inventory_file import InventoryError, load_inventory, parse_inventory
from approver.hosts.scope import DEFAULT_NAMESPACES, FleetScope, MachineScope
from approver.model.facts import Known, Unknown
from approver.model.inventory import Inventory
from approver.model.machine_apis import CLUSTER_API, MACHINE_API
from approver.model.policy import Policy
from approver.reporting.pause_report import reports_an_inventory

ALL_GROUPS = (MACHINE_API, CLUSTER_API)


async def find_config(connection: Connection, target: Target, approves: bool) -> EffectiveConfig:
    """Without a deployed approver, a command that `approves` counts only Machine API Machines."""
    found = await find_approvers(connection, target, approves)
    loader = _Loader(found, target, approves)
    if target.fleet or connection.cluster:
        return await loader.for_release(connection)
    if approves and found.fleets and not (found.all or target.config):
        raise UserError(
            f"No approver was found for this cluster. {how_to_find(found, None)} For the nodes "
            "of this cluster itself, pass --config FILE."
        )
    return await loader.for_cluster(connection.readers, (MACHINE_API,) if approves else ALL_GROUPS)


async def find_dumped_config(
    dump: ObjectReader, target: Target, default_groups: Sequence[str]
) -> EffectiveConfig:
    readers = Readers(dump, dump)
    found = await find_for_cluster(readers, target, approves=False)
    config = await _Loader(found, target, approves=False).for_cluster(readers, default_groups)
    if config.approver.are_flags_known and any(each.is_ours for each in found.all):
        return config
    # As in cluster-machine-approver, the Machines of every namespace count.
    return replace(config, scope=replace(config.scope, default_namespaces=()))


class _Loader:
    def __init__(self, found: Approvers, target: Target, approves: bool) -> None:
        self._found, self._target, self._approves = found, target, approves
        self._notes = list(found.notes)
        self._config_error = self._inventory_error = ""
        self._is_config_missing = False

    async def for_cluster(self, readers: Readers, default_groups: Sequence[str]) -> EffectiveConfig:
        """For an approver that serves one cluster, and has its Lease and its pause there."""
        found, target = self._found, self._target
        self._report(*found.problems)
        approver = self._choose(readers.workload.is_dump)
        if approver.flags.management_kubeconfig and not readers.management:
            self._report(
                "The approver reads Machines from another cluster. Pass "
                "--management-cluster-kubeconfig with that cluster's kubeconfig."
            )
        config = await self._load(approver, self._scope(approver, default_groups))
        inventory, inventory_origin = await self._inventory(approver)

        pauses = await find_pauses(readers, target, found, self._locate(approver))
        namespace = await self._pause_namespace(approver, readers.workload, pauses)
        if not (namespace or found.all):
            advice = how_to_find(found, target.namespace)
            self._notes.append(f"No approver was found for this cluster. {advice}")
        warnings = (
            *pauses.misplaced(found.all, namespace),
            *pauses.exceptions(found.all, namespace),
        )
        return replace(
            config,
            inventory=inventory,
            inventory_origin=inventory_origin,
            inventory_error=self._inventory_error,
            namespace=namespace,
            history_namespace=namespace or target.namespace,
            notes=tuple(dict.fromkeys(self._notes)),
            pause_warnings=() if self._approves and not namespace else warnings,
        )

    async def for_release(self, connection: Connection) -> EffectiveConfig:
        """For the connection's Cluster or, if it has none, for the whole fleet."""
        found, cluster = self._found, connection.cluster
        if cluster and found.trusted and not found.trusted[0].is_fleet:
            own = replace(found, trusted=found.trusted[:1], leases=[])
            loader = _Loader(own, self._target, self._approves)
            config = await loader.for_cluster(connection.readers, (CLUSTER_API,))
            scope = MachineScope(_cluster_api(config.scope.apis), cluster.namespace, cluster.name)
            config = replace(config, cluster=str(cluster), scope=scope)
        else:
            config = await self._for_fleet(f"Cluster {cluster}" if cluster else "a fleet")
            config = config.for_member(cluster) if cluster else config

        paused_in = [each.namespace for each in (*found.trusted, *found.leases) if each.is_fleet]
        if self._approves and not found.trusted:  # It is unclear whose pause counts.
            everywhere = await LiveObjects(connection.management).every(pause_in(""))
            paused_in.append("" if isinstance(everywhere, Known) else self._target.namespace or "")
        others = (
            f"{each.name} is another release, with Lease {each.lease}. To use its config, pass "
            f"-n {each.deployment_namespace} --lease {each.lease}"
            for each in found.trusted[1:]
            if each.lease
        )
        notes = (*config.notes, *others)
        return replace(config, fleet_pauses=tuple(dict.fromkeys(paused_in)), notes=notes)

    async def _for_fleet(self, served: str) -> EffectiveConfig:
        found, target = self._found, self._target
        if target.inventory:
            raise UserError("A fleet has no inventory, so --inventory cannot be used.")
        self._report(*found.problems)
        seen = found.trusted[0] if found.trusted else found.hidden
        if not found.trusted:
            self._report_no_release(served)
        approver = seen or Approver.assumed(is_fleet=True)
        namespace = seen.namespace if seen else None
        clusters = approver.flags.fleet or FleetScope()
        scope = MachineScope(
            _cluster_api(target.machine_apis or approver.flags.scope.apis),
            target.machine_namespace or clusters.namespace,
        )
        config = await self._load(approver, scope)
        return replace(config, namespace=namespace, fleet=FleetRelease(clusters, namespace))

    async def _load(self, approver: Approver, scope: MachineScope) -> EffectiveConfig:
        """What is the same for one cluster's approver and for a fleet's."""
        target, flags = self._target, approver.flags
        policy, origin = await self._policy(approver)
        is_missing = self._is_config_missing and not target.config
        return EffectiveConfig(
            approver=approver,
            may_be_hidden=self._found.was_refused and not self._found.all,
            policy=policy,
            config_origin=origin + (" (the deployed config is unknown)" if is_missing else ""),
            config_error=self._config_error,
            is_config_missing=is_missing,
            scope=scope,
            dry_run=flags.dry_run,
            lease=target.lease or flags.lease,
            dial_loopback=flags.dial_loopback
            if target.dial_loopback is None
            else target.dial_loopback,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _choose(self, is_dump: bool) -> Approver:
        found, hidden = self._found, self._found.hidden
        # A tenant may be able to create a Lease, so one never changes what is approved.
        if hidden and not (self._approves and found.trusted):
            self._note_missing_deployment(hidden, is_dump)
            return hidden
        return found.trusted[0] if found.trusted else Approver.assumed(is_fleet=False)

    def _scope(self, approver: Approver, default_groups: Sequence[str]) -> MachineScope:
        target, deployed = self._target, approver.flags.scope
        apis = (
            dict(deployed.apis) if approver.are_flags_known else dict.fromkeys(default_groups, "")
        )
        # OpenShift runs one approver for each Machine API, side by side.
        for each in self._found.trusted if approver.are_flags_known else ():
            if _sibling_key(each) == _sibling_key(approver):
                apis = apis | dict(each.flags.scope.apis) | apis
        return MachineScope(
            target.machine_apis or tuple(apis.items()),
            target.machine_namespace or deployed.namespace,
            target.cluster_name or deployed.cluster_name,
            DEFAULT_NAMESPACES,
        )

    def _locate(self, approver: Approver) -> str | None:
        """The namespace of its Lease and its pause."""
        found = self._found
        # -n names the Deployment's namespace, which need not be that of the Lease.
        is_elsewhere = self._target.namespace not in (None, approver.namespace)
        if not found.all and (is_elsewhere or found.remote or found.fleets):
            return None
        return approver.namespace

    async def _pause_namespace(
        self, approver: Approver, workload: ObjectReader, pauses: SeenPauses
    ) -> str | None:
        """None if it is unclear whose pause counts. Any pause then stops an approving command."""
        located, given = self._locate(approver), self._target.namespace
        if not self._found.all and pauses.workload and located not in pauses.workload:
            located = None  # The pause may well be that of an approver that was not found.
        if not self._approves or self._is_sure_of(approver):
            return located
        # With -n, it must still work for a user who may read the pause in only one namespace.
        if given and isinstance(await workload.every(pause_in("")), Unknown):
            return given if given in pauses.workload else located or given
        return None

    def _is_sure_of(self, approver: Approver) -> bool:
        if not approver.are_flags_known:
            return False
        has_other_leader = any(
            each.is_active and each.namespace != approver.namespace
            for each in self._found.known_by_lease
        )
        is_in_doubt = self._found.is_reordered or has_other_leader or self._notes
        return bool(self._target.namespace) or not is_in_doubt

    async def _policy(self, approver: Approver) -> tuple[Policy, str]:
        if path := self._target.config:
            return load_config(path), f"file {path}"
        if not approver.are_flags_known:
            return Policy(), DEFAULTS
        try:
            found = await _deployed_policy(approver)
        except ConfigError as error:
            self._config_error = str(error)
            found = Unknown(str(error))
        if isinstance(found, Unknown):
            self._report(f"The deployed config cannot be used ({found.why}). Pass --config FILE.")
            self._is_config_missing = True
            return Policy(), DEFAULTS
        return found

    async def _inventory(self, approver: Approver) -> tuple[Inventory | Unknown | None, str]:
        if path := self._target.inventory:
            return load_inventory(path), f"file {path}"
        hidden = [
            each
            for each in self._found.known_by_lease
            if reports_an_inventory(each.lease_object or {})
        ]
        deployed: tuple[Inventory, str] | Unknown
        if approver.flags.inventory:
            try:
                deployed = await _deployed_inventory(approver, approver.flags.inventory)
            except InventoryError as error:
                self._inventory_error = str(error)
                deployed = Unknown(str(error))
        elif hidden:
            lease = hidden[0].full_lease_name
            deployed = Unknown(f"Lease {lease} shows that there is one, but not where")
        else:
            return None, ""
        if isinstance(deployed, Unknown):
            problem = f"The deployed inventory cannot be used ({deployed.why})"
            self._report(f"{problem}. Pass --inventory FILE.")
            return deployed, "unknown"
        return deployed

    def _note_missing_deployment(self, hidden: Approver, is_dump: bool) -> None:
        self._is_config_missing = True
        if is_dump:
            self._notes.append(
                f"The dump has the approver's Lease {hidden.full_lease_name}, but not its "
                "Deployment, so its flags and config are unknown. To add them, also pass --from "
                f"approver after you run: oc adm inspect ns/{hidden.namespace} --dest-dir=approver"
            )
        else:
            self._notes.append(
                f"An approver uses Lease {hidden.full_lease_name}, but its Deployment was not "
                f"found, so its flags and config are unknown. {HOW_TO_FIND}"
            )

    def _report_no_release(self, served: str) -> None:
        """The defaults bind no token, so they may approve a join that the fleet would hold."""
        found = self._found
        self._is_config_missing = bool(found.leases) or found.was_refused
        problem = f"No release was found that serves {served}."
        if found.leases:
            lease = found.leases[0].full_lease_name
            problem = f"A fleet uses Lease {lease}, but its Deployment was not found."
        if self._approves and not self._target.config:
            raise UserError(
                " ".join([problem, HOW_TO_FIND_RELEASE, "Or pass --config FILE.", *found.notes])
            )
        self._notes.append(f"{problem} {HOW_TO_FIND_RELEASE}")

    def _report(self, *problems: str) -> None:
        """The defaults may allow more than the deployed config does, so nothing is approved."""
        if problems and self._approves:
            raise UserError(problems[0])
        self._notes += problems


def _sibling_key(approver: Approver) -> object:
    flags = approver.flags
    state = approver.is_scaled_to_zero, flags.dry_run
    return approver.deployment_namespace, state, flags.scope.namespace


def _cluster_api(apis: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Only Cluster API, in the version that `apis` chooses for it."""
    return ((CLUSTER_API, dict(apis).get(CLUSTER_API, "")),)


async def _deployed_policy(approver: Approver) -> tuple[Policy, str] | Unknown:
    """Also says where it comes from. Raises ConfigError."""
    path, deployment = approver.flags.config, approver.deployment
    as_deployed = Policy(), "the defaults, as deployed"
    if not path:
        return as_deployed
    if deployment is None:
        return load_config(Path(path)), f"file {path}"
    match await deployment.file_at(path):
        case Known((origin, content)):
            return parse_config(content, origin) or Policy(), origin
        case Unknown() as unknown:
            return unknown
    if Path(path) == OPTIONAL_CONFIG:
        return as_deployed
    # A running controller then keeps its last valid config, which may be stricter.
    return Unknown(f"the ConfigMap for {path} does not exist, or has nothing under that key")


async def _deployed_inventory(approver: Approver, path: str) -> tuple[Inventory, str] | Unknown:
    """Also says where it comes from. Raises InventoryError."""
    if approver.deployment is None:
        return load_inventory(Path(path)), f"file {path}"
    match await approver.deployment.file_at(path):
        case Known((origin, content)):
            return parse_inventory(content, origin), origin
        case Unknown() as unknown:
            return unknown
    raise InventoryError(f"the ConfigMap for {path} does not exist, or lacks that key")
