"""`machine-approver demo`: replay a large scale-up on a real control plane."""

import argparse
import sys

DEFAULT_NODES = 750
MAX_NODES = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes",
        type=_node_count,
        default=DEFAULT_NODES,
        metavar="N",
        help=f"how many nodes join, from 1 to {MAX_NODES} (default: %(default)s)",
    )


def execute(args: argparse.Namespace) -> int:
    # Imported late, so that --help and the other commands do not pay for them.
    from approver.cli.demo_view import DemoView
    from approver.sandbox import scale_up
    from approver.sandbox.control_plane import ControlPlane
    from approver.sandbox.entry import StoppedError, run
    from approver.sandbox.errors import SandboxError

    view = DemoView(args.nodes)

    async def demonstrate() -> scale_up.Report:
        async with ControlPlane.start() as plane:
            with view.progress() as show_progress:
                return await scale_up.replay(plane, args.nodes, show_progress)

    view.introduce()
    try:
        report = run(demonstrate())
    except SandboxError as error:
        print(f"machine-approver demo: {error}", file=sys.stderr)
        return 128 + error.signal if isinstance(error, StoppedError) else 1
    view.summarize(report)
    return 1 if report.faults else 0


def _node_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_NODES):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {MAX_NODES}")
    return int(text)
