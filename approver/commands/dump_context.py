"""Opens a dump as the input of a read-only command."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from approver.commands.cached_facts import CachedFactProvider
from approver.commands.context import ALL_GROUPS, CommandContext
from approver.commands.dump import Dump
from approver.commands.setup import Setup
from approver.commands.setup_search import SetupOptions, SetupSearch
from approver.engine.fact_fetcher import API_SERVICE, SERVICES
from approver.engine.state import ClusterState
from approver.hosts.machines import MachineSource
from approver.kube.resource import Resource
from approver.model.facts import Known, Now
from approver.model.machine import MACHINE_API


@asynccontextmanager
async def open_dump(
    paths: Sequence[Path], taken_at: float | None, options: SetupOptions
) -> AsyncIterator[CommandContext]:
    dump = Dump(paths, options.namespaces)
    setup = await _setup_of_dump(dump, options)
    machines, at = MachineSource(setup.scope), taken_at or dump.taken_at()
    state = ClusterState(
        [machines],
        lambda: Now(at, time.monotonic()),
        keep_abandoned=True,
        dial_loopback=setup.dial_loopback,
    )
    dump.fill(state.reflectors | machines.reflectors)
    async with aclosing(CachedFactProvider(state, dump, live=None)) as facts:
        yield CommandContext(
            setup=setup, state=state, machines=machines, objects=dump, cached_facts=facts
        )


async def _setup_of_dump(dump: Dump, options: SetupOptions) -> Setup:
    groups = tuple(group for group in ALL_GROUPS if dump.has(Resource("machines", group)))
    setup = await SetupSearch(options, approves=False).find(dump, dump, groups or (MACHINE_API,))
    notes, has_policy = list(setup.notes), setup.policy.serving_policy is not None
    if has_policy and not groups:  # A cluster without that API cannot dump it.
        for machines in setup.scope.resources():
            dump.take_as_complete(machines)
        notes.append("The dump has no Machines, so servingPolicy applies as if none existed.")
    elif not groups:
        notes.append(
            "The dump has no Machines. Add them to it or, if the cluster has none, pass --config "
            "with a file that sets servingPolicy."
        )
    if has_policy and not isinstance(await dump.find(SERVICES, API_SERVICE), Known):
        notes.append("The dump lacks Service default/kubernetes, so its address was not checked.")
    return replace(setup, notes=tuple(notes))
