"""How `wait` looks."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.text import Text

from approver.cli.effective_config_view import effective_config_fields
from approver.cli.output import console, counted, print_fields, print_table
from approver.commands.wait import Gate

LINE_EVERY = 10  # In a pipeline's log, and only if there is news.


@contextmanager
def progress() -> Iterator[Callable[[Gate], None]]:
    out = console(stderr=True)
    if out.is_terminal:
        with Live(console=out, transient=True, auto_refresh=False) as live:
            yield lambda gate: live.update(Text(f"Waiting: {_summary(gate)}"), refresh=True)
        return
    last, told_at = "", -math.inf

    def tell(gate: Gate) -> None:
        nonlocal last, told_at
        if _summary(gate) != last and time.monotonic() - told_at >= LINE_EVERY:
            last, told_at = _summary(gate), time.monotonic()
            out.print(f"Waiting: {last}")

    yield tell


def show_gate(gate: Gate, wide: bool) -> None:
    out = console()
    if gate.open:
        out.print(f"No node waits. Nodes with their certificates: {gate.nodes_with_certificates}.")
    else:
        out.print(f"Timed out: {_summary(gate)}", style="bold")
    if gate.left:
        out.print()
        rows = ([each.node, each.kind, each.reason or "-", each.detail] for each in gate.left)
        print_table(out, ["NODE", "KIND", "REASON", "DETAIL"], rows)
        out.print()
    steps = dict.fromkeys((each.reason, each.next_step) for each in gate.left if each.next_step)
    print_fields(out, [("Next", ": ".join(filter(None, step))) for step in steps])
    print_fields(out, [("Unknown", why) for why in gate.unknown])
    if wide or not gate.open:
        print_fields(out, effective_config_fields(gate.basis))


def _summary(gate: Gate) -> str:
    parts = []
    if gate.left:
        reasons = Counter(each.reason or "not asking" for each in gate.left).most_common()
        nodes = counted(len({each.node for each in gate.left}), "node")
        parts.append(f"{nodes} left ({', '.join(f'{count} {why}' for why, count in reasons)})")
    if gate.nodes_with_certificates < gate.nodes_wanted:
        parts.append(f"{gate.nodes_with_certificates} of {gate.nodes_wanted} have certificates")
    return "; ".join(parts) or "the cluster cannot be read"
