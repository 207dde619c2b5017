"""Waits until no node that the cluster knows waits for a certificate, and the
nodes that you ask for have theirs. A gate for upgrades and pipelines.

examples:
  machine-approver wait --timeout 10m
  machine-approver wait --nodes 120      # and at least 120 have joined
  machine-approver wait worker-7 worker-8
  machine-approver wait --timeout 0      # look once

exit codes: 0 done, 1 error, 2 bad usage, 3 nodes are left at the timeout
"""

import argparse

from approver.cli.flags import duration, node_name, number_within
from approver.cli.kubectl_flags import DATA_FORMATS, EXIT_NODES_LEFT, add_cluster_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NODE ...] [FLAGS]"
    parser.add_argument(
        "named", nargs="*", type=node_name, metavar="NODE", help="must have its certificates"
    )
    parser.add_argument(
        "--nodes",
        type=number_within(int, 0, 1_000_000),
        default=0,
        metavar="N",
        help="at least this many must have theirs",
    )
    parser.add_argument(
        "--timeout", type=duration, default="15m", metavar="DURATION", help="default: %(default)s"
    )
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    from approver.cli.output import print_data
    from approver.cli.setup import run_read_only
    from approver.cli.wait_view import progress, show_gate
    from approver.commands.wait import wait_for_gate

    named = frozenset(args.named)
    with progress() as tell:
        gate = run_read_only(
            args, lambda context: wait_for_gate(context, named, args.nodes, args.timeout, tell)
        )
    if args.output in DATA_FORMATS:
        print_data(gate, args.output)
    else:
        show_gate(gate, wide=args.output == "wide")
    return 0 if gate.open else EXIT_NODES_LEFT
