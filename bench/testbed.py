"""The cluster on which a scenario runs: fills it with objects, and runs each contender on it."""

import asyncio
import base64
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from approver.sandbox import objects, rights
from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.etcd import BATCH, Entry, entry_for, key_prefix
from approver.sandbox.resources import (
    CLUSTER_OPERATORS,
    HISTORIES,
    LEASES,
    MACHINES,
    NODES,
    Object,
    ResourceType,
    name_of,
)
from approver.sandbox.slot import Approver
from approver.sandbox.waiting import for_each
from bench.approval_watch import ApprovalWatch
from bench.contenders import OUR_APPROVER, Contender
from bench.fleet import Host
from bench.results import CHECKOUT, RELEASES, Outcome, Turn
from tests.support.kubelets.waiting_kubelets import waiting_kubelets

HISTORY_CRD = Path(__file__).parents[1] / "manifests/chart/crd/nodecertificatehistories.yaml"
OUR_STALL_TIMEOUT = 60
"""Seconds without an approval after which we, or the limit, count as stalled."""
HOSTS_PER_BLOCK = 1024


@dataclass(frozen=True)
class Plan:
    peers: Sequence[Contender]
    rounds: int | None  # None leaves it to each scenario.
    peer_rounds: int | None  # Likewise.
    scale: float
    patience: float  # Seconds for which a peer is measured, and for which it may stall.
    on_step: Callable[[str], None] = lambda _: None
    on_turn: Callable[[Turn], None] = lambda _: None
    stored_nodes: list[Entry] = field(default_factory=list)  # Slow to make, so made once.

    def sized(self, count: int) -> int:
        return max(3, round(count * self.scale))

    def timeout_for(self, contender: Contender) -> float:
        is_ours = not contender.is_peer or contender.label in RELEASES
        return OUR_STALL_TIMEOUT if is_ours else self.patience

    def order(self, rounds: int, peer_rounds: int, *others: Contender) -> list[Contender]:
        """We and `others` swap places in each round, so that drift favours neither.

        So does another checkout. An earlier release takes part only as one of `others`.
        """
        peers = [each for each in self.peers if each.label not in RELEASES]
        checkouts = [each for each in self.peers if each.label == CHECKOUT]
        regulars, turns = [OUR_APPROVER, *others, *checkouts], []
        peer_rounds = peer_rounds if self.peer_rounds is None else self.peer_rounds
        for number in range(self.rounds or rounds):
            turns += regulars[::-1] if number % 2 else regulars
            turns += peers if number < peer_rounds else ()
        return turns


