"""Lets nodes back in that lost their client certificate, when no approver runs or
a guard cannot be met. It shows its plan, asks, approves, and follows each node
until it is Ready.

examples:
  machine-approver recover --dry-run
  machine-approver recover --waive HostSilent    # no route to the kubelets
  machine-approver recover w1 --waive NodeGone   # its Node was deleted
  machine-approver recover --csr csr-7xk2p --waive Contested

exit codes: 0 no node is left, 1 error or not confirmed, 2 bad usage,
3 some are left (with --dry-run: would be)
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from approver.cli.flags import add_list, add_switch, duration, object_name
from approver.cli.kubectl_flags import add_cluster_flags, find_target

if TYPE_CHECKING:
    from approver.model.policy import Policy

EXIT_NODES_LEFT = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "nodes", nargs="*", type=object_name, metavar="NODE", help="default: all that wait"
    )
    add_switch(parser, "-y", "--yes", help="do not ask")
    add_switch(parser, "--dry-run", help="show the plan, and stop")
    parser.add_argument("-o", "--output", choices=("json", "yaml", "wide"))
    add_list(
        parser,
        "--waive",
        metavar="REASON",
        help="set a check aside: HostSilent, NoMachine or OutsideWindow; for named nodes also "
        "Settling, NodeAlive, NodeGone or IdentityMismatch; with --csr also Contested",
    )
    parser.add_argument(
        "--csr",
        action="append",
        default=[],
        metavar="NAME",
        help="for its node, approve this client request and no other",
    )
    parser.add_argument(
        "--timeout", type=duration, default="15m", metavar="DURATION", help="default: %(default)s"
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="as for the controller")
    parser.add_argument(
        "-n",
        "--namespace",
        type=object_name,
        default="",
        metavar="NAME",
        help="the approver's, where its pause is (default: a pause in any namespace counts)",
    )
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    import uvloop

    from approver.cli.logs import configure_logs

    configure_logs("text", debug=False)
    return 0 if uvloop.run(_recover(args)) else EXIT_NODES_LEFT


async def _recover(args: argparse.Namespace) -> bool:
    from approver.cli import recover_view
    from approver.cli.output import confirm, print_data
    from approver.cluster.live import connect
    from approver.ops.recover import Outcome, Stage, recovering
    from approver.ops.recovery_plan import Intent, read_waivers

    waivers, policy = read_waivers(args.waive, args.nodes, args.csr), _policy(args.config)
    as_data = args.output in ("json", "yaml")
    async with (
        connect(find_target(args)) as cluster,
        recovering(cluster, policy, waivers, args.namespace) as recovery,
    ):
        plan = await recovery.plan()
        agreed = [step for step in plan if step.intent is not Intent.HOLD]
        acts = bool(agreed) and not args.dry_run
        if not as_data or (acts and not args.yes):  # Nobody is asked about a plan unseen.
            recover_view.show_plan(plan, policy, wide=args.output == "wide", to_stderr=as_data)
        outcomes: list[Outcome] = []
        if acts:
            recovery.check_not_paused()
            await confirm(f"Go ahead with {len(agreed)} of {len(plan)} nodes?", args.yes)
        if not args.dry_run:
            with recover_view.progress(len(agreed)) as on_progress:
                outcomes = await recovery.carry_out(plan, args.timeout, on_progress)

    if as_data:
        print_data({"plan": plan, "outcomes": outcomes}, args.output)
    elif outcomes:
        recover_view.show_outcomes(outcomes)
    return len(agreed) == len(plan) and all(each.stage is Stage.READY for each in outcomes)


def _policy(path: Path | None) -> "Policy":
    from approver.config import load_config
    from approver.model.policy import Policy

    return load_config(path) if path else Policy()
