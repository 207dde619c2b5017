"""What a read-only command works on: a cluster or a dump, with the approver's config."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

from approver.advice.causes import likely_cause
from approver.advice.distributions.marks import distribution_of
from approver.advice.machine_namespace import count_its_namespace
from approver.advice.wording import Advice
from approver.deployment.connection import Connection
from approver.deployment.effective_config import EffectiveConfig
from approver.deployment.leader import Leader, find_leader, find_lease
from approver.deployment.objects import LiveObjects, ObjectReader
from approver.deployment.pauses import NOT_PAUSED, PauseState, read_pauses
from approver.engine.connected_cluster import ConnectedCluster
from approver.engine.evaluation import Evaluator, FactProvider
from approver.engine.state import ClusterState
from approver.history.facts import HistoryFacts
from approver.hosts.all_sources import host_sources
from approver.hosts.machines import MachineSource
from approver.kube.errors import KubeError
from approver.kube.freshness import FRESH_FOR
from approver.model.ban import Ban
from approver.model.facts import Fact, Known
from approver.model.fields import Json
from approver.model.node import Node
from approver.model.request import Kind, Request
from approver.rules.checks import Check, Topic
from approver.rules.choose_step import CHECK_THE_ENTRY
from approver.rules.next_step import EXPLAIN, Part
from approver.rules.questions import Bans, CaughtUp, Resolve
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Decision, RuleName, Verdict
from approver.rules.view import View
from approver.rules.waivers import NO_HOST
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.tasks import owning_tasks
from approver.snapshot.cached_facts import NO_JOIN_TOKENS, CachedFactProvider, ProbingFactProvider
from approver.snapshot.live_facts import LiveFacts, history_facts
from approver.snapshot.loading import informers_of, load_each, require_requests_and_nodes
from approver.snapshot.machines import Machines, OwnMachines

PROBED_AT_ONCE = 128
PROBING_TIMEOUT = 7  # A host that is down takes 3 s, so this covers at least 256 of them.

PROMISES = (Reason.APPROVABLE, Reason.JOINING, Reason.RECOVERING)
_MAY_NEED_A_ROUTE = (
    Reason.HOST_SILENT,
    Reason.NO_CURRENT_CERTIFICATE,
    Reason.ADDRESS_NOT_ALLOWED,
)
_NOT_IN_THE_DUMP = (
    "The dump lacks what this check needs. Add that to it, or run this command on the cluster."
)
_NOT_PROBED = (
    "A dump cannot show what the host or DNS answers. If those checks pass, a running approver "
    "approves the request. To check, run on the cluster:"
)
_NO_TOKENS_IN_A_DUMP = (
    "With nodeClientCert.bindTokens, the request must have the join token of its Machine, whose "
    "Hostname or own name then counts as the node's name. To check the token, run on the cluster:"
)
_NO_APPROVER = (
    "Kubernetes itself approves no serving request. If the cluster has no approver yet, "
    "docs/install/README.md says how to install this one."
)
_PROBED_FROM_HERE = (
    "The probe was made from this host, which may lack a route that the approver has. If the "
    "approver gets no answer either:"
)
_MAY_BE_SETTLING = (
    "If this key asked before the host answered, the leader first waits for nodeRecovery.settle."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    config: EffectiveConfig
    state: ClusterState
    machines: OwnMachines
    listed_machines: MachineSource  # In a fleet, it also has those of the other Clusters.
    objects: ObjectReader  # Reads what no cache holds.
    history: HistoryFacts
    cached_facts: CachedFactProvider
    probing_facts: FactProvider | None = None  # None for a dump.
    live_facts: LiveFacts | None = None  # None for a dump.
    live: ConnectedCluster | None = None  # None for a dump.
    connection: Connection | None = None  # None for a dump.
    left_out: frozenset[str] = frozenset()  # Of "machines" and CSRs, the plurals that a dump lacks.

    @property
    def clients(self) -> Connection:
        if self.connection is None:  # `doctor` shows this as a check that could not be made.
            raise KubeError("A dump cannot show this. Run the command on the cluster.")
        return self.connection

    @property
    def stale_reasons(self) -> list[str]:
        """Why the requests, the Nodes or the Machines cannot be relied on."""
        found = (store.stale_reason(time.monotonic()) for store in self.state.client_rule_stores)
        return list(dict.fromkeys(filter(None, found)))

    async def load(self, fresh_for: float = math.inf, quickly: bool = False) -> None:
        """Lists everything once. Raises KubeError if the CSRs or the Nodes cannot be listed."""
        if self.live:
            # The quick list has no pages, and so no bound.
            quickly = quickly and not self.live.client.budget.is_limited
            await load_each(informers_of(self.live, self.listed_machines), fresh_for, quickly)
            require_requests_and_nodes(self.state)

    async def load_without_machines(self) -> None:
        """For a Cluster of a fleet, whose Machines were listed once for all."""
        assert self.live
        await load_each(list(self.live.informers.values()))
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

    async def evaluate(self, node: str, facts: FactProvider) -> Decision:
        """Any provider but `live_facts` must take its shared answers from `cached_facts`."""
        await asyncio.sleep(0)  # It may fetch nothing, and other nodes' probes would time out.
        shared = () if facts is self.live_facts else (self.cached_facts,)
        evaluator = Evaluator(self.state, lambda: self.config.policy, facts, shared)
        return await evaluator.start(node).decide_with_fetches()

    async def evaluate_cached(self, node: str) -> Decision:
        """Decides from the caches, without any request or connection for this node."""
        return await self.evaluate(node, self.cached_facts)

    async def evaluate_live(self, node: str) -> Decision:
        """Decides as the controller does, with live reads and connections to the kubelet."""
        return await self.evaluate(node, self.live_facts or self.cached_facts)

    async def judge_instead(self, request: Request) -> Verdict:
        """As `evaluate_cached` would, if it were the node's only pending request."""
        evaluator = Evaluator(self.state, lambda: self.config.policy, self.cached_facts)
        return await evaluator.judge_instead(request)

    async def probe_hosts(self, decisions: list[Decision]) -> list[Decision]:
        """Decides again on the nodes whose verdicts need a probe of the host, or DNS.

        Those that are not reached in time keep their decision, and are shown as Unverified.
        """
        by_node, slots = {each.node: each for each in decisions}, asyncio.Semaphore(PROBED_AT_ONCE)

        async def probe(node: str, facts: FactProvider) -> None:
            async with slots:
                by_node[node] = await self.evaluate(node, facts)

        with suppress(TimeoutError):
            async with asyncio.timeout(PROBING_TIMEOUT), asyncio.TaskGroup() as tasks:
                for decision in decisions:
                    needs_probe = any(self._needs_probe(wait.verdict) for wait in decision.waits)
                    if needs_probe and self.probing_facts:
                        tasks.create_task(probe(decision.node, self.probing_facts))
        return list(by_node.values())

    def reason_for(self, verdict: Verdict, pauses: PauseState = NOT_PAUSED) -> Reason:
        """The reason to show. This command approves nothing and measures no settle time."""
        if verdict.action is Action.APPROVE:
            reason = Reason.APPROVABLE
        elif self._needs_only_time(verdict):
            is_known = verdict.result and verdict.result.rule is RuleName.RECOVERY
            reason = Reason.RECOVERING if is_known else Reason.JOINING
        elif verdict.reason is Reason.SETTLING:
            reason = verdict.reason
        else:
            return verdict.reason
        # Each of those three promises an approval.
        if pauses.active:
            return pauses.active[0].reason
        return Reason.DRY_RUN if self.config.dry_run else reason

    def next_step_for(self, verdict: Verdict, reason: Reason, pauses: PauseState) -> Advice:
        """For the reason that `reason_for` gave."""
        request = verdict.request
        if self.live is None and reason is Reason.UNVERIFIED:
            if NO_JOIN_TOKENS.why in verdict.detail:
                return self.advice(_NO_TOKENS_IN_A_DUMP, EXPLAIN, request=request)
            return self.advice(_NOT_IN_THE_DUMP)
        if reason in PROMISES and not all(check.made for check in checks_of(verdict)):
            return self.advice(_NOT_PROBED, EXPLAIN, request=request)
        if reason is verdict.reason:
            node = self.state.nodes.get(request.node)
            if node and (cause := likely_cause(verdict, node, lambda: self.view_of(request.node))):
                return self.advice(cause, request=request)
            if not self.may_lack_route(verdict):
                return self.advice(verdict.step, request=request)
            first = CHECK_THE_ENTRY if CHECK_THE_ENTRY in verdict.step.parts else ""
            rest = (each for each in verdict.step.parts if each != first)
            return self.advice(first, _PROBED_FROM_HERE, *rest, request=request)
        if reason is Reason.APPROVABLE and host_answers(verdict):
            return self.advice(_MAY_BE_SETTLING, reason.step, request=request)
        if self.config.cluster and pauses.active and reason is pauses.active[0].reason:
            return self.advice(pauses.active[0].next_step)
        return self.advice(reason.step, request=request)

    def may_lack_route(self, verdict: Verdict) -> bool:
        """Whether it is held by a probe that failed from here, and may not for the approver."""
        return (
            self.live_facts is not None
            and not self.config.is_in_pod
            and bool(self.live_facts.unreached.get(verdict.request.node))
            and any(each.reason in _MAY_NEED_A_ROUTE for each in verdict.failures)
        )

    def uncounted_machines(self, verdict: Verdict) -> list[str]:
        """A hint for a Machine that has the node's name, in a namespace that does not count."""
        # Without its Machine, a node falls to the policy, whose reasons are others.
        fell_to_policy = verdict.result and verdict.result.rule is RuleName.POLICY
        if not any(fell_to_policy or each.reason in NO_HOST for each in verdict.failures):
            return []
        name, counted = verdict.request.node, " and ".join(self.config.scope.namespaces)
        return [
            f"Machine {each} has {name}, but only Machines in {counted} count. "
            + count_its_namespace(each)
            for each in self.listed_machines.ignored()
            if name in (*each.lookup_keys, *each.object_names)
        ][:1]

    def advice(self, *step: Part, request: Request | None = None) -> Advice:
        """The step, with the --cluster that this command was given."""
        return Advice.about(request, *step, cluster=self.config.cluster)

    def runnable(self, *step: Part, node: Node | str | None = None) -> str:
        ip = next(iter(node.ips), "") if isinstance(node, Node) else ""
        return str(Advice(*step, node=str(node or ""), ip=ip, cluster=self.config.cluster))

    def view_of(self, node: str) -> View:
        """What the caches hold about it, with no answers."""
        return self.state.view(node, lambda _: None, time.monotonic())

    def hint_without_approver(self, node: str) -> str:
        """For a serving request, if no approver was found and its distribution brings none."""
        config, of_node = self.config, self.state.nodes.get(node)
        marked = of_node and distribution_of(of_node.software)
        if config.deployment or config.is_in_pod or config.is_config_missing:
            return ""
        return "" if marked and not marked.serving_bootstrap else _NO_APPROVER

    def _needs_probe(self, verdict: Verdict) -> bool:
        """A host that shows its identity would also take the place of Contested as the reason."""
        reasons = {each.reason for each in verdict.failures}
        may_change = is_unsure(verdict) or reasons == {Reason.CONTESTED, Reason.UNVERIFIED}
        return may_change and not self.stale_reasons

    def _needs_only_time(self, verdict: Verdict) -> bool:
        """Whether all that is left is a settle time, which only the leader can measure."""
        return (
            verdict.request.kind is Kind.CLIENT
            and is_unsure(verdict)
            and not self.stale_reasons
            and host_answers(verdict)
            and all(each.topic is Topic.SETTLE_TIME for each in verdict.failures)
        )

    async def read_leader(self) -> Leader:
        now = self.clients.management.clock.now() if self.config.fleet else self.state.now().server
        return await find_leader(self.config, self._lease_reader, now)

    async def read_lease(self) -> Fact[Json]:
        return await find_lease(self.config, self._lease_reader)

    @property
    def _lease_reader(self) -> ObjectReader:
        return LiveObjects(self.clients.management) if self.config.fleet else self.objects

    async def read_bans(self) -> dict[str, Ban]:
        """By `ban_name`. Empty if they cannot be read."""
        bans = await self.find_bans()
        return bans.value if isinstance(bans, Known) else {}

    async def find_bans(self) -> Fact[dict[str, Ban]]:
        return (await self.cached_facts.fetch(Bans())).fact

    async def read_pauses(self) -> PauseState:
        management = self.connection.management if self.connection else None
        return await read_pauses(self.config, self.objects, management)


