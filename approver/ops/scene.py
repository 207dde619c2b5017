"""What a command looks at: a cluster or a dump of one, and the setup by which it is judged."""

import math
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import Struct

from approver.cluster.hearing import Court, Hearing
from approver.cluster.live import LiveCluster
from approver.cluster.matcher import Matcher
from approver.cluster.observer import API_SERVICE, SERVICES
from approver.cluster.pause import pause_in
from approver.cluster.state import ClusterState, MachineScope
from approver.kube.errors import KubeError
from approver.kube.freshness import FRESH_FOR
from approver.kube.lease import leases
from approver.model.facts import Absent, Fact, Known, Observation, Unknown
from approver.model.fields import dig, format_time, text, timestamp
from approver.model.policy import Policy
from approver.model.service import read_service_ips
from approver.ops.deployed import Deployed
from approver.ops.objects import Objects
from approver.rules import questions as q
from approver.rules.reasons import Reason
from approver.rules.verdict import Action, Decision, Path, Verdict
from approver.runtime.tasks import owning_tasks
from approver.runtime.troubles import Troubles

T = TypeVar("T")


class Basis(Struct, frozen=True, kw_only=True, rename="camel"):
    """A setup, as it is shown."""

    deployment: str
    namespace: str  # Of the Lease and of the pause. Empty is any.
    config: str
    machines: str
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """How the approver is set up, as far as flags and its Deployment tell."""

    deployed: Deployed | None
    policy: Policy
    config_origin: str
    config_error: str  # Why the deployed config is invalid, if it is.
    scope: MachineScope
    namespace: str  # Of the Lease and of the pause.
    lease: str  # Empty without leader election.
    dry_run: bool
    dial_loopback: bool
    serves_from_afar: bool  # It runs in the management cluster.
    notes: tuple[str, ...]  # What could not be found out.

    @property
    def basis(self) -> Basis:
        scope = self.scope
        machines = ", ".join("/".join(filter(None, api)) for api in scope.apis)
        machines += f" in {scope.namespace}" if scope.namespace else ""
        machines += f", cluster {scope.cluster_name}" if scope.cluster_name else ""
        return Basis(
            deployment=str(self.deployed or ""),
            namespace=self.namespace,
            config=self.config_origin,
            machines=machines,
            notes=self.notes,
        )


class Leader(Struct, frozen=True, kw_only=True, rename="camel"):
    state: str  # held, expired, none, off or unknown
    lease: str = ""
    holder: str = ""
    renewed: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return {
            "held": self.holder,
            "expired": f"none: {self.holder} last renewed Lease {self.lease} at {self.renewed}",
            "none": f"none: nobody holds Lease {self.lease}",
            "off": "no election",
        }.get(self.state, f"unknown: {self.detail}")


@dataclass(slots=True)
class Scene:
    state: ClusterState
    objects: Objects
    setup: Setup
    live: LiveCluster | None  # None for a dump.
    _service_ips: Fact[Any] | None = field(default=None, init=False)
    _matcher: Matcher = field(default_factory=Matcher, init=False)

    @property
    def cluster(self) -> LiveCluster:
        assert self.live, "for commands that take no dump"
        return self.live

    @property
    def doubts(self) -> list[str]:
        """Why the requests, the Nodes or the Machines cannot be relied on."""
        found = (store.doubt(time.monotonic()) for store in self.state.essential)
        return list(dict.fromkeys(filter(None, found)))

    async def skim(self, node: str) -> Decision:
        """Decides from the stores, with no request or dial of the node's own."""
        return await Hearing(Court(self.state, lambda: self.setup.policy, self), node).settle()

    async def hear(self, node: str) -> Decision:
        """Decides as the controller does."""
        witness = self.live.observer if self.live else self
        return await Hearing(Court(self.state, lambda: self.setup.policy, witness), node).settle()

    def reason_for(self, verdict: Verdict, paused: bool | None) -> Reason:
        """As an onlooker must put it, who approves nothing and has not watched a period pass."""
        if verdict.action is Action.APPROVE:
            if paused:
                return Reason.PAUSED
            return Reason.DRY_RUN if self.setup.dry_run else Reason.APPROVABLE
        is_recovery = verdict.finding is not None and verdict.finding.path is Path.RECOVERY
        only_unverified = all(each.reason is Reason.UNVERIFIED for each in verdict.failures)
        if is_recovery and only_unverified and not self.doubts:
            return Reason.RECOVERING
        return verdict.reason

    async def is_paused(self) -> bool | None:
        found = await _or_unknown(self.objects.every(pause_in(self.setup.namespace)))
        return bool(found.value) if isinstance(found, Known) else None

    async def leader(self) -> Leader:
        if not self.setup.lease:
            return Leader(state="off")
        name = f"{self.setup.namespace}/{self.setup.lease}"
        found = await _or_unknown(self.objects.find(leases(self.setup.namespace), self.setup.lease))
        if isinstance(found, Unknown):
            return Leader(state="unknown", lease=name, detail=found.why)
        spec = dig(found.value, "spec") if isinstance(found, Known) else None
        if not (holder := text(spec, "holderIdentity")):
            return Leader(state="none", lease=name)
        renewed, lasts = timestamp(spec, "renewTime") or 0, dig(spec, "leaseDurationSeconds")
        is_held = isinstance(lasts, int) and self.state.now().server - renewed <= lasts
        state = "held" if is_held else "expired"
        return Leader(state=state, lease=name, holder=holder, renewed=format_time(renewed))

    async def load(self, fresh_for: float = math.inf) -> None:
        if self.live:
            await self.live.load(fresh_for)

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Loads the stores, and keeps those up to date that say who waits."""
        await self.load(FRESH_FOR)
        troubles = Troubles()
        async with owning_tasks() as tasks:
            for informer in self.live.informers.values() if self.live else ():
                if informer.store in self.state.essential:
                    tasks.create_task(informer.run(troubles), name=informer.store.name)
                elif not informer.store.doubt(time.monotonic()):
                    informer.store.trust(time.monotonic(), math.inf)
            yield

    async def observe(self, question: q.Question[Any]) -> Observation[Any]:
        fact = await self._from_what_we_have(question)
        now = time.monotonic()
        return Observation(fact, now, now)

    async def _from_what_we_have(self, question: q.Question[Any]) -> Fact[Any]:
        match question:
            case q.LiveNode(name):  # An onlooker approves nothing, so the list will do.
                node = self.state.nodes.get(name)
                return Known(node) if node else Absent()
            case q.MatchNames():
                return await self._matcher.match(question)
            case q.NodeLease():  # The rule does without, as for an approver that lacks the right.
                return Absent("no Lease, as none was read")
            case q.ApiServiceIPs() if self.live:  # The same for every node.
                if self._service_ips is None:
                    self._service_ips = (await self.live.observer.observe(question)).fact
                return self._service_ips
            case q.ApiServiceIPs():  # Seldom dumped, and the rule does without this too.
                found = await self.objects.find(SERVICES, API_SERVICE)
                if isinstance(found, Known):
                    return Known(read_service_ips(found.value))
                return Absent()
        return Unknown("only explain tries that" if self.live else "a dump cannot show that")


async def _or_unknown(read: Awaitable[Fact[T]]) -> Fact[T]:
    """A command that watches outlasts an outage."""
    try:
        return await read
    except KubeError as error:
        return Unknown(str(error))
