"""Probes a few Ready Nodes now and then, so that a missing route shows before a join is held."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from approver.engine.engine import Engine
from approver.engine.outcomes import LeadershipChanged, Outcome
from approver.model.duration import MINUTE
from approver.model.facts import Known
from approver.model.policy import RecoveryMode
from approver.rules.client.host_port import endpoints_of, usable
from approver.rules.hosts import for_client_certificate
from approver.rules.questions import PortState, Probe, ProbeResult
from approver.runtime.log import log
from approver.runtime.tasks import set_within

FIRST_AFTER = 1.0
WHILE_ANSWERING, OTHERWISE = 5 * MINUTE, 30.0
NODES_PROBED, NODES_CONSIDERED, ADDRESSES_PROBED = 3, 20, 2


class RouteCheck:
    def __init__(self, engine: Engine, has_inventory: bool) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._engine, self._state = engine, engine.cluster.state
        self._has_inventory = has_inventory
        self._answered: bool | None = None
        self._leadership_changed = asyncio.Event()
        engine.outcomes.subscribe(self._on_outcome)

    @property
    def has_route(self) -> bool | None:
        """Whether any kubelet answered. None if none was probed, or no rule needs a route."""
        tenancy = self._state.tenancy
        cluster = tenancy.cluster_record() if tenancy else None
        # Such a Cluster is known to have none. It is probed only for the sake of its recoveries.
        is_excused = cluster is not None and not cluster.verifies_hosts
        return self._answered if self._is_needed() and not is_excused else None

    async def run(self) -> NoReturn:
        await self._engine.workers_started.wait()
        reported = None
        while True:
            await asyncio.sleep(FIRST_AFTER)
            self._leadership_changed.clear()
            answered = self._answered = await self._check() if self._is_needed() else None
            if (has_route := self.has_route) != reported:
                reported = has_route
                self.on_change()
                if has_route is False:
                    log.warning("no route to the kubelets", so="what needs a probe will be held")
            await set_within(self._leadership_changed, WHILE_ANSWERING if answered else OTHERWISE)

    def _is_needed(self) -> bool:
        policy = self._engine.options.policy()
        return self._engine.gate.is_active() and (
            policy.node_client_cert.verify_host
            or policy.node_recovery.mode is RecoveryMode.GUARDED
            or self._has_inventory
            or (policy.serving_policy is not None and not policy.serving_policy.ip_ranges)
        )

    async def _check(self) -> bool | None:
        ready = [each.name for each in self._state.nodes.all() if each.ready == "True"]
        sample = random.sample(ready, min(len(ready), NODES_CONSIDERED))
        found = {node: each for node in sample if (each := self._endpoints_of(node)) is not None}
        if found and not any(found.values()):  # As where the networks of a fleet overlap.
            return False
        results = [
            (node, fact.value)
            for node, endpoints in [each for each in found.items() if each[1]][:NODES_PROBED]
            for endpoint in endpoints
            if isinstance(fact := await self._engine.cluster.facts.prober.probe(endpoint), Known)
        ]
        if results:
            self._note_whose_hosts_answer(results)
        # A proxy on the way may accept connections that lead nowhere.
        answered = any(each.state is PortState.WAITING or each.certificate for _, each in results)
        return answered and not self._state.reaches_other_hosts if results else None

    def _note_whose_hosts_answer(self, results: list[tuple[str, ProbeResult]]) -> None:
        """Otherwise a waiting kubelet of another network could vouch for a node that is down."""
        misled = {node for node, each in results if each.shows(each.node)}
        # One Node is not enough, because a compromised one can show anything.
        are_others = len(misled) > 1 and not any(each.shows(node) for node, each in results)
        if self._state.reaches_other_hosts != are_others:
            self._state.reaches_other_hosts = are_others
            self._engine.requeue_all()

    def _endpoints_of(self, node: str) -> list[Probe] | None:
        """Empty if its host has addresses, and none of them may be probed."""
        view = self._state.view(node, lambda _: None, time.monotonic())
        view = replace(view, reaches_other_hosts=False)
        _, host = for_client_certificate(view)
        endpoints = endpoints_of(view, host, is_new=True)  # So no Node can hide the others.
        # They name no node, so that the rules do not take them for their own earlier probes.
        probes = [Probe(each.ip, each.port, "") for each in usable(endpoints)[:ADDRESSES_PROBED]]
        return probes if probes or (host and endpoints) else None

    def _on_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, LeadershipChanged):
            self._leadership_changed.set()
