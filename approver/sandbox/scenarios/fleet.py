"""A replay of a Cluster API fleet that one process serves, in which four Clusters are unusual.

The workload clusters are parts of one API server: see `sandbox/partitions.py`.
"""

import asyncio
import statistics
from collections.abc import Sequence

import orjson

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.feed import Feed
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.management import Management
from approver.sandbox.partitions import Partitions
from approver.sandbox.resources import CSRS, Object
from approver.sandbox.scenarios.fleet_node import FleetNode
from approver.sandbox.scenarios.impostors import Impostor, across_clusters
from approver.sandbox.scenarios.script import (
    OnProgress,
    Progress,
    Report,
    Script,
    certificate_steps,
    mebibytes,
    seconds,
)
from approver.sandbox.scenarios.tracking import StalledError, Tally, Tracker, replaying
from approver.sandbox.slot import Approver
from approver.sandbox.waiting import for_each, in_background

NODES_PER_CLUSTER = 3
LONGEST_GAP, ALL_GAPS = 0.5, 48
"""Seconds between joins, and in all. A cluster that hangs is unreachable within 45 s."""
STALL_TIMEOUT = 60

LATE, PAUSED, HANGING, PLUGIN = UNUSUAL = tuple(
    f"team-c/{name}" for name in ("late", "paused", "hanging", "plugin")
)
"""Each has one node, besides those that were asked for."""
RESUMED = LATE, PAUSED, HANGING

_CONFIG = b"""
nodeClientCert:
  requesters: [{username: 'system:bootstrap:*', groups: ['system:bootstrappers']}]
"""


def script(nodes: int) -> Script:
    ordinary = len(_ordinary_clusters(nodes))
    title = f"A fleet of {ordinary + len(UNUSUAL):,} Clusters, served by one process"
    story = (
        "Nodes join one after another, each with its own Machine's bootstrap token.",
        "One Cluster is added late, one is paused, one hangs, and one has an exec plugin.",
        "A proxy shows each cluster its own labelled part of one API server.",
    )
    steps = {
        "clusters": ("Ordinary Clusters served", ordinary),
        **certificate_steps(nodes),
        "resumed": ("Served once added, resumed or back", len(RESUMED)),
    }
    success = "Every Cluster that could be served was, and no impostor got in."
    return Script(title, story, steps, success, replay)


