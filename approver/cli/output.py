"""What commands print, and ask."""

import asyncio
import json
import os
import sys
from collections.abc import Iterable, Sequence
from textwrap import wrap

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from approver.cli.text import printable
from approver.errors import UserError

_UNWRAPPED = 100_000
_LABEL_STYLES = {"ok": "green", "FAIL": "bold red", "warn": "yellow", "unknown": "yellow"}


def console(stderr: bool = False) -> Console:
    """Reads no markup, and in a pipe wraps no line. rich itself honours NO_COLOR."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def print_table(to: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns as kubectl draws them. In a terminal, the last one wraps."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not to.is_terminal:  # Unpadded at the end, and quick for thousands of rows.
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        for row in (headings, *cells):
            print("  ".join(map(str.ljust, row, widths)).rstrip(), file=to.file)
        return
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    to.print(table)


def print_fields(to: Console, fields: Iterable[tuple[str, str]], width: int = 10) -> None:
    """Each value after its label. In a terminal it wraps under itself, between words."""
    for label, value in fields:
        lines = wrap(printable(value), max(20, to.width - width), break_on_hyphens=False) or [""]
        head = label.ljust(width), _LABEL_STYLES.get(label.strip(), "bold")
        to.print(Text.assemble(head, f"\n{' ' * width}".join(lines)), soft_wrap=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_data(records: object, output_format: str) -> None:
    """Both formats escape all but printable ASCII."""
    data = json.loads(msgspec.json.encode(records))
    if output_format == "yaml":
        import yaml

        print(yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False), end="")
    else:
        print(json.dumps(data, indent=2))


async def confirm(question: str, yes: bool) -> None:
    """Raises UserError unless a person agrees. Watches go on while they think."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError("nothing was done: there is no terminal to ask on, so pass --yes")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    was_blocking = os.get_blocking(0)
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
        os.set_blocking(0, was_blocking)  # uvloop changes that, for our output too.
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was done")
