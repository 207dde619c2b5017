"""Whether the controller is degraded: it cannot read or write, or a node has waited too long."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from approver.controller.messages import as_message
from approver.controller.report import Report
from approver.model.duration import MINUTE
from approver.rules.reasons import Reason
from approver.rules.verdict import Wait, a_few
from approver.runtime.logsink import LogSink
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store
from approver.runtime.troubles import Troubles

OVERDUE_AFTER = 30 * MINUTE
GRACE = 2 * MINUTE  # An API server restarts in less.
LOG_GRACE = 10.0
RECONNECTING = 15.0  # After an outage, our watches and the Lease come back one by one.
NAMES_SHOWN = 5  # For each reason.
MAX_PROBLEM = 600


class Diagnosis(Struct, frozen=True):
    degraded: bool
    reason: str
    message: str = ""


WELL = Diagnosis(False, "AsExpected")


class Health:
    def __init__(
        self,
        needed: Sequence[Store[Any]],
        troubles: Troubles,
        report: Report,
        queue: WorkQueue,
        log_sink: LogSink,
    ) -> None:
        """Without the `needed` stores nobody joins. Trouble with any other costs only a feature."""
        self._needed, self._troubles = needed, troubles
        self._report, self._queue = report, queue
        self._log_sink = log_sink
        self._refused_since = self._log_blocked_since = math.inf

    def diagnose(self, server_time: float, in_touch_for: float) -> Diagnosis | None:
        """None when it is too early to tell, so that what was last said stands.

        `in_touch_for` is how long the API server has been answering without a break.
        """
        now = time.monotonic()
        waits = [wait for wait in self._report.waits() if wait.matters]
        refused = [wait for wait in waits if wait.verdict.reason is Reason.WRITE_FAILED]
        self._refused_since = min(self._refused_since, now) if refused else math.inf

        log_problem = self._log_sink.problem()
        self._log_blocked_since = min(self._log_blocked_since, now) if log_problem else math.inf

        found = []
        if log_problem and now - self._log_blocked_since >= LOG_GRACE:
            found.append(_failure("CannotLog", "Cannot write the audit log", log_problem))
        if in_touch_for >= RECONNECTING:
            found += self._lasting_troubles(GRACE)
            if now - self._refused_since >= GRACE:
                found.append(_cannot_approve(refused))
        if overdue := [wait for wait in waits if server_time - wait.since >= OVERDUE_AFTER]:
            found.append(_nodes_waiting(overdue))
        if found:
            return Diagnosis(True, found[0].reason, "\n".join(each.message for each in found))

        is_blind = self._lasting_troubles(0) or any(store.doubt(now) for store in self._needed)
        return None if refused or log_problem or is_blind or self._queue.has_urgent_work else WELL

    def locked_out(self, in_touch_for: float) -> Diagnosis | None:
        """Set if the Lease is out of reach, in which case there may be no leader to say so."""
        return self._lease_trouble(GRACE) if in_touch_for >= RECONNECTING else None

    def _lasting_troubles(self, seconds: float) -> list[Diagnosis]:
        lasting = self._troubles.lasting(seconds)
        unread = [
            _failure("CannotRead", f"Cannot read {store.name}", lasting[store.name])
            for store in self._needed
            if store.name in lasting
        ]
        return [*unread, *filter(None, [self._lease_trouble(seconds)])]

    def _lease_trouble(self, seconds: float) -> Diagnosis | None:
        problem = self._troubles.lasting(seconds).get("lease")
        return _failure("CannotLead", "Cannot hold the Lease", problem) if problem else None


def _failure(reason: str, what: str, problem: str) -> Diagnosis:
    return Diagnosis(True, reason, as_message(f"{what}: {problem}", MAX_PROBLEM))


def _cannot_approve(refused: list[Wait]) -> Diagnosis:
    first = min(refused, key=_node).verdict
    return _failure("CannotWrite", f"Cannot approve {_names(refused)}", first.failures[-1].seen)


def _nodes_waiting(overdue: list[Wait]) -> Diagnosis:
    """It holds no duration, so that it changes, and is written, only when there is news."""
    by_reason = defaultdict[Reason, list[Wait]](list)
    for wait in overdue:
        by_reason[wait.verdict.reason].append(wait)
    lines = [
        f"Nodes have waited over {OVERDUE_AFTER / MINUTE:g} minutes for a certificate. "
        "For the cause, run: machine-approver explain NODE",
        *(f"{why}: {_names(by_reason[why])}. {why.next_step}" for why in sorted(by_reason)),
    ]
    return Diagnosis(True, "NodesWaiting", "\n".join(lines))


def _names(waits: list[Wait]) -> str:
    return a_few(set(map(_node, waits)), NAMES_SHOWN)


def _node(wait: Wait) -> str:
    return wait.verdict.request.node
