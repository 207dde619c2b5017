"""Runs `preview`."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from approver.commands.preview.flags import Options
from approver.commands.preview.report import FleetPreview, Preview, preview
from approver.commands.preview.view import show_fleet_preview, show_preview
from approver.commands.shared.fleet import FleetReader
from approver.commands.shared.fleet_flags import CLUSTER_TIMEOUT
from approver.commands.shared.kubectl_flags import EXIT_NODES_LEFT
from approver.commands.shared.selection import select_nodes
from approver.commands.shared.target import run_read_only
from approver.config.file import load_config
from approver.deployment.effective_config import EffectiveConfig
from approver.deployment.in_pod import with_pods_fleet
from approver.errors import UserError
from approver.hosts.inventory_file import load_inventory
from approver.model.cluster import FleetCluster
from approver.model.inventory import Inventory
from approver.model.policy import Policy, ServingPolicy
from approver.snapshot.snapshot import Snapshot
from approver.terminal.output import print_data


def run(options: Options) -> int:
    target = with_pods_fleet(options.target)
    if options.timeout is not None and not target.fleet:
        raise UserError("--timeout needs --fleet.")
    # They are read first, so that a mistake in one is reported before the cluster is listed.
    config = (load_config(path), path) if (path := options.new_config) else None
    inventory = (load_inventory(path), path) if (path := options.new_inventory) else None

    async def of_member(snapshot: Snapshot, _: FleetCluster) -> Preview:
        await snapshot.load_without_machines()
        return await preview(snapshot, _candidate(snapshot.config, config, None))

    async def main(snapshot: Snapshot) -> Preview | FleetPreview:
        if snapshot.config.fleet and inventory:
            raise UserError("A fleet has no inventory, so --inventory cannot be used.")
        if snapshot.config.cluster or not snapshot.config.fleet:
            await snapshot.load()
            if (only := await select_nodes(snapshot, options.selector)) == set():
                raise UserError("-l selects no Node, so nothing was judged.")
            return await preview(snapshot, _candidate(snapshot.config, config, inventory), only)
        fleet = await FleetReader.open(snapshot, options.selector)
        results = await fleet.read_each(of_member, options.timeout or CLUSTER_TIMEOUT)
        if not (results.seen or results.unseen):
            raise UserError("No Cluster is selected, so nothing was judged.")
        return FleetPreview(snapshot.config.basis, results.seen, results.unseen)

    result = run_read_only(target, main)
    wide, is_dump = options.output == "wide", bool(options.target.dumps)
    if options.data_format:
        print_data(result, options.data_format)
    elif isinstance(result, FleetPreview):
        show_fleet_preview(result, wide)
    else:
        show_preview(result, wide, is_dump)
    if isinstance(result, FleetPreview):
        fails = bool(result.unseen) or any(each.fails(False) for each in result.clusters.values())
    else:
        fails = result.fails(is_dump)
    return EXIT_NODES_LEFT if fails else 0


def _candidate(
    deployed: EffectiveConfig,
    config: tuple[Policy, Path] | None,
    inventory: tuple[Inventory, Path] | None,
) -> EffectiveConfig:
    candidate = deployed
    if inventory:
        origin = f"file {inventory[1]}"
        candidate = replace(candidate, inventory=inventory[0], inventory_origin=origin)
    if config:
        return replace(candidate, policy=config[0], config_origin=f"file {config[1]}")
    is_from_chart = deployed.deployment and deployed.deployment.is_from_chart
    is_first_inventory = inventory and not deployed.inventory
    if is_from_chart and is_first_inventory and deployed.policy.serving_policy == ServingPolicy():
        policy = structs.replace(deployed.policy, serving_policy=None)
        origin = f"{deployed.config_origin} without servingPolicy, which the preset turns off"
        return replace(candidate, policy=policy, config_origin=origin)
    return candidate
