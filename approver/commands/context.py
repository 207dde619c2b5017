"""The input of a read-only command: a cluster or a dump, and the approver's setup."""

import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from approver.commands.cached_facts import CachedFactProvider
from approver.commands.connection import Connection
from approver.commands.dump import Dump
from approver.commands.loading import (
    informers_of,
    load_caches,
    load_caches_quickly,
    require_requests_and_nodes,
)
from approver.commands.objects import LiveObjects, Objects, or_unknown
from approver.commands.setup import Setup
from approver.commands.setup_search import SetupOptions, SetupSearch
from approver.engine.connected_cluster import ConnectedCluster
from approver.engine.evaluation import Evaluator, FactProvider
from approver.engine.fact_fetcher import API_SERVICE, SERVICES
from approver.engine.pause import pause_in
from approver.engine.state import ClusterState
from approver.hosts.machines import MachineSource
from approver.kube.freshness import FRESH_FOR
from approver.kube.resource import Resource
from approver.model.facts import Known, Now
from approver.model.machine import CLUSTER_API, MACHINE_API
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Decision, Rule, Verdict
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.tasks import owning_tasks

_ALL_GROUPS = (MACHINE_API, CLUSTER_API)


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandContext:
    setup: Setup
    state: ClusterState
    machines: MachineSource
    objects: Objects  # Reads what no cache holds.
    cached_facts: FactProvider
    live: ConnectedCluster | None = None  # None for a dump.
    connection: Connection | None = None  # None for a dump.

    @property
    def clients(self) -> Connection:
        assert self.connection, "for commands that take no dump"
        return self.connection

    @property
    def stale_reasons(self) -> list[str]:
        """Why the requests, the Nodes or the Machines cannot be relied on."""
        found = (store.stale_reason(time.monotonic()) for store in self.state.client_rule_stores)
        return list(dict.fromkeys(filter(None, found)))

    async def load(self, fresh_for: float = math.inf) -> None:
        """Lists everything once. Raises KubeError if the CSRs or the Nodes cannot be listed."""
        if self.live:
            await load_caches(self.live, self.machines, fresh_for)
            require_requests_and_nodes(self.state)

    async def list_cached(self) -> None:
        """Like `load`, but from the API server's cache, which is quicker and may lag."""
        if self.live:
            await load_caches_quickly(self.live, self.machines)
            require_requests_and_nodes(self.state)

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Loads the caches, and watches those that show which nodes are waiting."""
        await self.load(FRESH_FOR)
        errors = ErrorTracker()
        async with owning_tasks() as tasks:
            for informer in informers_of(self.live, self.machines) if self.live else ():
                if informer.store in self.state.client_rule_stores:
                    tasks.create_task(informer.run(errors), name=informer.store.name)
                elif not informer.store.stale_reason(time.monotonic()):
                    informer.store.mark_synced(time.monotonic(), math.inf)
            yield

    async def evaluate_cached(self, node: str) -> Decision:
        """Decides from the caches, without any request or connection for this node."""
        return await self._evaluate(node, self.cached_facts)

    async def evaluate_live(self, node: str) -> Decision:
        """Decides as the controller does, with live reads and connections to the kubelet."""
        return await self._evaluate(node, self.live.facts if self.live else self.cached_facts)

    def reason_for(self, verdict: Verdict, paused: bool | None) -> Reason:
        """The reason to show. This command approves nothing and measures no settle time."""
        if verdict.action is Action.APPROVE:
            if paused:
                return Reason.PAUSED
            return Reason.DRY_RUN if self.setup.dry_run else Reason.APPROVABLE
        is_recovery = verdict.result is not None and verdict.result.rule is Rule.RECOVERY
        only_unverified = all(each.reason is Reason.UNVERIFIED for each in verdict.failures)
        if is_recovery and only_unverified and not self.stale_reasons:
            return Reason.RECOVERING
        return verdict.reason

    async def is_paused(self) -> bool | None:
        found = await or_unknown(self.objects.every(pause_in(self.setup.namespace)))
        return bool(found.value) if isinstance(found, Known) else None

    async def _evaluate(self, node: str, facts: FactProvider) -> Decision:
        return (
            await Evaluator(self.state, lambda: self.setup.policy, facts)
            .start(node)
            .decide_with_fetches()
        )


async def find_setup(connection: Connection, options: SetupOptions, approves: bool) -> Setup:
    """Without a deployed approver, a command that `approves` counts only Machine API Machines."""
    management = LiveObjects(connection.management) if connection.has_management_cluster else None
    groups = (MACHINE_API,) if approves else _ALL_GROUPS
    search = SetupSearch(options, approves)
    return await search.find(LiveObjects(connection.workload), management, groups)


@asynccontextmanager
async def open_cluster(
    connection: Connection, options: SetupOptions
) -> AsyncIterator[CommandContext]:
    """The caches are still empty: call `load`, `list_cached` or `watched`."""
    setup = await find_setup(connection, options, approves=False)
    machines = MachineSource(setup.scope, connection.management)
    client, objects = connection.workload, LiveObjects(connection.workload)
    live = ConnectedCluster(
        client, [machines], dial_loopback=setup.dial_loopback, keep_abandoned=True
    )
    async with (
        aclosing(live),
        aclosing(CachedFactProvider(live.state, objects, live.facts)) as facts,
    ):
        yield CommandContext(
            setup=setup,
            state=live.state,
            machines=machines,
            objects=objects,
            cached_facts=facts,
            live=live,
            connection=connection,
        )


@asynccontextmanager
async def open_dump(
    paths: Sequence[Path], taken_at: float | None, options: SetupOptions
) -> AsyncIterator[CommandContext]:
    dump = Dump(paths, options.namespaces)
    setup = await _setup_of_dump(dump, options)
    machines, at = MachineSource(setup.scope), taken_at or dump.taken_at()
    state = ClusterState(
        [machines],
        lambda: Now(at, time.monotonic()),
        keep_abandoned=True,
        dial_loopback=setup.dial_loopback,
    )
    dump.fill(state.reflectors | machines.reflectors)
    async with aclosing(CachedFactProvider(state, dump, live=None)) as facts:
        yield CommandContext(
            setup=setup, state=state, machines=machines, objects=dump, cached_facts=facts
        )


async def _setup_of_dump(dump: Dump, options: SetupOptions) -> Setup:
    groups = tuple(group for group in _ALL_GROUPS if dump.has(Resource("machines", group)))
    setup = await SetupSearch(options, approves=False).find(dump, dump, groups or (MACHINE_API,))
    notes, has_policy = list(setup.notes), setup.policy.serving_policy is not None
    if has_policy and not groups:  # A cluster without that API cannot dump it.
        for machines in setup.scope.resources():
            dump.take_as_complete(machines)
        notes.append("The dump has no Machines, so servingPolicy applies as if none existed.")
    elif not groups:
        notes.append(
            "The dump has no Machines. Add them to it or, if the cluster has none, pass --config "
            "with a file that sets servingPolicy."
        )
    if has_policy and not isinstance(await dump.find(SERVICES, API_SERVICE), Known):
        notes.append("The dump lacks Service default/kubernetes, so its address was not checked.")
    return replace(setup, notes=tuple(notes))
