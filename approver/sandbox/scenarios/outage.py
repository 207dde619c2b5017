"""A replay of the outage that outlasts the kubelets' certificates.

The API server really ends, and the certificates really expire. Only the durations are short.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.kubelet import Bootstrap, Kubelet, LastingKubelet, Timing
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.scenarios.comeback import SUCCESS, Comeback, recovering_approver
from approver.sandbox.scenarios.impostors import Impostor, after_an_outage
from approver.sandbox.scenarios.script import (
    OnProgress,
    Progress,
    Report,
    Script,
    Steps,
    certificate_steps,
)
from approver.sandbox.scenarios.tracking import StalledError, Tracker
from approver.sandbox.slot import Approver
from approver.sandbox.waiting import in_background

SETTLE = 5
MIN_SILENCE = 10
SHORT_TIMES = f"settle {SETTLE}s and minSilence {MIN_SILENCE}s, instead of 2m and 30m"
PATIENCE = 60
"""How long nothing may happen, beyond the lifetime of a certificate."""

Impostors = AbstractAsyncContextManager[list[Impostor]]


def script(nodes: int) -> Script:
    title = "An outage that outlasts the certificates"
    story = (
        f"Nodes join with certificates of {lifetime(nodes)} s. The API server is killed.",
        "When it is back, each kubelet gets a 401, restarts, and bootstraps again.",
        f"Recovery runs with {SHORT_TIMES}.",
    )
    return Script(title, story, steps(nodes), SUCCESS, replay, starts_own_signer=True)


def steps(nodes: int) -> Steps:
    return {
        "joined": ("Nodes joined", nodes),
        "expired": ("Expired while the API server is down", nodes),
        "asking": ("Kubelets asking as the bootstrapper", nodes),
        **certificate_steps(nodes),
    }


def lifetime(nodes: int) -> int:
    """Seconds enough for the last node to join before the first one's certificate expires."""
    return 15 + nodes // 10


def timing(nodes: int) -> Timing:
    heartbeat = 2 + nodes / 100  # Never more than 100 a second in all.
    return Timing(
        retry_gaps=(1, 2),
        serving_delay=1,
        lease_every=heartbeat,
        status_every=5 * heartbeat,
        exit_delay=1,
        restart_gap=1,
    )


async def replay(plane: ControlPlane, nodes: int, on_progress: OnProgress) -> Report:
    async with (
        Cluster.on(plane) as cluster,
        Bootstrap.on(plane) as bootstrap,
        ready_approver(cluster, nodes) as approver,
    ):
        ips = {f"worker-{index}": ip for index, ip in enumerate(unused_ips(nodes))}
        fleet = [LastingKubelet(bootstrap, *host, timing=timing(nodes)) for host in ips.items()]
        machines = MachineController(cluster)
        await machines.provision(*ips)
        await machines.report_addresses(ips)
        outage = OutageReplay(cluster, bootstrap, approver, fleet, on_progress)
        return await outage.run(after_an_outage(cluster, bootstrap), machines.run())


@asynccontextmanager
async def ready_approver(cluster: Cluster, nodes: int, *flags: str) -> AsyncIterator[Approver]:
    """Start an approver that recovers quickly, and a signer whose certificates expire soon."""
    settings = {"settle": f"{SETTLE}s", "minSilence": f"{MIN_SILENCE}s"}
    async with recovering_approver(cluster, *flags, **settings) as approver:
        cluster.plane.start_signer(lifetime=timedelta(seconds=lifetime(nodes)))
        await approver.ready()
        yield approver


@dataclass(frozen=True)
class OutageReplay:
    """Lets a fleet join, stops the control plane, and follows the fleet's return."""

    cluster: Cluster
    bootstrap: Bootstrap
    approver: Approver
    fleet: Sequence[LastingKubelet]
    on_progress: OnProgress

    async def run(
        self, impostors: Impostors, *while_joining: Coroutine[None, None, object]
    ) -> Report:
        """The `impostors` ask once the API server is back."""
        fleet = self.fleet
        async with in_background(*(each.run() for each in fleet)):
            try:
                async with in_background(*while_joining):
                    await self._until(lambda: all(each.serving_credential for each in fleet))
                await self._stop_control_plane()
            except StalledError as error:
                raise SandboxError(f"before the recovery began, {error}") from None
            return await self._recover(impostors)

    async def _stop_control_plane(self) -> None:
        self.cluster.plane.stop_signer()
        self.cluster.plane.stop_api_server()
        await self._until(lambda: all(map(_has_expired, self.fleet)))

    async def _recover(self, impostors: Impostors) -> Report:
        plane, comeback = self.cluster.plane, Comeback(self.fleet)
        heartbeat = timing(len(self.fleet)).lease_every
        with self.bootstrap.requests.listen(comeback.tally.on_change):
            await plane.start_api_server()
            comeback.start_clock()
            async with impostors as comeback.impostors:
                # Started last, so that the impostors wait for longer than any node.
                plane.start_signer(node_lifecycle=True, node_grace=4 * heartbeat)
                await comeback.follow(self._tracker(comeback.progress))
                return await comeback.judge(self.cluster, self.approver, since="API server back")

    async def _until(self, is_done: Callable[[], bool]) -> None:
        await self._tracker(lambda: _progress_into_outage(self.fleet)).until(is_done)

    def _tracker(self, measure: Callable[[], Progress]) -> Tracker:
        patience = lifetime(len(self.fleet)) + PATIENCE
        return Tracker(self.cluster.plane, self.approver, measure, self.on_progress, patience)


def _progress_into_outage(fleet: Sequence[Kubelet]) -> Progress:
    joined = [each for each in fleet if each.serving_credential]
    return {"joined": len(joined), "expired": sum(map(_has_expired, joined))}


def _has_expired(kubelet: Kubelet) -> bool:
    credentials = (kubelet.client_credential, kubelet.serving_credential)
    return all(each is None or each.seconds_left < 0 for each in credentials)
