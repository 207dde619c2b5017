"""What the demo looks like: live bars on a terminal, plain lines in a pipe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from approver.sandbox.scale_up import REQUESTS_PER_KUBELET, ImpostorOutcome, Progress, Report

MAX_WIDTH = 80
LABEL_WIDTH = 38


class DemoView:
    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        # Reasons come from a log that quotes requests, so nothing is read as markup.
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._console.width = min(self._console.width, MAX_WIDTH)

    def introduce(self) -> None:
        self._console.print(f"A scale-up by {self._nodes:,}, with late addresses", style="bold")
        self._console.print(
            "The Machines get their addresses half an hour late, compressed here to seconds.\n"
            "Every 15 minutes, each kubelet abandons its request and files another.\n"
        )
        self._console.print(
            "Starting etcd, kube-apiserver and the signer (installed on first use)...\n",
            style="dim",
        )

    @contextmanager
    def progress(self) -> Iterator[Callable[[Progress], None]]:
        display = bars.Progress(
            bars.TextColumn("  {task.description}"),
            bars.BarColumn(bar_width=None),
            bars.TextColumn("{task.completed:,} / {task.total:,}", justify="right"),
            console=self._console,
            expand=True,
            refresh_per_second=5,
        )
        rows = {
            label: display.add_task(label, total=total)
            for label, _, total in self._steps(Progress(0, 0, 0, 0))
        }

        def move_bars(progress: Progress) -> None:
            for label, done, _ in self._steps(progress):
                display.update(rows[label], completed=done)

        def print_finished_steps(progress: Progress) -> None:
            for label, done, total in self._steps(progress):
                if done == total and rows.pop(label, None) is not None:
                    self._console.print(f"  {label}: {done:,}")

        if self._console.is_interactive:
            with display:
                yield move_bars
        else:
            yield print_finished_steps

    def summarize(self, report: Report) -> None:
        skipped = report.abandoned - report.abandoned_approved
        self._section(
            "Result",
            ("Nodes with both certificates", f"{report.joined:,} of {report.nodes:,}"),
            ("Requests pending at the peak", f"{report.peak_pending:,}"),
            ("Abandoned requests skipped", f"{skipped:,} of {report.abandoned:,}"),
            ("Address to approval, median", _seconds(report.median_wait)),
            ("Last address to last approval", _seconds(report.last_approval_lag)),
            ("Controller's peak memory", f"{report.peak_memory / 2**20:.0f} MiB"),
            ("Whole replay", _seconds(report.duration)),
        )
        self._section("Impostors", *((each.attempt, _fate(each)) for each in report.impostors))
        self._console.print()
        for fault in report.faults:
            self._console.print(f"FAILED: {fault}", style="bold red")
        if not report.faults:
            self._console.print("Every node joined, and no impostor did.", style="bold green")

    def _steps(self, progress: Progress) -> list[tuple[str, int, int]]:
        """The label of each step, how much of it is done, and out of how much."""
        return [
            ("Requests filed while waiting", progress.requests, REQUESTS_PER_KUBELET * self._nodes),
            ("Machines given addresses", progress.addresses, self._nodes),
            ("Client certificates issued", progress.client_certificates, self._nodes),
            ("Serving certificates issued", progress.serving_certificates, self._nodes),
        ]

    def _section(self, title: str, *rows: tuple[str, str | Text]) -> None:
        self._console.print(f"\n{title}", style="bold")
        for label, value in rows:
            self._console.print(f"  {label:<{LABEL_WIDTH}}", value)


def _fate(impostor: ImpostorOutcome) -> Text:
    if impostor.approved:
        return Text("APPROVED", style="bold red")
    return Text.assemble(("held", "green"), f": {impostor.reason}" if impostor.reason else "")


def _seconds(value: float | None) -> str:
    if value is None:
        return "not reached"
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"
