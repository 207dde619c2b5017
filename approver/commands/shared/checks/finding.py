"""What a check of the setup finds."""

from collections.abc import AsyncIterator
from enum import StrEnum

from msgspec import Struct, structs

from approver.advice.wording import NO_ADVICE, Advice
from approver.kube.errors import KubeError
from approver.rules.next_step import Part
from approver.snapshot.snapshot import Snapshot


class Result(StrEnum):
    OK = "ok"
    WARN = "warn"  # A feature does not work.
    # Nodes will be left without certificates or can take others', or Machines pile up.
    FAIL = "fail"
    UNKNOWN = "unknown"


class Finding(Struct, frozen=True, rename="camel"):
    result: Result
    summary: str
    next_step: Advice = NO_ADVICE
    commands: tuple[str, ...] = ()  # Printed after the step, each on a line of its own.


def ok(summary: str, *step: Part, commands: tuple[str, ...] = ()) -> Finding:
    return Finding(Result.OK, summary, Advice(*step), commands)


def warn(summary: str, *step: Part, commands: tuple[str, ...] = ()) -> Finding:
    return Finding(Result.WARN, summary, Advice(*step), commands)


def fail(summary: str, *step: Part, commands: tuple[str, ...] = ()) -> Finding:
    return Finding(Result.FAIL, summary, Advice(*step), commands)


def unknown(why: str, *step: Part) -> Finding:
    return Finding(Result.UNKNOWN, why, Advice(*step))


async def gather_findings(snapshot: Snapshot, check: AsyncIterator[Finding]) -> list[Finding]:
    """Runs a check, and gives the commands in its steps the --cluster of this one."""
    findings = []
    try:
        async for finding in check:
            advice = Advice(finding.next_step.step, cluster=snapshot.config.cluster)
            findings.append(structs.replace(finding, next_step=advice))
    except KubeError as error:
        findings.append(unknown(str(error)))
    return findings
