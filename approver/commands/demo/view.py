"""The demo's output: live bars on a terminal, plain lines in a pipe."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from approver.sandbox.scenarios.impostors import ImpostorOutcome
from approver.sandbox.scenarios.script import OnProgress, Progress, Report, Script, Steps
from approver.terminal.console import Console, Span
from approver.terminal.live import progress_bars

MAX_WIDTH = 80
LABEL_WIDTH = 38


class DemoView:
    def __init__(self) -> None:
        self._console = Console(sys.stdout, MAX_WIDTH)

    def introduce(self, script: Script) -> None:
        self._console.print(script.title, style="bold")
        self._console.print("\n".join(script.story), "\n")
        self._console.print(
            "Starting etcd, kube-apiserver and the signer (installed on first use)...\n",
            style="dim",
        )

    @contextmanager
    def progress(self, steps: Steps) -> Iterator[OnProgress]:
        unfinished = set(steps)

        def print_finished_steps(progress: Progress) -> None:
            for step, (label, total) in steps.items():
                if step in unfinished and progress.get(step) == total:
                    unfinished.remove(step)
                    self._console.print(f"  {label}: {total:,}")

        if not self._console.is_interactive:
            yield print_finished_steps
            return
        totals = {f"  {label}": total for label, total in steps.values()}
        with progress_bars(self._console, totals, timed=False) as move:

            def move_bars(progress: Progress) -> None:
                for step, label in zip(steps, totals, strict=True):
                    move(label, progress.get(step, 0))

            yield move_bars

    def summarize(self, report: Report, success: str) -> None:
        self._section("Result", {label: [value] for label, value in report.figures.items()})
        self._section("Impostors", {each.attempt: _result_of(each) for each in report.impostors})
        self._console.print()
        for fault in report.faults:
            self._console.print(f"FAILED: {fault}", style="bold red")
        if not report.faults:
            self._console.print(success, style="bold green")

    def _section(self, title: str, rows: Mapping[str, Sequence[Span]]) -> None:
        self._console.print(f"\n{title}", style="bold")
        for label, spans in rows.items():
            self._console.print(f"  {label:<{LABEL_WIDTH}} ", *spans)


def _result_of(impostor: ImpostorOutcome) -> list[Span]:
    if impostor.approved:
        return [("APPROVED", "bold red")]
    return [("held", "green"), f": {impostor.reason}" if impostor.reason else ""]
