"""Answers the rules' questions from the caches or a dump, with no API request per node."""

import asyncio
import math
from collections import defaultdict
from typing import Any

from cachetools import TTLCache

from approver.deployment.objects import ObjectReader, all_listed
from approver.engine.admission import BANS, POLICIES, POLICY_BINDINGS
from approver.engine.api_addresses import IN_THE_CLUSTER
from approver.engine.evaluation import FactProvider, as_of_now
from approver.engine.fact_fetcher import ReadHistory, no_history
from approver.engine.state import ClusterState
from approver.kube.errors import KubeError
from approver.model.api_addresses import read_api_addresses
from approver.model.ban import read_bans
from approver.model.facts import Absent, Fact, Known, Observation, Unknown
from approver.model.recovery_policy import recovery_policy_name, why_unguarded
from approver.rules import questions as q

# A KubeadmConfig holds the whole token, so nobody is asked to dump one.
NO_JOIN_TOKENS = Unknown("a dump does not show the join tokens (nodeClientCert.bindTokens)")


class CachedFactProvider:
    def __init__(
        self,
        state: ClusterState,
        objects: ObjectReader,
        live: FactProvider | None,
        history: ReadHistory = no_history,
    ) -> None:
        self._state, self._objects, self._live = state, objects, live
        self._history = history
        # Answers that serve many nodes.
        self._shared: TTLCache[object, Fact[Any]] = TTLCache(math.inf, ttl=q.PROBE_INTERVAL)
        self._reading = defaultdict[object, asyncio.Lock](asyncio.Lock)

    async def fetch(self, question: q.Question[Any]) -> Observation[Any]:
        return as_of_now(await self._answer(question))

    def find_answer(self, question: q.Question[Any]) -> Observation[Any] | None:
        """Only what nearly every request asks, or each node would be decided twice."""
        is_common = isinstance(question, q.ReservedAddresses | q.SharedRead)
        fact = self._shared.get(question) if is_common else None
        return None if fact is None else as_of_now(fact)

    def submit(self, question: q.Question[Any], node: str) -> bool:
        return False

    async def _answer(self, question: q.Question[Any]) -> Fact[Any]:
        match question:
            case q.LiveNode(name):  # Nothing is approved by this answer, so the cache will do.
                node = self._state.nodes.get(name)
                return Known(node) if node else Absent()
            case q.JoinToken() | q.AllJoinTokens() | q.ReservedAddresses() | q.SharedRead():
                return await self._shared_answer(question)
            case q.History(node):
                return await self._history(node)
            case q.NodeLease() | q.LiveLease():  # The rule goes on, as if the RBAC were missing.
                return Absent("The node's Lease was not read")
        if self._live:
            return Unknown("this command makes no live checks, but machine-approver explain does")
        return Unknown("a dump allows no live checks")

    async def _shared_answer(self, question: q.Question[Any]) -> Fact[Any]:
        async with self._reading[question]:
            if (fact := self._shared.get(question)) is None:
                fact = self._shared[question] = await self._read(question)
            return fact

    async def _read(self, question: q.Question[Any]) -> Fact[Any]:
        if not self._live:
            return await _answer_from_dump(self._objects, question)
        try:
            return (await self._live.fetch(question)).fact
        except KubeError as error:  # It is shared too, or each node would wait to fail in turn.
            return Unknown(str(error))


class ProbingFactProvider:
    """Also connects to the kubelet's port. A command that keeps running reuses each result."""

    def __init__(
        self, cached: FactProvider, live: FactProvider, also: tuple[type, ...] = ()
    ) -> None:
        """`also` has further kinds of question to answer live."""
        self._cached, self._live, self._kinds = cached, live, (q.Probe, q.ApiServerReady, *also)
        self._probed: TTLCache[object, Fact[Any]] = TTLCache(math.inf, ttl=q.PROBE_INTERVAL)

    async def fetch(self, question: q.Question[Any]) -> Observation[Any]:
        if not isinstance(question, self._kinds):
            return await self._cached.fetch(question)
        fact = self._probed.get(question)
        if fact is None:
            fact = self._probed[question] = (await self._live.fetch(question)).fact
        return as_of_now(fact)


async def _answer_from_dump(dump: ObjectReader, question: q.Question[Any]) -> Fact[Any]:
    """What was not dumped is skipped wherever the rules would skip what is forbidden."""
    match question:
        case q.ReservedAddresses():
            return await _reserved_addresses(dump)
        case q.Bans():
            return Known(read_bans(all_listed([await dump.every(BANS)])))
        case q.RecoveryPolicy(account):
            policy = await dump.find(POLICIES, recovery_policy_name(account))
            bindings = await dump.every(POLICY_BINDINGS)
            if isinstance(policy, Unknown) or isinstance(bindings, Unknown):
                return Unknown("the dump lacks the admission policies or their bindings")
            found = policy.value if isinstance(policy, Known) else None
            return Known(why_unguarded(account, found, bindings.value))
        case q.AllJoinTokens():
            return q.TOKENS_FORBIDDEN
        case q.JoinToken():
            return NO_JOIN_TOKENS
    raise NotImplementedError(question)


async def _reserved_addresses(dump: ObjectReader) -> Fact[Any]:
    facts = [await dump.find(each.resource, each.resource.only) for each in IN_THE_CLUSTER]
    service, info, infrastructure = (f.value if isinstance(f, Known) else None for f in facts)
    try:
        return Known(read_api_addresses(service, info, infrastructure, {}))
    except ValueError as error:
        return Unknown(str(error))
