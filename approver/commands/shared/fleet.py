"""Runs a reading command on the Clusters of a fleet, side by side.

Whatever a cluster does, it affects only its own result.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from msgspec import Struct

from approver.advice.grouping import advice_fields
from approver.advice.wording import Advice
from approver.deployment.connection import connect_to_cluster, list_clusters
from approver.errors import UserError
from approver.fleet.credentials import KubeconfigRefusedError, NoKubeconfigError, ServerChangedError
from approver.fleet.machines import FleetMachines
from approver.fleet.states import MemberState
from approver.kube.errors import KubeError, OverLimitError
from approver.model.cluster import FleetCluster
from approver.model.duration import format_duration
from approver.snapshot.loading import load_each
from approver.snapshot.machines import fleet_machines, part_of
from approver.snapshot.snapshot import Snapshot, open_snapshot
from approver.terminal.console import Console, console
from approver.terminal.live import progress_bars
from approver.terminal.output import counted, print_fields, print_table

T = TypeVar("T")
Read = Callable[[Snapshot, FleetCluster], Awaitable[T]]

EXIT_NOT_SEEN = 3
ANSWERING_AT_ONCE, OPEN_AT_ONCE = 32, 128
HANGING_AFTER = 1.0  # Without a reply. Another Cluster then takes its turn.
MAX_PROBLEM = 400
NOT_SELECTED = "NotSelected"  # Only commands have it: the controller never sees such a Cluster.

_SELECT_IT = Advice(
    "Unless another release serves it, give the Cluster the labels of the release's "
    "--cluster-selector, and check the release's --machine-namespace."
)


class UnseenCluster(Struct, frozen=True, rename="camel"):
    cluster: str
    state: str  # The controller's for the same error, or NOT_SELECTED.
    problem: str
    next_step: Advice


@dataclass(frozen=True, slots=True)
class FleetResults(Generic[T]):
    seen: dict[str, T]  # By NAMESPACE/NAME, in that order.
    unseen: list[UnseenCluster]


@dataclass(frozen=True, slots=True)
class FleetReader:
    snapshot: Snapshot  # Of the management cluster.
    selector: str
    clusters: list[FleetCluster]  # Those that were asked for, and that the release serves.
    not_selected: list[UnseenCluster]  # Those that were asked for, and that it does not.
    machines: FleetMachines

    @classmethod
    async def open(cls, snapshot: Snapshot, selector: str | None) -> "FleetReader":
        """`snapshot` is that of a Target with `fleet`. The default selector is the release's."""
        config, management = snapshot.config, snapshot.clients.management
        assert config.fleet
        deployed = config.fleet.scope
        selector = deployed.selector if selector is None else selector
        scope = replace(deployed, namespace=config.scope.namespace, selector=selector)
        asked = served = sorted(await list_clusters(management, scope), key=str)
        if scope != deployed:
            is_within = deployed.namespace in ("", scope.namespace)
            narrowed = replace(deployed, namespace=scope.namespace)
            served = await list_clusters(management, narrowed) if is_within else []
        uids = {each.uid for each in served}
        others = (str(each) for each in asked if each.uid not in uids)
        return cls(
            snapshot,
            selector,
            [each for each in asked if each.uid in uids],
            [UnseenCluster(name, NOT_SELECTED, "", _SELECT_IT) for name in others],
            fleet_machines(config, management),
        )

    async def read_each(self, read: Read[T], timeout: float) -> FleetResults[T]:
        """`read` gets a snapshot that has only the Machines loaded, and `timeout` seconds."""
        results: dict[str, T | UnseenCluster] = {}
        answering, opened = asyncio.Semaphore(ANSWERING_AT_ONCE), asyncio.Semaphore(OPEN_AT_ONCE)
        total = len(self.clusters)
        with progress_bars(console(stderr=True), {"Clusters": total}, transient=True) as move:
            await load_each([self.machines.informer])

            async def read_in_turn(cluster: FleetCluster) -> None:
                async with opened:
                    async with answering:
                        heard = _Replies()
                        task = tasks.create_task(self._read(cluster, read, timeout, heard))
                        await heard.until_done_or_hanging(task)
                    results[str(cluster)] = await task
                move("Clusters", len(results), total)

            async with asyncio.TaskGroup() as tasks:
                for cluster in self.clusters:
                    tasks.create_task(read_in_turn(cluster))
        ordered = sorted(results.items())
        return FleetResults(
            {name: each for name, each in ordered if not isinstance(each, UnseenCluster)},
            [each for _, each in ordered if isinstance(each, UnseenCluster)] + self.not_selected,
        )

    async def _read(
        self, cluster: FleetCluster, read: Read[T], timeout: float, heard: "_Replies"
    ) -> T | UnseenCluster:
        config, management = self.snapshot.config, self.snapshot.clients.management
        try:
            async with (
                asyncio.timeout(timeout),
                connect_to_cluster(management, cluster) as connection,
                open_snapshot(
                    connection, config.for_member(cluster), part_of(self.machines, cluster)
                ) as snapshot,
            ):
                heard.count = connection.workload.replies.total
                return await read(snapshot, cluster)
        except TimeoutError:
            state = MemberState.UNREACHABLE
            problem = f"it was not read within {format_duration(timeout)} (--timeout)"
        except (KubeError, NoKubeconfigError, ServerChangedError) as error:
            state = MemberState.UNREACHABLE if heard.count else MemberState.NO_KUBECONFIG
            problem = str(error)
        except KubeconfigRefusedError as error:
            state, problem = MemberState.KUBECONFIG_REFUSED, str(error)
        except OverLimitError as error:
            state, problem = MemberState.OVER_LIMIT, str(error)
        except Exception as error:  # A tenant's server can send anything.
            state = MemberState.FAILED
            problem = str(error) if isinstance(error, UserError) else type(error).__name__
        name = str(cluster)
        return UnseenCluster(name, state, problem[:MAX_PROBLEM], Advice(state.step, cluster=name))


class _Replies:
    count: Callable[[], int] | None = None  # Set once the Cluster's kubeconfig has been read.

    async def until_done_or_hanging(self, task: asyncio.Task[T]) -> None:
        before = 0
        while (await asyncio.wait([task], timeout=HANGING_AFTER))[1]:
            if self.count and before == (before := self.count()):
                return


def show_unseen(out: Console, unseen: Iterable[UnseenCluster]) -> None:
    """Prints nothing if every Cluster was seen."""
    if not (rows := list(unseen)):
        return
    out.print(f"{counted(len(rows), 'Cluster')} could not be read.", style="bold red")
    cells = ([each.cluster, each.state, each.problem or "-"] for each in rows)
    print_table(out, ["CLUSTER", "STATE", "PROBLEM"], cells)
    print_fields(out, advice_fields((each.state, each.next_step) for each in rows))
    out.print()
