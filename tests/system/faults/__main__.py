"""Runs the fault suite. Prints a line of JSON for each seed, and exits with 1 if any failed."""

import argparse
import asyncio
import itertools
import json
import shutil
import sys
from pathlib import Path

from approver.sandbox.control_plane import ControlPlane
from tests.support.api.cluster import Cluster
from tests.system.faults.cluster_fleet.planes import Planes
from tests.system.faults.cluster_fleet.trial import FleetTrial
from tests.system.faults.history import API_SERVER_FLAGS
from tests.system.faults.release import PRESETS
from tests.system.faults.soak import SOAK_LEASE, soak
from tests.system.faults.table import as_markdown, try_preset
from tests.system.faults.trial import SHORT_LEASE, Trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.system.faults", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1], metavar="SEED")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--fleet", action="store_true", help="the same as --preset fleet")
    kind.add_argument("--table", action="store_true", help="try each impostor, without faults")
    kind.add_argument("--soak", type=int, metavar="SECONDS", help="go on, and watch for leaks")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the replicas' logs here")
    parser.add_argument("--preset", choices=PRESETS, help="default: the seed chooses one")
    args = parser.parse_args()
    if args.fleet and args.preset:
        parser.error("--fleet and --preset exclude each other")
    if args.soak and args.preset == "fleet":
        parser.error("the soak test runs on one cluster, so not with the preset fleet")
    return args


def preset_of(seed, args):
    choices = [each for each in PRESETS if not (args.soak and each == "fleet")]
    return "fleet" if args.fleet else args.preset or choices[seed % len(choices)]


async def run_seed(plane, seed, args):
    preset, lease = preset_of(seed, args), SOAK_LEASE if args.soak else SHORT_LEASE
    async with Cluster.on(plane) as cluster, Trial.on(cluster, seed, preset, lease) as trial:
        signs = {}
        try:
            if args.soak:
                signs = {"vital_signs": await soak(trial, args.soak)}
            else:
                await trial.round(trial.faults.lanes())
        finally:
            if args.logs:
                keep_logs(trial, args.logs / f"seed-{seed}")
        print(json.dumps(trial.summary() | signs), flush=True)
        return not trial.problems


async def run_fleet_seed(planes, seed, args):
    async with FleetTrial.on(planes, seed) as trial:
        try:
            await trial.run()
        finally:
            if args.logs:
                keep_logs(trial, args.logs / f"fleet-seed-{seed}")
        print(json.dumps(trial.summary()), flush=True)
        return not trial.problems


def keep_logs(trial, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "faults.log").write_text("".join(f"{line}\n" for line in sorted(trial.timeline)))
    for replica in trial.replicas.started:
        shutil.copy(replica.log_path, folder)


async def run_table(args):
    columns = {preset: {} for preset in ([args.preset] if args.preset else PRESETS)}
    async with ControlPlane.start(api_server_flags=API_SERVER_FLAGS) as plane:
        for preset, has_inventory in itertools.product(columns, (False, True)):
            outcomes, log = await try_preset(plane, preset, has_inventory)
            columns[preset] |= outcomes
            if args.logs:
                args.logs.mkdir(parents=True, exist_ok=True)
                (args.logs / f"{preset}{'-listed' * has_inventory}.log").write_text(log)
    print(as_markdown(columns))
    return not any(each.problems for column in columns.values() for each in column.values())


async def main(args):
    if args.table:
        return 0 if await run_table(args) else 1
    on_a_fleet = [seed for seed in args.seeds if preset_of(seed, args) == "fleet"]
    passed = []
    if others := [seed for seed in args.seeds if seed not in on_a_fleet]:
        async with ControlPlane.start(api_server_flags=API_SERVER_FLAGS) as plane:
            passed += [await run_seed(plane, seed, args) for seed in others]
    if on_a_fleet:
        async with Planes.start() as planes:
            passed += [await run_fleet_seed(planes, seed, args) for seed in on_a_fleet]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(parse_arguments())))