def _ordinary_clusters(nodes: int) -> list[str]:
    """In pairs that have the same name, and differ in their namespace."""
    count = max(2, -(-nodes // NODES_PER_CLUSTER))
    return [f"team-{'ab'[number % 2]}/prod-{number // 2}" for number in range(count)]


async def replay(plane: ControlPlane, nodes: int, on_progress: OnProgress) -> Report:
    async with (
        Cluster.on(plane) as cluster,
        Partitions.on(plane) as partitions,
        Feed.start(cluster.api, CSRS) as requests,
    ):
        management = await Management.on(cluster)
        await cluster.credentials.allow_bootstrap_tokens()
        config = plane.workspace.write("config.yaml", _CONFIG)
        flags = (*await management.approver_flags(), f"--config={config}")
        approver, tally = Approver(plane.workspace, None, flags), Tally()
        with replaying(plane, approver), requests.listen(tally.on_change):
            scenario = _FleetReplay(management, partitions, approver, tally, nodes, on_progress)
            return await scenario.run()


class _FleetReplay:
    def __init__(
        self,
        management: Management,
        partitions: Partitions,
        approver: Approver,
        tally: Tally,
        nodes: int,
        on_progress: OnProgress,
    ) -> None:
        self._management, self._partitions = management, partitions
        self._cluster, self._approver, self._tally = management.cluster, approver, tally
        plane = self._cluster.plane
        self._tracker = Tracker(plane, approver, self._progress, on_progress, STALL_TIMEOUT)
        self._ordinary = _ordinary_clusters(nodes)
        homes = [self._ordinary[number % len(self._ordinary)] for number in range(nodes)]
        places = enumerate(zip([*homes, *UNUSUAL], unused_ips(), strict=False))
        everyone = [FleetNode(management, tally, number, *place) for number, place in places]
        self._nodes = everyone[:nodes]
        self._unusual = {each.cluster: each for each in everyone[nodes:]}
        self._held: dict[str, tuple[str | None, bool]] = {}
        self._plugin_trace = plane.workspace.new_path("plugin-ran")

    async def run(self) -> Report:
        await for_each([*self._ordinary, HANGING], self._add)
        paused = await self._add(PAUSED)
        await self._cluster.patch(paused, {"spec": {"paused": True}})
        await self._add_with_plugin(PLUGIN)
        await for_each([*self._nodes, *self._unusual.values()], FleetNode.provision)
        await self._approver.ready()
        impostors, stall = await across_clusters(self._management, *self._ordinary[:2]), None
        try:
            await self._serve(paused, impostors)
        except StalledError as error:
            stall = str(error)
        await self._tally.catch_up(self._cluster.api)
        return self._report(impostors, stall)

    async def _serve(self, paused: Object, impostors: Sequence[Impostor]) -> None:
        until, nodes = self._tracker.until, self._nodes
        await until(lambda: self._served() >= {*self._ordinary, HANGING})
        await until(lambda: all(map(self._state_of, (PAUSED, PLUGIN))))
        await self._partitions.hang([HANGING])
        gap = min(LONGEST_GAP, ALL_GAPS / len(nodes))
        async with in_background(
            *(each.join() for each in self._unusual.values()),
            *(_after(gap * number, each) for number, each in enumerate(nodes, start=1)),
        ):
            await until(lambda: all(each.has_serving_certificate for each in nodes))
            await until(lambda: all(map(self._is_decided, impostors)))
            self._held = {name: self._held_as(name) for name in RESUMED}
            await self._add(LATE)
            await self._cluster.patch(paused, {"spec": {"paused": False}})
            await self._partitions.hang([])
            await until(lambda: self._progress()["resumed"] == len(RESUMED))

    async def _add(self, name: str) -> Object:
        return await self._management.add(name, self._partitions.kubeconfig(name))

    async def _add_with_plugin(self, name: str) -> None:
        """Its credentials are good, so only the plugin keeps it from being served."""
        config = orjson.loads(self._partitions.kubeconfig(name).read_bytes())
        config["users"][0]["user"]["exec"] = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "touch",
            "args": [str(self._plugin_trace)],
        }
        await self._management.set_kubeconfig(name, orjson.dumps(config))
        await self._management.add(name)

    def _served(self) -> set[str]:
        records = self._approver.records(event="cluster state", state="Served")
        return {each["workload_cluster"] for each in records}

    def _state_of(self, name: str) -> str | None:
        records = self._approver.records(event="cluster state", workload_cluster=name)
        return records[-1]["state"] if records and records[-1]["state"] != "Served" else None

    def _held_as(self, name: str) -> tuple[str | None, bool]:
        """Its state while it is held, and whether its node was approved all the same."""
        return self._state_of(name), self._unusual[name].wait is not None

    def _is_decided(self, impostor: Impostor) -> bool:
        outcome = impostor.outcome(self._approver, self._tally.approved_at)
        return outcome.approved or outcome.reason is not None

    def _progress(self) -> Progress:
        return {
            "clusters": len(self._served().intersection(self._ordinary)),
            "client_certificates": sum(each.has_client_certificate for each in self._nodes),
            "serving_certificates": sum(each.has_serving_certificate for each in self._nodes),
            "resumed": sum(self._unusual[name].has_serving_certificate for name in self._held),
        }

    def _course_of(self, name: str) -> str:
        state, approved_early = self._held[name]
        if approved_early:
            return "served too early"
        end = "then served" if self._unusual[name].has_serving_certificate else "never served"
        return f"{state or 'waited'}, {end}"

    def _report(self, impostors: Sequence[Impostor], stall: str | None) -> Report:
        self._held = {name: self._held_as(name) for name in UNUSUAL} | self._held
        waits = [each.wait for each in self._nodes if each.wait is not None]
        joined = sum(each.has_serving_certificate for each in self._nodes)
        resumed = sum(self._unusual[name].has_serving_certificate for name in RESUMED)
        plugin_ran = self._plugin_trace.exists()
        plugin = "RAN" if plugin_ran else "never ran"
        figures = {
            "Nodes with both certificates": f"{joined:,} of {len(self._nodes):,}",
            "Request to approval, median": seconds(statistics.median(waits) if waits else None),
            "The Cluster that was added late": self._course_of(LATE),
            "The Cluster that was paused": self._course_of(PAUSED),
            "The Cluster that hung": self._course_of(HANGING),
            "The Cluster with an exec plugin": f"{self._state_of(PLUGIN)}; the plugin {plugin}",
            "Controller's peak memory": mebibytes(self._approver.peak_memory()),
        }
        failures = {
            "nodes that did not join": len(self._nodes) - joined,
            "Clusters that were not served in the end": len(RESUMED) - resumed,
            "Clusters served too early": sum(early for _, early in self._held.values()),
            "exec plugins run": plugin_ran,
        }
        outcomes = [each.outcome(self._approver, self._tally.approved_at) for each in impostors]
        return Report(figures, outcomes, failures, stall)


async def _after(seconds: float, node: FleetNode) -> None:
    await asyncio.sleep(seconds)
    await node.join()
