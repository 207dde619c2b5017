"""The input of a read-only command: a cluster or a dump, and the approver's setup."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

from approver.commands.advice import with_cluster
from approver.commands.cached_facts import CachedFactProvider, ProbingFactProvider
from approver.commands.connection import Connection
from approver.commands.fleet_setup import FleetSetupSearch
from approver.commands.loading import (
    informers_of,
    load_caches,
    load_caches_quickly,
    require_requests_and_nodes,
)
from approver.commands.machines import Machines, OwnMachines, machines_for
from approver.commands.objects import LiveObjects, Objects
from approver.commands.pause_state import NOT_PAUSED, PauseState, read_pauses
from approver.commands.setup import Setup
from approver.commands.setup_search import SetupOptions, SetupSearch
from approver.engine.connected_cluster import ConnectedCluster
from approver.engine.evaluation import Evaluator, FactProvider
from approver.engine.state import ClusterState
from approver.hosts.machines import MachineSource
from approver.kube.freshness import FRESH_FOR
from approver.model.machine import CLUSTER_API, MACHINE_API
from approver.rules.reasons import Reason, fill_in_names
from approver.rules.verdict import Action, Decision, RuleName, Verdict
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.tasks import owning_tasks

ALL_GROUPS = (MACHINE_API, CLUSTER_API)
PROBED_AT_ONCE = 128
PROBING_TIMEOUT = 7  # A host that is down takes 3 s, so this covers at least 256 of them.

_FOR_A_DUMP = {
    Reason.UNVERIFIED: "The dump lacks what this check needs. Add that to it, or run this command "
    "on the cluster.",
    Reason.RECOVERING: "A dump cannot show whether the host is up. If it is, a running approver "
    "recovers the node. To check, run on the cluster: machine-approver explain NODE",
    Reason.JOINING: "A dump cannot show whether the host is up. If it is, a running approver lets "
    "the node join. To check, run on the cluster: machine-approver explain NODE",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandContext:
    setup: Setup
    state: ClusterState
    machines: OwnMachines
    listed_machines: MachineSource  # In a fleet, it also has those of the other Clusters.
    objects: Objects  # Reads what no cache holds.
    cached_facts: FactProvider
    probing_facts: FactProvider | None = None  # None for a dump.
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
            await load_caches(self.live, self.listed_machines, fresh_for)
            require_requests_and_nodes(self.state)

    async def list_cached(self) -> None:
        """Like `load`, but from the API server's cache, which is quicker and may lag."""
        if self.live and self.live.client.quota:  # That list has no pages, and so no bound.
            await self.load()
        elif self.live:
            await load_caches_quickly(self.live, self.listed_machines)
            require_requests_and_nodes(self.state)

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Loads the caches, and watches those that show which nodes are waiting."""
        await self.load(FRESH_FOR)
        errors = ErrorTracker()
        watched = [*self.state.client_rule_stores, *self.listed_machines.stores]
        async with owning_tasks() as tasks:
            for informer in informers_of(self.live, self.listed_machines) if self.live else ():
                if informer.store in watched:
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

    async def probe_recovering(self, decisions: list[Decision]) -> list[Decision]:
        """Decides again on the nodes that await a settle time, with a connection to each kubelet.

        Those that are not reached in time keep their decision, and are shown as Unverified.
        """
        by_node, slots = {each.node: each for each in decisions}, asyncio.Semaphore(PROBED_AT_ONCE)

        async def probe(node: str, facts: FactProvider) -> None:
            async with slots:
                by_node[node] = await self._evaluate(node, facts)

        with suppress(TimeoutError):
            async with asyncio.timeout(PROBING_TIMEOUT), asyncio.TaskGroup() as tasks:
                for decision in decisions:
                    may_recover = any(self._passes_so_far(wait.verdict) for wait in decision.waits)
                    if may_recover and self.probing_facts:
                        tasks.create_task(probe(decision.node, self.probing_facts))
        return list(by_node.values())

    def reason_for(self, verdict: Verdict, pauses: PauseState = NOT_PAUSED) -> Reason:
        """The reason to show. This command approves nothing and measures no settle time."""
        if verdict.action is Action.APPROVE:
            reason = Reason.APPROVABLE
        elif self._passes_so_far(verdict) and (self.live is None or _host_answers(verdict)):
            is_join = verdict.result and verdict.result.rule is RuleName.INVENTORY_JOIN
            reason = Reason.JOINING if is_join else Reason.RECOVERING
        elif verdict.reason is Reason.SETTLING:
            reason = verdict.reason
        else:
            return verdict.reason
        # Each of those three promises an approval.
        if pauses.active:
            return pauses.active[0].reason
        return Reason.DRY_RUN if self.setup.dry_run else reason

    def next_step_for(self, verdict: Verdict, reason: Reason, pauses: PauseState) -> str:
        """For the reason that `reason_for` gave."""
        if self.live is None and reason in _FOR_A_DUMP:
            return fill_in_names(_FOR_A_DUMP[reason], verdict.request)
        if reason is verdict.reason:
            return self.runnable(verdict.next_step)
        if self.setup.cluster and pauses.active and reason is pauses.active[0].reason:
            return pauses.active[0].next_step
        return self.runnable(reason.next_step_for(verdict.request))

    def runnable(self, step: str) -> str:
        """The step, with the --cluster that this command was given."""
        return with_cluster(step, self.setup.cluster)

    def _passes_so_far(self, verdict: Verdict) -> bool:
        """Whether it needs a settle time, and every check that could be made has passed."""
        needs_time = verdict.result is not None and verdict.result.rule.has_settle_time
        only_unverified = all(each.reason is Reason.UNVERIFIED for each in verdict.failures)
        return needs_time and only_unverified and not self.stale_reasons

    async def read_pauses(self) -> PauseState:
        management = self.connection.management if self.connection else None
        return await read_pauses(self.setup, self.objects, management)

    async def _evaluate(self, node: str, facts: FactProvider) -> Decision:
        return (
            await Evaluator(self.state, lambda: self.setup.policy, facts)
            .start(node)
            .decide_with_fetches()
        )


def _host_answers(verdict: Verdict) -> bool:
    checks = verdict.result.checks if verdict.result else ()
    return any(check.passed and check.reason is Reason.HOST_SILENT for check in checks)


async def find_setup(connection: Connection, options: SetupOptions, approves: bool) -> Setup:
    """Without a deployed approver, a command that `approves` counts only Machine API Machines."""
    if options.whole_fleet or connection.cluster:
        return await FleetSetupSearch(options, approves).find_for(connection)
    management = LiveObjects(connection.management) if connection.has_management_cluster else None
    groups = (MACHINE_API,) if approves else ALL_GROUPS
    search = SetupSearch(options, approves)
    return await search.find(LiveObjects(connection.workload), management, groups)


@asynccontextmanager
async def open_cluster(
    connection: Connection, options: SetupOptions
) -> AsyncIterator[CommandContext]:
    """The caches are still empty: call `load`, `list_cached` or `watched`."""
    setup = await find_setup(connection, options, approves=False)
    machines = machines_for(setup, connection.management)
    async with open_context(connection, setup, machines) as context:
        yield context


@asynccontextmanager
async def open_context(
    connection: Connection, setup: Setup, machines: Machines
) -> AsyncIterator[CommandContext]:
    client, objects = connection.workload, LiveObjects(connection.workload)
    live = ConnectedCluster(
        client,
        setup.host_sources(machines.own),
        dial_loopback=setup.dial_loopback,
        policy=lambda: setup.policy,
        keep_abandoned=True,
        tenancy=machines.tenancy,
    )
    async with (
        aclosing(live),
        aclosing(CachedFactProvider(live.state, objects, live.facts)) as facts,
    ):
        yield CommandContext(
            setup=setup,
            state=live.state,
            machines=machines.own,
            listed_machines=machines.listed,
            objects=objects,
            cached_facts=facts,
            probing_facts=ProbingFactProvider(facts, live.facts),
            live=live,
            connection=connection,
        )
