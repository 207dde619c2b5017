"""Finds the setup to use: the command's flags, then the deployed approver's, then defaults.

This is security logic, because `recover` approves according to what is found here. If something
is uncertain, a read-only command adds a note, and a command that approves stops.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from approver.commands.deployed import CHART_NAMESPACE, OPENSHIFT_NAMESPACE, Deployed, deployed_in
from approver.commands.dump import Dump
from approver.commands.objects import Objects
from approver.commands.setup import Setup
from approver.config import ConfigError, load_config, parse_config
from approver.errors import UserError
from approver.hosts.machines import MachineScope
from approver.model.facts import Absent, Known, Unknown
from approver.model.policy import Policy


@dataclass(frozen=True, slots=True, kw_only=True)
class ControllerFlags:
    """What the command line of a deployed approver says."""

    config: str
    scope: MachineScope
    namespace: str
    lease: str  # Empty without leader election.
    dry_run: bool
    dial_loopback: bool
    names_workload_cluster: bool
    names_management_cluster: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class SetupOptions:
    """What the command's own flags say. An empty value leaves it to the deployed approver."""

    read_flags: Callable[[list[str]], ControllerFlags]  # Raises UserError.
    pod_arguments: list[str] | None = None  # The controller's, if the command runs in its pod.
    namespace: str = ""
    config: Path | None = None
    lease: str = ""
    dial_loopback: bool | None = None
    scope: MachineScope = MachineScope(apis=())  # noqa: RUF009 (it is frozen)

    @property
    def namespaces(self) -> list[str]:
        """Where to look for the approver's Deployment."""
        return [self.namespace] if self.namespace else [CHART_NAMESPACE, OPENSHIFT_NAMESPACE]


@dataclass(frozen=True, slots=True)
class _Candidate:
    deployed: Deployed
    flags: ControllerFlags

    @property
    def inactivity(self) -> tuple[bool, bool]:
        """A sort key that puts running approvers first."""
        return self.deployed.is_scaled_to_zero, self.flags.dry_run


class SetupSearch:
    def __init__(self, options: SetupOptions, approves: bool) -> None:
        self._options, self._approves = options, approves
        self._notes: list[str] = []
        self._config_error = ""

    async def find(
        self, workload: Objects, management: Objects | None, default_groups: tuple[str, ...]
    ) -> Setup:
        """`management` is the cluster that has the Machines, if that is another."""
        options = self._options
        found = await self._candidates(workload, is_management=False)
        found += await self._candidates(management, is_management=True) if management else []
        chosen = self._choose(found)
        flags = chosen.flags if chosen else options.read_flags([])
        if flags.names_management_cluster and not management:
            self._report(
                "The approver reads Machines from another cluster. Pass "
                "--management-cluster-kubeconfig with that cluster's kubeconfig."
            )
        policy, origin = await self._policy(chosen)
        namespace = flags.namespace
        # If it is unclear whose pause counts, one in any namespace stops a command that approves.
        is_sure = chosen and chosen.deployed == found[0].deployed and not self._notes
        if (options.namespace and not chosen) or (
            self._approves and not (options.namespace or is_sure)
        ):
            namespace = options.namespace
        dial_loopback = options.dial_loopback
        return Setup(
            deployed=chosen.deployed if chosen else None,
            policy=policy,
            config_origin=origin,
            config_error=self._config_error,
            scope=self._scope(chosen, default_groups),
            namespace=namespace,
            lease=options.lease or flags.lease,
            dry_run=flags.dry_run,
            dial_loopback=flags.dial_loopback if dial_loopback is None else dial_loopback,
            runs_in_management_cluster=flags.names_workload_cluster,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    async def _candidates(self, objects: Objects, is_management: bool) -> list[_Candidate]:
        namespaces, candidates = self._options.namespaces, []
        listings = await asyncio.gather(*(deployed_in(objects, each) for each in namespaces))
        refused = [each for each in listings if isinstance(each, Unknown)]
        for deployed in (one for each in listings if isinstance(each, Known) for one in each.value):
            try:
                flags = self._options.read_flags(deployed.arguments)
            except UserError as error:
                self._report(f"The flags of Deployment {deployed} are invalid: {error}")
                continue
            wanted = self._options.scope.cluster_name
            is_for_another_cluster = wanted and flags.scope.cluster_name not in ("", wanted)
            fits = flags.names_workload_cluster == is_management and not is_for_another_cluster
            if fits and await self._was_made_by_an_administrator(deployed):
                candidates.append(_Candidate(deployed, flags))
        if refused and not isinstance(objects, Dump):
            self._notes.append(
                f"The approver's Deployment could not be looked up: {refused[0].why}"
            )
        return candidates

    async def _was_made_by_an_administrator(self, deployed: Deployed) -> bool:
        """On OpenShift, any user may create a project named like the chart's namespace."""
        if self._options.namespace or deployed.namespace != CHART_NAMESPACE:
            return True
        bound = await deployed.is_bound()
        if isinstance(bound, Absent) or (isinstance(bound, Unknown) and self._approves):
            self._notes.append(
                f"Deployment {deployed} was ignored, because no ClusterRoleBinding shows that an "
                f"administrator created it. To trust it, pass -n {CHART_NAMESPACE}"
            )
            return False
        return True

    def _choose(self, found: list[_Candidate]) -> _Candidate | None:
        """The first that is active. OpenShift runs one for each Machine API, side by side."""
        if not found:
            return None
        first = min(found, key=lambda each: each.inactivity)
        siblings = [each for each in found if each.deployed.namespace == first.deployed.namespace]
        if len(clusters := {each.flags.scope.cluster_name for each in siblings}) > 1:
            raise UserError(
                f"Namespace {first.deployed.namespace} has approvers for several clusters. Pass "
                f"--cluster-name with one of: {', '.join(sorted(filter(None, clusters)))}"
            )
        scope = first.flags.scope
        apis = dict(scope.apis)
        for each in siblings:
            if (each.inactivity, each.flags.scope.namespace) == (first.inactivity, scope.namespace):
                apis = apis | dict(each.flags.scope.apis) | apis
        scope = replace(scope, apis=tuple(apis.items()))
        return replace(first, flags=replace(first.flags, scope=scope))

    def _scope(self, chosen: _Candidate | None, default_groups: tuple[str, ...]) -> MachineScope:
        given = self._options.scope
        defaults = MachineScope(tuple((group, "") for group in default_groups))
        otherwise = chosen.flags.scope if chosen else defaults
        return MachineScope(
            given.apis or otherwise.apis,
            given.namespace or otherwise.namespace,
            given.cluster_name or otherwise.cluster_name,
        )

    async def _policy(self, chosen: _Candidate | None) -> tuple[Policy, str]:
        if path := self._options.config:
            return load_config(path), f"file {path}"
        if chosen is None:
            return Policy(), "the defaults"
        found = await chosen.deployed.config(chosen.flags.config) if chosen.flags.config else None
        if isinstance(found, Known):
            origin, content = found.value
            try:
                return parse_config(content, origin) or Policy(), origin
            except ConfigError as error:
                self._config_error = str(error)
                found = Unknown(str(error))
        if isinstance(found, Unknown):
            self._report(f"The deployed config cannot be used ({found.why}). Pass --config FILE.")
            return Policy(), "the defaults"
        return Policy(), "the defaults, as deployed"

    def _report(self, problem: str) -> None:
        """The defaults may allow more than the deployed setup does, so nothing is approved."""
        if self._approves:
            raise UserError(problem)
        self._notes.append(problem)
