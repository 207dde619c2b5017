"""Opens what a command works on, a cluster or a dump, with the setup to judge it by."""

import argparse
import gc
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

import uvloop

from approver.cli.kubectl_flags import find_target
from approver.cli.logs import logging_to_stderr
from approver.cli.machine_flags import GROUPS
from approver.cli.setup_search import SetupSearch, namespaces_searched
from approver.cluster.live import LiveCluster, connect
from approver.cluster.observer import API_SERVICE, SERVICES
from approver.errors import UserError
from approver.kube.resource import Resource
from approver.model.facts import Known
from approver.ops.dump import Dump
from approver.ops.objects import LiveObjects
from approver.ops.scene import Scene, Setup

T = TypeVar("T")

# A page of Nodes is half a million objects with no cycle, which the collector would search in vain.
COLLECT_EVERY = 1_000_000


def look(args: argparse.Namespace, at: Callable[[Scene], Coroutine[Any, Any, T]]) -> T:
    """Runs a command that only reads, on the cluster or the dump that its flags name."""

    async def main() -> T:
        if getattr(args, "dumps", None):
            try:
                return await at(await dumped_scene(args))
            except RecursionError:  # JSON that the parser only just took.
                raise UserError("the dump is nested too deep") from None
        if getattr(args, "at", None):
            raise UserError("--at needs --from: a cluster is judged as of now")
        async with connect_as_deployed(args, approves=False) as (cluster, setup):
            return await at(Scene(cluster.state, LiveObjects(cluster.workload), setup, cluster))

    gc.set_threshold(COLLECT_EVERY)
    with logging_to_stderr("text", debug=False):
        return uvloop.run(main())


@asynccontextmanager
async def connect_as_deployed(
    args: argparse.Namespace, approves: bool
) -> AsyncIterator[tuple[LiveCluster, Setup]]:
    """A command that `approves` takes nothing on trust that it could not check."""
    async with connect(find_target(args)) as clients:
        workload, management = clients.workload, clients.management
        afar = LiveObjects(management) if args.management_cluster_kubeconfig else None
        search = SetupSearch(args, approves)
        setup = await search.setup(LiveObjects(workload), afar, GROUPS[:1] if approves else GROUPS)
        cluster = LiveCluster(workload, management, setup.scope, keep_abandoned=not approves)
        cluster.state.dial_loopback = setup.dial_loopback
        yield cluster, setup


async def dumped_scene(args: argparse.Namespace) -> Scene:
    dump = Dump(args.dumps, namespaces_searched(args))
    groups = tuple(group for group in GROUPS if dump.has(Resource("machines", group)))
    setup = await SetupSearch(args, approves=False).setup(dump, dump, groups or GROUPS[:1])
    notes, has_policy = list(setup.notes), setup.policy.serving_policy is not None
    if has_policy and not groups:  # A cluster without that API cannot dump it.
        for machines in setup.scope.resources():
            dump.take_as_complete(machines)
        notes.append("the dump has no Machines, so the policy judges as on a cluster without any")
    elif not groups:
        notes.append("dump the Machines too or, with none, give a config with a servingPolicy")
    if has_policy and not isinstance(await dump.find(SERVICES, API_SERVICE), Known):
        notes.append("the dump lacks Service default/kubernetes, so its address was not checked")
    setup = replace(setup, notes=tuple(notes))
    state = dump.state(setup.scope, args.at or dump.taken_at())
    state.dial_loopback = setup.dial_loopback
    return Scene(state, dump, setup, None)
