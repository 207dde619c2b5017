"""A replay of the outage that outlasts the kubelets' certificates.

The API server really ends, and the certificates really expire. Only the durations are short.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta

from approver.sandbox import objects
from approver.sandbox.cluster import Cluster
from approver.sandbox.comeback import (
    Comeback,
    ComebackProgress,
    ComebackReport,
    recovering_approver,
)
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.impostors import after_an_outage
from approver.sandbox.kubelet import Bootstrap, Kubelet, LastingKubelet, Timing
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.slot import Approver
from approver.sandbox.tracking import StalledError, Tracker
from approver.sandbox.waiting import in_background

SETTLE = 5
MIN_SILENCE = 10
PATIENCE = 60
"""How long nothing may happen, beyond the lifetime of a certificate."""


def lifetime(nodes: int) -> int:
    """Seconds enough for the last node to join before the first one's certificate expires."""
    return 15 + nodes // 10


async def replay(
    plane: ControlPlane,
    nodes: int,
    on_progress: Callable[[ComebackProgress], None] = lambda _: None,
) -> ComebackReport:
    settings = {"settle": f"{SETTLE}s", "minSilence": f"{MIN_SILENCE}s"}
    async with (
        Cluster.on(plane) as cluster,
        Bootstrap.on(plane) as bootstrap,
        recovering_approver(cluster, **settings) as approver,
    ):
        plane.start_signer(lifetime=timedelta(seconds=lifetime(nodes)))
        await approver.ready()
        return await _OutageReplay(cluster, bootstrap, approver, nodes, on_progress).run()


class _OutageReplay:
    def __init__(
        self,
        cluster: Cluster,
        bootstrap: Bootstrap,
        approver: Approver,
        nodes: int,
        on_progress: Callable[[ComebackProgress], None],
    ) -> None:
        self._cluster = cluster
        self._bootstrap = bootstrap
        self._approver = approver
        self._on_progress = on_progress
        self._heartbeat = 2 + nodes / 100  # Never more than 100 a second in all.
        timing = Timing(
            retry_gaps=(1, 2),
            serving_delay=1,
            lease_every=self._heartbeat,
            status_every=5 * self._heartbeat,
            exit_delay=1,
            restart_gap=1,
        )
        self._fleet = [
            LastingKubelet(bootstrap, f"worker-{index}", objects.loopback_ip(index), timing=timing)
            for index in range(nodes)
        ]

    async def run(self) -> ComebackReport:
        fleet, machines = self._fleet, MachineController(self._cluster)
        await machines.provision(*(each.name for each in fleet))
        await machines.report_addresses({each.name: each.ip for each in fleet})
        async with in_background(*(each.run() for each in fleet)):
            try:
                async with in_background(machines.run()):
                    await self._until(lambda: all(each.serving_credential for each in fleet))
                await self._stop_control_plane()
            except StalledError as error:
                raise SandboxError(f"before the recovery began, {error}") from None
            return await self._recover()

    async def _stop_control_plane(self) -> None:
        self._cluster.plane.stop_signer()
        self._cluster.plane.stop_api_server()
        await self._until(lambda: all(map(_has_expired, self._fleet)))

    async def _recover(self) -> ComebackReport:
        plane, comeback = self._cluster.plane, Comeback(self._fleet)
        with self._bootstrap.requests.listen(comeback.tally.on_change):
            await plane.start_api_server()
            comeback.start_clock()
            async with after_an_outage(self._cluster, self._bootstrap) as comeback.impostors:
                # Started last, so that the impostors wait for longer than any node.
                plane.start_signer(node_lifecycle=True, node_grace=4 * self._heartbeat)
                await comeback.follow(self._tracker(comeback.progress))
                return await comeback.judge(self._cluster, self._approver)

    async def _until(self, is_done: Callable[[], bool]) -> None:
        await self._tracker(lambda: _progress_into_outage(self._fleet)).until(is_done)

    def _tracker(self, measure: Callable[[], ComebackProgress]) -> Tracker[ComebackProgress]:
        patience = lifetime(len(self._fleet)) + PATIENCE
        return Tracker(self._cluster.plane, self._approver, measure, self._on_progress, patience)


def _progress_into_outage(fleet: Sequence[Kubelet]) -> ComebackProgress:
    joined = [each for each in fleet if each.serving_credential]
    return ComebackProgress(joined=len(joined), expired=sum(map(_has_expired, joined)))


def _has_expired(kubelet: Kubelet) -> bool:
    credentials = (kubelet.client_credential, kubelet.serving_credential)
    return all(each is None or each.seconds_left < 0 for each in credentials)
