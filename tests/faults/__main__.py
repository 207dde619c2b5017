"""Runs the fault suite. Prints a line of JSON for each seed, and exits with 1 if any failed."""

import argparse
import asyncio
import json
import shutil
import sys
from pathlib import Path

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from tests.faults.history import API_SERVER_FLAGS
from tests.faults.soak import SOAK_LEASE, soak
from tests.faults.trial import SHORT_LEASE, Trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1], metavar="SEED")
    parser.add_argument("--soak", type=int, metavar="SECONDS", help="go on, and watch for leaks")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the replicas' logs here")
    return parser.parse_args()


async def run_seed(plane, seed, args):
    lease = SOAK_LEASE if args.soak else SHORT_LEASE
    async with Cluster.on(plane) as cluster, Trial.on(cluster, seed, lease) as trial:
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


def keep_logs(trial, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "faults.log").write_text("".join(f"{line}\n" for line in sorted(trial.timeline)))
    for replica in trial.replicas.started:
        shutil.copy(replica.log_path, folder)


async def main(args):
    async with ControlPlane.start(api_server_flags=API_SERVER_FLAGS) as plane:
        passed = [await run_seed(plane, seed, args) for seed in args.seeds]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(parse_arguments())))
