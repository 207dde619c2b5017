"""A replay, in real time, of the recovery from an outage that left a day's requests pending.

The approver has its default settle time, and starts only when the whole backlog is in place.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from datetime import timedelta

from approver.sandbox import objects, pki
from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.etcd import Entry, entry_for
from approver.sandbox.kubelet import REAL_TIME, Bootstrap, LastingKubelet, Timing
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.lifelike import lifelike
from approver.sandbox.scenarios.comeback import SUCCESS, Comeback, recovering_approver
from approver.sandbox.scenarios.impostors import after_an_outage
from approver.sandbox.scenarios.script import OnProgress, Report, Script, certificate_steps
from approver.sandbox.scenarios.tracking import Tracker
from approver.sandbox.waiting import eventually, in_background

REQUESTS_PER_KUBELET = 96
PATIENCE = REAL_TIME.patience[-1]
GAP = REAL_TIME.retry_gaps[-1]
CYCLE = PATIENCE + GAP
"""From one request of a kubelet to its next."""
STALL_TIMEOUT = 420


def script(nodes: int) -> Script:
    title = f"The morning after, with {REQUESTS_PER_KUBELET * nodes:,} requests pending"
    story = (
        "The kubelets have asked every 15 minutes for a day, each at a different time.",
        "Nothing is compressed: with settle at its default of 2m, this takes minutes.",
    )
    steps = {"expired": ("Nodes given a day's backlog", nodes), **certificate_steps(nodes)}
    return Script(title, story, steps, SUCCESS, replay)


class _WaitingKubelet(LastingKubelet):
    """Starts `phase` seconds after it filed a request, as if it had been running all along."""

    def __init__(
        self, cluster: Cluster, bootstrap: Bootstrap, name: str, ip: str, phase: float
    ) -> None:
        timing = Timing(
            patience=(max(0, PATIENCE - phase), PATIENCE),
            retry_gaps=(min(GAP, CYCLE - phase), GAP),
            serving_delay=6,
        )
        super().__init__(bootstrap, name, ip, timing=timing)
        self._cluster = cluster
        self._phase = timedelta(seconds=phase)

    async def _file_client_request(self, name: str, key: pki.Key) -> None:
        if self.client_requests:
            await super()._file_client_request(name, key)
        else:
            request = objects.client_csr(self.name, name=name, key=key, age=self._phase)
            self.client_requests.append(await self._cluster.create(request))


async def replay(plane: ControlPlane, nodes: int, on_progress: OnProgress) -> Report:
    rng = random.Random(0)
    phases = {f"worker-{index}": rng.uniform(0, CYCLE) for index in range(nodes)}
    async with Cluster.on(plane) as cluster:
        backlog = await _write_backlog(cluster, phases, on_progress)
        async with Bootstrap.on(plane) as bootstrap:
            fleet = [
                _WaitingKubelet(cluster, bootstrap, name, ip, phase)
                for ip, (name, phase) in zip(unused_ips(nodes), phases.items(), strict=True)
            ]
            comeback = Comeback(fleet, backlog)
            with bootstrap.requests.listen(comeback.tally.on_change):
                async with after_an_outage(cluster, bootstrap) as comeback.impostors:
                    return await _recover(cluster, fleet, comeback, on_progress)


async def _write_backlog(
    cluster: Cluster, phases: dict[str, float], on_progress: OnProgress
) -> list[str]:
    """Write all but the newest request of each node, and return their names."""
    names: list[str] = []

    def abandoned_requests() -> Iterator[Entry]:
        for done, (node, phase) in enumerate(phases.items(), 1):
            for cycles in range(1, REQUESTS_PER_KUBELET):
                names.append(objects.new_csr_name())
                age = timedelta(seconds=phase + cycles * CYCLE)
                yield entry_for(objects.client_csr(node, name=names[-1], age=age))
            on_progress({"expired": done})

    await cluster.etcd.load(abandoned_requests())
    return names


async def _write_hosts(cluster: Cluster, fleet: Sequence[LastingKubelet]) -> None:
    await eventually(
        lambda: all(each.client_requests for each in fleet), "the kubelets to ask", timeout=120
    )
    hosts = (objects.lost_host(each.name, each.ip, each.port) for each in fleet)
    await cluster.create_all(lifelike(obj) for host in hosts for obj in host)
    await cluster.create_all(objects.node_lease(each.name, timedelta(days=1)) for each in fleet)


async def _recover(
    cluster: Cluster, fleet: Sequence[LastingKubelet], comeback: Comeback, on_progress: OnProgress
) -> Report:
    # The fleet stops first: its heartbeats would slow the long list that the report needs.
    async with AsyncExitStack() as until_reported:
        async with in_background(*(each.run() for each in fleet)):
            await _write_hosts(cluster, fleet)
            approver = await until_reported.enter_async_context(recovering_approver(cluster))
            comeback.start_clock()
            await comeback.follow(
                Tracker(cluster.plane, approver, comeback.progress, on_progress, STALL_TIMEOUT)
            )
        return await comeback.judge(cluster, approver, since="Approver's start")
