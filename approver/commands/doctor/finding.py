"""The result of one of `doctor`'s checks."""

from enum import StrEnum

from msgspec import Struct


class Result(StrEnum):
    OK = "ok"
    WARN = "warn"  # A feature does not work.
    FAIL = "fail"  # Nodes will be left without certificates, or Machines pile up.
    UNKNOWN = "unknown"


class Finding(Struct, frozen=True, rename="camel"):
    result: Result
    summary: str
    next_step: str = ""
    commands: tuple[str, ...] = ()


def ok(summary: str) -> Finding:
    return Finding(Result.OK, summary)


def warn(summary: str, next_step: str = "") -> Finding:
    return Finding(Result.WARN, summary, next_step)


def fail(summary: str, next_step: str) -> Finding:
    return Finding(Result.FAIL, summary, next_step)


def unknown(why: str) -> Finding:
    return Finding(Result.UNKNOWN, why)
