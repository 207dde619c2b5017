"""Lists the nodes that are waiting for a certificate, for how long, and why.

examples:
  machine-approver status
  machine-approver status --watch
  machine-approver status -o wide                # every row, with what is wrong
  machine-approver status --from must-gather.local.123/

exit codes: 0 even if nodes are waiting (to test for that, use wait), 1 error,
2 bad usage
"""

import argparse
from typing import TYPE_CHECKING

from approver.cli.flags import add_switch
from approver.cli.kubectl_flags import add_cluster_flags, add_dump_flags
from approver.errors import UserError

if TYPE_CHECKING:
    from approver.commands.context import CommandContext

REFRESH = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS]"
    add_switch(parser, "-w", "--watch", help="keep running, and show each change")
    add_cluster_flags(parser)
    add_dump_flags(parser)


def execute(args: argparse.Namespace) -> int:
    import asyncio
    import time

    from approver.cli.setup import run_read_only
    from approver.cli.status_view import StatusView
    from approver.commands.status import find_status

    if args.watch and args.dumps:
        raise UserError("A dump does not change. Pass --watch or --from, but not both.")
    view = StatusView(args.output, is_dump=bool(args.dumps))

    async def once(context: "CommandContext") -> None:
        await context.list_cached()
        view.show(await find_status(context))

    async def watch(context: "CommandContext") -> None:
        async with context.watched():
            while True:
                began = time.monotonic()
                view.update(await find_status(context))
                await asyncio.sleep(max(REFRESH, min(10, 4 * (time.monotonic() - began))))

    run_read_only(args, watch if args.watch else once)
    return 0
