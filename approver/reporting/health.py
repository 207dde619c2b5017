"""Whether the controller is degraded: it cannot read or write, or a node has waited too long."""

import math
import time
from collections import defaultdict

from msgspec import Struct

from approver.advice.grouping import common_advice
from approver.advice.wording import Advice
from approver.engine.engine import Engine
from approver.model.duration import MINUTE
from approver.reporting.messages import as_message
from approver.reporting.waiting_nodes import WaitingNodes
from approver.rules.checks import a_few
from approver.rules.reasons import Reason
from approver.rules.verdict import Wait

OVERDUE_AFTER = 30 * MINUTE
GRACE = 2 * MINUTE  # Longer than an API server's restart.
LOG_GRACE = 10.0
RECONNECTING = 15.0  # After an outage, our watches and the Lease come back one by one.
NAMES_SHOWN = 5  # For each reason.
MAX_PROBLEM = 600


class Degradation(Struct, frozen=True):
    degraded: bool
    reason: str
    message: str = ""


NOT_DEGRADED = Degradation(False, "AsExpected")


class Health:
    def __init__(self, engine: Engine, waiting: WaitingNodes) -> None:
        # An error on any other store costs only a feature, so it does not count as degraded.
        self._required, self._errors = engine.readiness_stores, engine.errors
        self._waiting, self._queue, self._log_sink = waiting, engine.queue, engine.gate.log_sink
        self._workers_started = engine.workers_started
        self._refused_since = self._log_blocked_since = math.inf

    def degradation(self, server_time: float, connected_for: float) -> Degradation | None:
        """None when it is too early to tell. The previous condition then stays.

        `connected_for` is how long the API server has been answering without a break.
        """
        now = time.monotonic()
        waits = [wait for wait in self._waiting if wait.is_alerting]
        refused = [wait for wait in waits if wait.verdict.reason is Reason.WRITE_FAILED]
        self._refused_since = min(self._refused_since, now) if refused else math.inf

        log_problem = self._log_sink.problem()
        self._log_blocked_since = min(self._log_blocked_since, now) if log_problem else math.inf

        found = []
        if log_problem and now - self._log_blocked_since >= LOG_GRACE:
            found.append(_failure("CannotLog", "Cannot write the audit log", log_problem))
        if connected_for >= RECONNECTING:
            found += self._lasting_errors(GRACE)
            if now - self._refused_since >= GRACE:
                found.append(_cannot_approve(refused))
        if overdue := [wait for wait in waits if server_time - wait.since >= OVERDUE_AFTER]:
            found.append(_nodes_waiting(overdue))
        if found:
            return Degradation(True, found[0].reason, "\n".join(each.message for each in found))

        is_unsure = self._lasting_errors(0) or any(
            store.stale_reason(now) for store in self._required
        )
        has_unevaluated_nodes = not self._workers_started.is_set() or self._queue.has_urgent_work
        return (
            None if refused or log_problem or is_unsure or has_unevaluated_nodes else NOT_DEGRADED
        )

    def lease_problem(self, connected_for: float) -> Degradation | None:
        """Set if the Lease cannot be used. There may then be no leader to report it."""
        return self._lease_error(GRACE) if connected_for >= RECONNECTING else None

    def _lasting_errors(self, seconds: float) -> list[Degradation]:
        lasting = self._errors.lasting(seconds)
        unread = [
            _failure("CannotRead", f"Cannot read {store.name}", lasting[store.name])
            for store in self._required
            if store.name in lasting
        ]
        return [*unread, *filter(None, [self._lease_error(seconds)])]

    def _lease_error(self, seconds: float) -> Degradation | None:
        problem = self._errors.lasting(seconds).get("lease")
        return _failure("CannotLead", "Cannot hold the Lease", problem) if problem else None


def _failure(reason: str, what: str, problem: str) -> Degradation:
    return Degradation(True, reason, as_message(f"{what}: {problem}", MAX_PROBLEM))


def _cannot_approve(refused: list[Wait]) -> Degradation:
    first = min(refused, key=lambda wait: wait.node).verdict
    return _failure("CannotWrite", f"Cannot approve {_names(refused)}", first.failures[-1].seen)


def _nodes_waiting(overdue: list[Wait]) -> Degradation:
    """The message has no running duration, so it is written only when something changes."""
    by_reason = defaultdict[Reason, list[Wait]](list)
    for wait in overdue:
        by_reason[wait.verdict.reason].append(wait)
    lines = [
        f"Nodes have waited over {OVERDUE_AFTER / MINUTE:g} minutes for a certificate. "
        "For the cause, run: machine-approver explain NODE",
        *(f"{why}: {_names(waits)}. {_step(waits)}" for why, waits in sorted(by_reason.items())),
    ]
    return Degradation(True, "NodesWaiting", "\n".join(lines))


def _step(waits: list[Wait]) -> str:
    return str(common_advice(Advice(wait.verdict.step, cluster=wait.cluster) for wait in waits))


def _names(waits: list[Wait]) -> str:
    return a_few({wait.node for wait in waits}, NAMES_SHOWN)