def is_unsure(verdict: Verdict) -> bool:
    """Whether it is held only by what is unknown. A serving request needs one rule of several."""
    unverified = [each.reason is Reason.UNVERIFIED for each in verdict.failures]
    return any(unverified) and (verdict.request.kind is Kind.SERVING or all(unverified))


def checks_of(verdict: Verdict) -> list[Check]:
    return verdict.result.checks if verdict.result else verdict.failures


def host_answers(verdict: Verdict) -> bool:
    return any(each.passed and each.reason is Reason.HOST_SILENT for each in checks_of(verdict))


@asynccontextmanager
async def open_snapshot(
    connection: Connection, config: EffectiveConfig, machines: Machines
) -> AsyncIterator[Snapshot]:
    """The caches are still empty: call `load` or `watched`."""
    client, objects = connection.workload, LiveObjects(connection.workload)
    history = history_facts(config, connection)
    live = ConnectedCluster(
        client,
        host_sources(machines.own, config.inventory),
        dial_loopback=config.dial_loopback,
        policy=lambda: config.policy,
        keep_abandoned=True,
        tenancy=machines.tenancy,
        history=history,
        obeys_incumbent=config.obeys_incumbent,
    )
    history.requests, live_facts = live.state.requests, LiveFacts(live.facts)
    facts = CachedFactProvider(live.state, objects, live.facts, history=history)
    async with aclosing(live):
        yield Snapshot(
            config=config,
            state=live.state,
            machines=machines.own,
            listed_machines=machines.listed,
            objects=objects,
            history=history,
            cached_facts=facts,
            probing_facts=ProbingFactProvider(facts, live_facts, also=(CaughtUp, Resolve)),
            live_facts=live_facts,
            live=live,
            connection=connection,
        )
