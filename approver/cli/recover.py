"""Approves new client certificates for nodes that lost theirs. Use it when no
approver is running, or when a recovery check cannot pass. It shows a plan, asks
for confirmation, approves, and follows each node until it is Ready.

examples:
  machine-approver recover --dry-run
  machine-approver recover --waive HostSilent    # no route to the kubelets
  machine-approver recover w1 --waive NodeGone   # its Node was deleted
  machine-approver recover --csr csr-7xk2p --waive Contested
  machine-approver recover --cluster team-a/prod # from the management cluster

exit codes: 0 every node is Ready, 1 error or not confirmed, 2 bad usage,
3 some nodes did not recover (with --dry-run: would not)
"""

import argparse
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from approver.cli.approve_flags import add_note_flag
from approver.cli.flags import add_list, add_switch, duration, node_name
from approver.cli.kubectl_flags import DATA_FORMATS, EXIT_NODES_LEFT, add_cluster_flags
from approver.errors import UserError

if TYPE_CHECKING:
    from approver.runtime.logsink import LogSink


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NODE ...] [FLAGS]"
    parser.add_argument(
        "nodes", nargs="*", type=node_name, metavar="NODE", help="default: every waiting node"
    )
    add_switch(parser, "-y", "--yes", help="do not ask for confirmation")
    add_switch(parser, "--dry-run", help="show the plan, and stop")
    add_list(
        parser,
        "--waive",
        metavar="REASON",
        help="ignore a failed check: HostSilent, NoMachine, NotInInventory or OutsideWindow; for "
        "named nodes also Settling, NodeAlive, NodeGone, IdentityMismatch, or HostSilent in a "
        "join; with --csr also Contested",
    )
    parser.add_argument(
        "--csr",
        action="append",
        default=[],
        metavar="NAME",
        help="approve this client request, and no other request of the same node",
    )
    parser.add_argument(
        "--timeout",
        type=duration,
        default="15m",
        metavar="DURATION",
        help="how long to follow the nodes (default: %(default)s)",
    )
    add_note_flag(parser, required=False)
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    import uvloop

    from approver.cli.logs import logging_to_stderr

    with logging_to_stderr("text", debug=False) as log_sink:
        return 0 if uvloop.run(_recover(args, log_sink)) else EXIT_NODES_LEFT


async def _recover(args: argparse.Namespace, log_sink: "LogSink") -> bool:
    from approver.cli import recover_view
    from approver.cli.output import confirm, print_data
    from approver.cli.setup import connect_from_flags, setup_options
    from approver.commands.advice import with_cluster
    from approver.commands.context import find_setup
    from approver.commands.recover import NodeProgress, Stage, recovering
    from approver.commands.recovery_plan import Intent, read_waivers

    try:
        waivers = read_waivers(args.waive, args.nodes, args.csr)
    except UserError as error:
        raise UserError(with_cluster(str(error), args.cluster or "")) from None
    as_data = args.output in DATA_FORMATS
    async with AsyncExitStack() as stack:
        connection = await stack.enter_async_context(connect_from_flags(args))
        setup = await find_setup(connection, setup_options(args), approves=True)
        recovery = await stack.enter_async_context(
            recovering(connection, setup, waivers, log_sink, args.note or "")
        )
        plan, pauses = await recovery.make_plan(), recovery.engine.active_pauses()
        to_recover = [step for step in plan if step.intent is not Intent.HOLD]
        will_write = bool(to_recover) and not args.dry_run
        if not as_data or (will_write and not args.yes):  # Show the plan before asking.
            wide = args.output == "wide"
            recover_view.show_plan(plan, setup, pauses, wide, to_stderr=as_data)
        outcomes: list[NodeProgress] = []
        if will_write:
            recovery.engine.check_not_paused()
            nodes = f"{len(to_recover)} of {len(plan)} nodes"
            await confirm(f"Recover {nodes} in {connection.workload.target}?", args.yes)
        if not args.dry_run:
            with recover_view.progress(len(to_recover)) as on_progress:
                outcomes = await recovery.carry_out(plan, args.timeout, on_progress)

    if as_data:
        report = {
            "basis": setup.effective_config,
            "paused": bool(pauses),
            "pauses": pauses,
            "administrator": recovery.engine.approved_by.administrator,
            "note": recovery.engine.approved_by.note,
            "plan": plan,
            "outcomes": outcomes,
        }
        print_data(report, args.output)
    elif outcomes:
        recover_view.show_outcomes(outcomes)
    is_held = len(to_recover) < len(plan) or (bool(plan and pauses) and args.dry_run)
    return not is_held and all(each.stage is Stage.READY for each in outcomes)
