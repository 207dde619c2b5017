"""Works out the setup to judge by: flags first, then the deployed approver's, then defaults."""

import argparse
import asyncio
from dataclasses import dataclass, replace
from typing import NoReturn

from approver.cli import run
from approver.cli.flags import Parser
from approver.cli.machine_flags import GROUPS, machine_scope
from approver.cluster.state import MachineScope
from approver.config import ConfigError, load_config, parse_config
from approver.errors import UserError
from approver.model.facts import Absent, Known, Unknown
from approver.model.policy import Policy
from approver.ops.deployed import OPENSHIFT_NAMESPACE, OUR_NAMESPACE, Deployed, deployed_in
from approver.ops.dump import Dump
from approver.ops.objects import Objects
from approver.ops.scene import Setup


def namespaces_searched(args: argparse.Namespace) -> list[str]:
    return [args.namespace] if args.namespace else [OUR_NAMESPACE, OPENSHIFT_NAMESPACE]


class _DeployedFlags(Parser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


@dataclass(frozen=True, slots=True)
class _Candidate:
    deployed: Deployed
    flags: argparse.Namespace
    scope: MachineScope

    @property
    def idleness(self) -> tuple[bool, bool]:
        return self.deployed.is_scaled_to_zero, self.flags.dry_run


class SetupSearch:
    def __init__(self, args: argparse.Namespace, approves: bool) -> None:
        self._args, self._approves = args, approves
        self._notes: list[str] = []
        self._config_error = ""

    async def setup(self, here: Objects, afar: Objects | None, groups: tuple[str, ...]) -> Setup:
        """`here` is the cluster of the nodes, and `afar` that of their Machines if another."""
        args = self._args
        found = await self._candidates(here, from_afar=False)
        found += await self._candidates(afar, from_afar=True) if afar else []
        chosen = self._choose(found)
        flags = chosen.flags if chosen else _read_flags([])
        if flags.management_cluster_kubeconfig and not afar:
            self._doubt("its Machines are elsewhere: pass --management-cluster-kubeconfig")
        policy, origin = await self._policy(chosen)
        namespace = flags.leader_elect_resource_namespace or run.DEFAULT_NAMESPACE
        # Where in doubt whose pause counts, one in any namespace stops a command that approves.
        is_sure = chosen and chosen.deployed == found[0].deployed and not self._notes
        if (args.namespace and not chosen) or (self._approves and not (args.namespace or is_sure)):
            namespace = args.namespace
        elects = flags.leader_elect and not flags.dry_run
        lease = (flags.leader_elect_resource_name or run.DEFAULT_LEASE) if elects else ""
        return Setup(
            deployed=chosen.deployed if chosen else None,
            policy=policy,
            config_origin=origin,
            config_error=self._config_error,
            scope=self._scope(chosen, groups),
            namespace=namespace,
            lease=args.lease or lease,
            dry_run=flags.dry_run,
            dial_loopback=flags.dial_loopback if args.dial_loopback is None else args.dial_loopback,
            serves_from_afar=bool(flags.workload_cluster_kubeconfig),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    async def _candidates(self, objects: Objects, from_afar: bool) -> list[_Candidate]:
        namespaces, candidates = namespaces_searched(self._args), []
        listings = await asyncio.gather(*(deployed_in(objects, each) for each in namespaces))
        refused = [each for each in listings if isinstance(each, Unknown)]
        for deployed in (one for each in listings if isinstance(each, Known) for one in each.value):
            try:
                flags = _read_flags(deployed.words)
                scope = machine_scope(flags, default_groups=GROUPS[:1])
            except UserError as error:
                self._doubt(f"cannot read the flags of Deployment {deployed}: {error}")
                continue
            wanted = self._args.cluster_name
            is_anothers = wanted and scope.cluster_name not in ("", wanted)
            fits = bool(flags.workload_cluster_kubeconfig) == from_afar and not is_anothers
            if fits and await self._is_genuine(deployed):
                candidates.append(_Candidate(deployed, flags, scope))
        if refused and not isinstance(objects, Dump):
            self._notes.append(f"cannot look for the approver: {refused[0].why}")
        return candidates

    async def _is_genuine(self, deployed: Deployed) -> bool:
        """On OpenShift anyone may make a project of our namespace's name, while it is free."""
        if self._args.namespace or deployed.namespace != OUR_NAMESPACE:
            return True
        bound = await deployed.is_bound()
        if isinstance(bound, Absent) or (isinstance(bound, Unknown) and self._approves):
            self._notes.append(
                f"passed over Deployment {deployed}: no ClusterRoleBinding shows that an "
                f"administrator made it; to trust it, pass -n {OUR_NAMESPACE}"
            )
            return False
        return True

    def _choose(self, found: list[_Candidate]) -> _Candidate | None:
        """The first that is at work. OpenShift runs one for each Machine API, side by side."""
        if not found:
            return None
        first = min(found, key=lambda each: each.idleness)
        beside = [each for each in found if each.deployed.namespace == first.deployed.namespace]
        if len(clusters := {each.scope.cluster_name for each in beside}) > 1:
            raise UserError(
                f"namespace {first.deployed.namespace} has approvers for several clusters: pass "
                f"--cluster-name ({', '.join(sorted(filter(None, clusters)))})"
            )
        apis = dict(first.scope.apis)
        for each in beside:
            if (each.idleness, each.scope.namespace) == (first.idleness, first.scope.namespace):
                apis = apis | dict(each.scope.apis) | apis
        return replace(first, scope=replace(first.scope, apis=tuple(apis.items())))

    def _scope(self, chosen: _Candidate | None, groups: tuple[str, ...]) -> MachineScope:
        args, given = self._args, machine_scope(self._args, default_groups=groups)
        if chosen is None:
            return given
        return MachineScope(
            given.apis if args.apigroup or args.api_group_version else chosen.scope.apis,
            given.namespace or chosen.scope.namespace,
            given.cluster_name or chosen.scope.cluster_name,
        )

    async def _policy(self, chosen: _Candidate | None) -> tuple[Policy, str]:
        if self._args.config:
            return load_config(self._args.config), f"file {self._args.config}"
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
            self._doubt(f"cannot use the deployed config, so pass --config: {found.why}")
            return Policy(), "the defaults"
        return Policy(), "the defaults, as deployed"

    def _doubt(self, problem: str) -> None:
        """Defaults may allow more than the deployed setup does."""
        if self._approves:
            raise UserError(problem)
        self._notes.append(problem)


def _read_flags(words: list[str]) -> argparse.Namespace:
    parser = _DeployedFlags(add_help=False)
    run.add_arguments(parser)
    return parser.parse_known_words(words)  # Another release may have more.
