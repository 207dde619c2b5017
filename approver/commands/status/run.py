"""Runs `status` once, in a loop, or for a fleet."""

import asyncio
import time
from dataclasses import replace

from approver.commands.shared.fleet_flags import CLUSTER_TIMEOUT
from approver.commands.shared.kubectl_flags import EXIT_NODES_LEFT
from approver.commands.shared.target import run_read_only
from approver.commands.status.flags import Options
from approver.commands.status.summary import find_status
from approver.commands.status.view import StatusView
from approver.deployment.in_pod import with_pods_fleet
from approver.errors import UserError
from approver.snapshot.snapshot import Snapshot
from approver.terminal.output import print_data

REFRESH = 2.0


def run(options: Options) -> int:
    options = replace(options, target=with_pods_fleet(options.target))
    has_seen_all = _show_fleet(options) if options.target.fleet else _show_cluster(options)
    return 0 if has_seen_all else EXIT_NODES_LEFT


def _show_cluster(options: Options) -> bool:
    if options.cluster_selector is not None or options.timeout is not None:
        raise UserError("--cluster-selector and --timeout need --fleet.")
    if options.watch and options.target.dumps:
        raise UserError("A dump does not change. Pass --watch or --from, but not both.")
    view = StatusView(options.output, is_dump=bool(options.target.dumps))

    async def once(snapshot: Snapshot) -> bool:
        await snapshot.load(quickly=True)
        view.show(status := await find_status(snapshot, options.selector))
        return not status.unknown

    async def watch(snapshot: Snapshot) -> bool:
        async with snapshot.watched():
            while True:
                began = time.monotonic()
                view.update(await find_status(snapshot, options.selector, is_watching=True))
                await asyncio.sleep(max(REFRESH, min(10, 4 * (time.monotonic() - began))))

    return run_read_only(options.target, watch if options.watch else once)


def _show_fleet(options: Options) -> bool:
    # Only here, since it loads the progress bars.
    from approver.commands.status.fleet import find_fleet_status
    from approver.commands.status.fleet_view import show_fleet

    if options.watch:
        raise UserError(
            "--watch cannot be used with --fleet. To watch one Cluster, pass --cluster."
        )
    if options.selector is not None and options.cluster_selector is not None:
        raise UserError("With --fleet, -l is the same as --cluster-selector. Pass only one.")
    selector = options.cluster_selector if options.selector is None else options.selector
    timeout = options.timeout or CLUSTER_TIMEOUT
    status = run_read_only(options.target, lambda each: find_fleet_status(each, selector, timeout))
    if options.data_format:
        print_data(status, options.data_format)
    else:
        show_fleet(status, only_names=options.output == "name")
    return status.has_seen_all