class Testbed:
    def __init__(self, cluster: Cluster, plan: Plan, kubelets: ExitStack) -> None:
        self.cluster, self.plan = cluster, plan
        self._numbers = itertools.count()
        self._kubelets = kubelets
        self._booted_blocks: set[int] = set()

    @classmethod
    @asynccontextmanager
    async def set_up(cls, plan: Plan) -> AsyncIterator["Testbed"]:
        """A control plane of its own. It has no signer, which would only compete for the cores."""
        plan.on_step("starting a control plane")
        async with ControlPlane.start(signer=False) as plane, Cluster.on(plane) as cluster:
            await cluster.install(CLUSTER_OPERATORS)
            await cluster.ensure_namespace(objects.MACHINE_NAMESPACE)
            with ExitStack() as kubelets:
                testbed = cls(cluster, plan, kubelets)
                await testbed.install_history()
                await cluster.rights.grant(*rights.READ_ADMISSION)  # Or no ban would be looked for.
                yield testbed

    async def dump(self, resource: ResourceType) -> list[Entry]:
        """Every such object as the API server encoded it, in order of name, for `load`."""
        etcd, prefix = self.cluster.etcd, key_prefix(resource, None)
        entries: list[Entry] = []
        while True:
            start = entries[-1][0] + b"\0" if entries else prefix
            page = await etcd.call("range", key=start, range_end=prefix + b"\xff", limit=BATCH)
            for each in page.get("kvs", ()):
                entries.append((base64.b64decode(each["key"]), base64.b64decode(each["value"])))
            if not page.get("more"):
                return entries

    async def install_history(self) -> None:
        await self.cluster.install(HISTORIES, definition=yaml.safe_load(HISTORY_CRD.read_text()))
        await self.cluster.rights.grant(rights.KEEP_HISTORIES)

    async def add_joined_hosts(self, count: int) -> list[Host]:
        """Hosts that have joined. They must be the first to be made."""
        self.plan.on_step(f"making {count:,} Nodes")
        hosts, stored = self.boot(self.new_hosts(count)), self.plan.stored_nodes
        await self.load(MACHINES, (entry_for(host.machine(joined=True)) for host in hosts))
        await self.load(NODES, stored[:count])
        if missing := hosts[len(stored) :]:
            await for_each(missing, lambda host: self.cluster.create(host.node()))
            stored[:] = await self.dump(NODES)
        return hosts

    async def provision(self, count: int, *, addressed: bool = True) -> list[Host]:
        """Hosts that have a Machine, and have yet to join."""
        hosts = self.boot(self.new_hosts(count))
        await self.load(MACHINES, (entry_for(host.machine(addressed=addressed)) for host in hosts))
        return hosts

    def new_hosts(self, count: int) -> list[Host]:
        return [Host(next(self._numbers)) for _ in range(count)]

    def boot(self, hosts: list[Host]) -> list[Host]:
        """Have their kubelets wait on port 10250. Each call may start a process, hence blocks."""
        blocks = {host.number // HOSTS_PER_BLOCK for host in hosts} - self._booted_blocks
        self._booted_blocks |= blocks
        numbers = (block * HOSTS_PER_BLOCK + n for block in blocks for n in range(HOSTS_PER_BLOCK))
        self._kubelets.enter_context(waiting_kubelets(Host(number).ip for number in numbers))
        return hosts

    async def load(self, resource: ResourceType, entries: Iterable[Entry]) -> None:
        """Write to etcd, and wait until the API server has it in its cache."""
        version = await self.cluster.etcd.load(entries)
        query = {"resourceVersion": version, "fieldSelector": "metadata.name=none"}
        await self.cluster.api.items(resource, **query)

    async def turn(
        self,
        contender: Contender,
        measure: Callable[["RunningContender"], Awaitable[Outcome]],
        *,
        url: str | None = None,
        cluster_flags: Sequence[str] = (),
    ) -> None:
        """Start the contender, have `measure` time it, end it, and report the turn.

        `cluster_flags` replace the flags that point it at the testbed's cluster.
        """
        self.plan.on_step(contender.label)
        cluster = self.cluster
        await cluster.etcd.clear(LEASES, rights.NAMESPACE)  # Or it would wait out the last leader.
        kubeconfig = None if cluster_flags else await cluster.kubeconfig(url=url)
        async with ApprovalWatch.on(cluster.api) as watch:
            process = Approver(
                cluster.plane.workspace, kubeconfig, cluster_flags, command=contender.command
            )
            running = RunningContender(contender, process, watch, self)
            try:
                outcome, problem = await measure(running), ""
                running.figures["peak_mib"] = process.peak_memory() / 2**20
            except SandboxError as error:
                if process.exit_code is None:
                    raise
                outcome, problem = Outcome.FAILED, str(error)
            finally:
                process.kill()
        if wrong := watch.approved_at.keys() - running.approvable:
            problem = f"approved {len(wrong):,} requests that it should have left pending"
        figures = {name: round(value, 4) for name, value in running.figures.items()}
        self.plan.on_turn(Turn(contender.label, outcome, figures, problem, running.notes))


class RunningContender:
    """A contender during its turn."""

    def __init__(
        self, contender: Contender, process: Approver, watch: ApprovalWatch, testbed: Testbed
    ) -> None:
        self.contender, self.process, self.watch = contender, process, watch
        self.plane = testbed.cluster.plane
        self.patience = testbed.plan.timeout_for(contender)
        self.figures: dict[str, float] = {}
        self.notes: dict[str, str] = {}
        self.approvable: set[str] = set()  # The requests that it may approve.
        self._testbed = testbed

    async def until(self, condition: Callable[[], object]) -> bool:
        """Whether approvals make `condition` true before the timeout."""
        for _ in range(10):
            if await self.watch.until(condition, self.patience / 10):
                return True
            self.process.check_running()
        return False

    async def approves_all(self) -> Outcome:
        """Wait for all that is `approvable`. A peer has only so long, however well it is doing."""
        approved = self.watch.approved_at.keys()
        while True:
            before = len(approved)
            if await self.until(lambda: approved >= self.approvable):
                return Outcome.FINISHED
            if len(approved) == before:
                return Outcome.STALLED
            if self.contender.is_peer:
                return Outcome.CUT_OFF

    async def time_approval(self, request: Object, cause: Awaitable[object]) -> float | None:
        """Seconds from the start of `cause` until the approval shows. None if it never does."""
        name, began = name_of(request), time.monotonic()
        self.approvable.add(name)
        await cause
        approved_at = self.watch.approved_at
        return approved_at[name] - began if await self.until(lambda: name in approved_at) else None

    async def warm_up(self) -> bool:
        """Let one node join: the one sign of readiness that every approver gives."""
        [host] = await self._testbed.provision(1)
        request = host.client_request()
        if await self.time_approval(request, self._testbed.cluster.create(request)) is None:
            return False
        await asyncio.sleep(0.5)
        return True
