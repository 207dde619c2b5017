"""What a decision says. A refusal is a value, never an exception."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from approver.model.facts import Unknown
from approver.model.machine import Machine
from approver.model.request import Kind, Request
from approver.rules.questions import Question
from approver.rules.reasons import Reason


class Check(Struct, frozen=True, gc=False):
    passed: bool
    reason: Reason  # What it is called when it fails.
    wanted: str
    seen: str  # Does not change with the time alone, so that a changed verdict is news.
    waived: bool = False  # It counts as passed on an administrator's word.

    def __str__(self) -> str:
        return f"wanted {self.wanted}; saw {self.seen}"


def unverified(wanted: str, fact: Unknown) -> Check:
    return Check(False, Reason.UNVERIFIED, wanted, f"unknown: {fact.why}")


def check_enabled(disabled: bool, section: str, reason: Reason) -> Check:
    seen = "set" if disabled else "not set"
    return Check(not disabled, reason, f"{section}.disabled not set", seen)


def all_passed(checks: Iterable[Check]) -> bool:
    return all(check.passed for check in checks)


def listing(things: Iterable[object]) -> str:
    return ", ".join(map(str, things)) or "none"


def a_few(names: Collection[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(sorted(names)[:shown]) + more


class Path(StrEnum):
    """The rule that allows an approval."""

    JOIN = "join"
    RECOVERY = "recovery"
    MACHINE = "machine"
    POLICY = "policy"
    RENEWAL = "renewal"
    EGRESS = "egress"

    @property
    def kind(self) -> Kind:
        return Kind.CLIENT if self in (Path.JOIN, Path.RECOVERY) else Kind.SERVING


class Finding(Struct, frozen=True):
    """How a request fares on one path. A rule that stops early does so on a failed check."""

    path: Path
    checks: list[Check]
    machine: Machine | None = None
    second_keys: tuple[Request, ...] = ()
    granted: bool = False  # Only `conclude` sets it.

    @property
    def passed(self) -> bool:
        return self.granted and all_passed(self.checks)

    def after(self, checks: list[Check]) -> "Finding":
        """The same finding, with the checks that came before the rule's own."""
        return replace(self, checks=checks + self.checks)

    @property
    def waived(self) -> list[Reason]:
        return list(dict.fromkeys(check.reason for check in self.checks if check.waived))

    @property
    def evidence(self) -> str:
        """What a recovery rests on, beside its Machine. Objects cannot show it afterwards."""
        shown = (Reason.NODE_ALIVE, Reason.CONTESTED, Reason.HOST_SILENT, Reason.SETTLING)
        held = (check for check in self.checks if check.passed and not check.waived)
        return "; ".join(check.seen for check in held if check.reason in shown)


def conclude(
    path: Path,
    checks: list[Check],
    machine: Machine | None = None,
    second_keys: tuple[Request, ...] = (),
) -> Finding:
    """Ends a rule that has made all of its checks. Nothing else can grant a request."""
    return Finding(path, checks, machine, second_keys, granted=bool(checks) and all_passed(checks))


class Action(StrEnum):
    APPROVE = "approve"
    HOLD = "hold"
    IGNORE = "ignore"


class Verdict(Struct, frozen=True):
    request: Request
    action: Action
    reason: Reason
    finding: Finding | None = None  # None for what is ignored.

    @property
    def grounds(self) -> tuple[str, ...]:
        """The rule that it rests on, the uid of its Machine, and what was waived."""
        if (finding := self.finding) is None:
            return ()
        return finding.path, finding.machine.uid if finding.machine else "", *finding.waived

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.finding.checks if not check.passed] if self.finding else []

    @property
    def detail(self) -> str:
        return " | ".join(map(str, self.failures))


class Wait(Struct, frozen=True):
    """A node that lacks a certificate, reported by its newest request of that kind."""

    verdict: Verdict
    since: float
    from_stranger: bool  # The requester is neither the node nor a way to bootstrap one.
    matters: bool  # The cluster knows the node, and no stranger is asking: worth an alarm.


class Decision(Struct, frozen=True):
    node: str
    verdicts: tuple[Verdict, ...]  # By kind, newest first.
    waits: tuple[Wait, ...]
    needs: tuple[Question[Any], ...]  # With the answers, decide again.
    look_again: float  # Seconds until time alone changes something, or infinity.

    @property
    def approvals(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.action is Action.APPROVE]
