"""What a scenario gives the demo to show: a script before it runs, and a report afterwards."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.scenarios.impostors import ImpostorOutcome

Steps = Mapping[str, tuple[str, int]]
"""For each step that is shown: its label, and its count when it is done."""
Progress = Mapping[str, int]
"""The count of each step that has begun. It never falls."""
OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Report:
    figures: Mapping[str, str]
    impostors: Sequence[ImpostorOutcome]
    failures: Mapping[str, int]
    """How often each thing went wrong. Slowness and memory depend on the host, and do not count."""
    stall: str | None

    @property
    def faults(self) -> list[str]:
        let_in = sum(each.approved for each in self.impostors)
        counts = {**self.failures, "impostors approved": let_in}
        found = [f"{what}: {count}" for what, count in counts.items() if count]
        return [self.stall, *found] if self.stall else found


@dataclass(frozen=True)
class Script:
    title: str
    story: Sequence[str]
    steps: Steps
    success: str
    replay: Callable[[ControlPlane, int, OnProgress], Awaitable[Report]]
    starts_own_signer: bool = False
    single_ca: bool = False


def certificate_steps(nodes: int) -> Steps:
    return {
        "client_certificates": ("Client certificates issued", nodes),
        "serving_certificates": ("Serving certificates issued", nodes),
    }


def seconds(value: float | None) -> str:
    if value is None:
        return "not reached"
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def mebibytes(size: int) -> str:
    return f"{size / 2**20:.0f} MiB"
