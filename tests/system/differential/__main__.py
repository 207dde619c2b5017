"""Compares our decisions with a peer's. Exits 1 on a difference that the manual does not list."""

import argparse
import asyncio
import shlex
from collections import Counter

from approver.sandbox.control_plane import ControlPlane
from tests.support.api.cluster import Cluster
from tests.system.differential.compare import compare


async def main(args):
    listed, unlisted = Counter(), 0
    async with ControlPlane.start(signer=False) as plane, Cluster.on(plane) as cluster:
        for seed in range(args.seeds):
            total, both, differences = await compare(cluster, seed, args.against, args.quiet)
            print(
                f"seed {seed}: {total} requests, {both} approved by both, {len(differences)} differ"
            )
            for each in differences:
                verb = "approve" if each.we_approve else "hold"
                if each.rows:
                    listed[f"we {verb}: {' / '.join(sorted(each.rows))}"] += 1
                else:
                    unlisted += 1
                    print(f"  UNLISTED: only we {verb} {each.request}, with {each.changes}")
    for rows, count in sorted(listed.items()):
        print(f"{count:4}  {rows}")
    print(f"{listed.total()} listed differences, {unlisted} unlisted")
    return int(unlisted > 0)


parser = argparse.ArgumentParser(prog="python -m tests.system.differential", description=__doc__)
parser.add_argument("--against", type=shlex.split, required=True, metavar="COMMAND")
parser.add_argument("--seeds", type=int, choices=range(1, 101), default=10, metavar="N")
parser.add_argument("--quiet", type=float, default=8, metavar="SECONDS", help="that end a turn")
raise SystemExit(asyncio.run(main(parser.parse_args())))
