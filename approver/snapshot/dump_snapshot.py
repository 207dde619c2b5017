"""Opens a dump as the input of a read-only command."""

import time
from dataclasses import replace

from approver.deployment.config_search import ALL_GROUPS, find_dumped_config
from approver.deployment.deployments import namespaces_to_search
from approver.deployment.effective_config import EffectiveConfig
from approver.deployment.objects import all_listed
from approver.deployment.target import Target
from approver.engine.state import CSRS, KUBELET_CA, NODES, ClusterState
from approver.errors import UserError
from approver.history.facts import HistoryFacts
from approver.history.format import cluster_of
from approver.history.resource import histories_in
from approver.hosts.all_sources import host_sources
from approver.hosts.machines import MachineSource
from approver.kube.resource import Resource
from approver.model.facts import Now
from approver.model.fields import text
from approver.model.machine_apis import MACHINE_API
from approver.model.node import Mark, read_node
from approver.snapshot.cached_facts import CachedFactProvider
from approver.snapshot.dump import Dump
from approver.snapshot.dump_gaps import (
    explain_missing_machines,
    find_gaps,
    kinds_left_out,
    require_requests_or_nodes,
    skipped_files,
)
from approver.snapshot.snapshot import Snapshot


async def open_dump(target: Target) -> Snapshot:
    try:
        dump = Dump(target.dumps, namespaces_to_search(target))
    except MemoryError:
        raise UserError("There is not enough memory to read the dump.") from None
    require_requests_or_nodes(dump)
    left_out = kinds_left_out(dump)  # Before any is taken as complete.
    config = await _config_of(dump, target)
    dump.take_as_complete(CSRS)
    if await _is_another_distribution(dump):
        dump.take_as_complete(KUBELET_CA)
    machines, at = MachineSource(config.scope), target.dumped_at or dump.taken_at()
    state = ClusterState(
        host_sources(machines, config.inventory),
        lambda: Now(at, time.monotonic()),
        keep_abandoned=True,
        policy=lambda: config.policy,
        dial_loopback=config.dial_loopback,
        can_dial=False,
    )
    dump.fill(state.reflectors | machines.reflectors)
    history = HistoryFacts(config.history_to_consult, dump)
    history.requests = state.requests
    return Snapshot(
        config=config,
        state=state,
        machines=machines,
        listed_machines=machines,
        objects=dump,
        history=history,
        cached_facts=CachedFactProvider(state, dump, live=None, history=history),
        left_out=left_out,
    )


async def _is_another_distribution(dump: Dump) -> bool:
    """Than OpenShift, which alone publishes the kubelet CA."""
    nodes = [read_node(each).software for each in all_listed([await dump.every(NODES)])[:10]]
    return bool(nodes) and all(n.kubelet_version and Mark.OPENSHIFT not in n.marks for n in nodes)


async def _config_of(dump: Dump, target: Target) -> EffectiveConfig:
    groups = tuple(group for group in ALL_GROUPS if dump.has(Resource("machines", group)))
    config = await find_dumped_config(dump, target, groups or (MACHINE_API,))
    if not (target.namespace or config.deployment or config.approver.lease_object):
        config = replace(config, history_namespace=await _history_namespace(dump, config))
    notes = [*config.notes, *await find_gaps(dump, config, namespaces_to_search(target)[0])]
    if not groups:
        had_none, note = await explain_missing_machines(dump, config)
        notes += filter(None, [note])
        for machines in config.scope.resources() if had_none else ():
            dump.take_as_complete(machines)
    return replace(config, notes=(*notes, *skipped_files(dump)))


async def _history_namespace(dump: Dump, config: EffectiveConfig) -> str | None:
    """For a dump that does not show the approver, whose namespace is then only assumed."""
    histories = all_listed([await dump.every(histories_in(""))])
    found = {text(each, "metadata", "namespace") for each in histories if not cluster_of(each)}
    if config.history_namespace in found:
        return config.history_namespace
    return found.pop() if len(found) == 1 else None
