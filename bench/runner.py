"""Runs scenarios, shows their progress, and records the host and the date."""

import compileall
import gc
import os
import platform
import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.text import Text

import approver
from bench.results import Measurement, Turn
from bench.scenarios import SCENARIOS
from bench.testbed import Plan


class Runner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        # As pip would. Compiling at each start costs time and memory that no installation pays.
        compileall.compile_dir(Path(approver.__file__).parent, quiet=1)
        gc.set_threshold(100_000)  # Our GC pauses would count as the contender's latency.

    async def measure(self, name: str) -> Measurement:
        scenario, began = SCENARIOS[name], time.monotonic()
        turns: list[Turn] = []
        self._console.print(f"{name}: {scenario.title}", style="bold")

        def on_turn(turn: Turn) -> None:
            turns.append(turn)
            figures = " ".join(f"{key}={value:.4g}" for key, value in turn.figures.items())
            notes = "".join(f" {key}={value}" for key, value in turn.notes.items())
            self._console.print(
                f"  {turn.contender:<30} {turn.outcome:<8} {figures}{notes} {turn.problem}"
            )

        with self._console.status("", refresh_per_second=2) as status:
            plan = replace(
                self._plan, on_step=lambda step: status.update(Text(step)), on_turn=on_turn
            )
            await scenario.play(plan)
        today, seconds = datetime.now(UTC).date().isoformat(), round(time.monotonic() - began)
        return Measurement(today, _describe_host(), plan.scale, seconds, turns)


def _describe_host() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory:.0f} GiB, Linux, Python {platform.python_version()}"
    )
