"""Whether this process may send an approval right now.

It must be the leader, and not a dry run. Approvals must not be paused, and the log must be able to
take the audit line. The three methods for an approval check this at three moments:

- `known_blocker`, before the write is prepared, from what is in memory;
- `wait_for_log_and_pause`, which may wait for the log and for a read of the pause;
- `is_open`, with the connection in hand, where nothing may wait any more.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

from approver.engine.pause import AnyPause
from approver.rules.checks import Check, failed
from approver.rules.reasons import Reason
from approver.rules.verdict import Verdict
from approver.runtime.logsink import LogSink

LOG_POLL = 0.02

_DRY_RUN = failed(Reason.DRY_RUN, "The approver may write", "The approver runs with --dry-run")


class NotLeaderError(Exception):
    """Raised just before a write, so that it is not sent."""


class Plan(Protocol):
    """Limits an engine to what an administrator has confirmed. It can never allow more."""

    def includes(self, node: str) -> bool:
        """Whether to evaluate the node at all."""

    def blocker(self, verdict: Verdict) -> Check | None:
        """Why a request that passes every rule must still not be approved."""


class NoRestrictions:
    """The controller's plan. Only `recover` and `approve` have a restrictive one."""

    def includes(self, node: str) -> bool:
        return True

    def blocker(self, verdict: Verdict) -> None:
        return None


class WriteGate:
    def __init__(
        self,
        is_leader: Callable[[], bool],
        pauses: Sequence[AnyPause],
        log_sink: LogSink,
        dry_run: bool,
        plan: Plan,
    ) -> None:
        self.log_sink, self.dry_run = log_sink, dry_run
        self._is_leader, self._pauses, self._plan = is_leader, pauses, plan
        self._is_shutting_down = False

    def is_active(self) -> bool:
        """Whether to evaluate nodes. A follower only keeps its caches up to date."""
        return not self._is_shutting_down and self._is_leader()

    def may_evaluate(self, node: str) -> bool:
        return self.is_active() and self._plan.includes(node)

    def may_write(self) -> bool:
        """Whether to write anything, such as an Event. A dry run evaluates, but never writes."""
        return self.is_active() and not self.dry_run

    def require_may_write(self) -> None:
        if not self.may_write():
            raise NotLeaderError

    def known_blocker(self, verdict: Verdict) -> Check | None:
        """The node need not be retried for this: it is requeued when the blocker ends."""
        if self.dry_run:
            return _DRY_RUN
        return self._plan.blocker(verdict) or self.pause_blocker()

    def pause_blocker(self) -> Check | None:
        return next(filter(None, (each.blocker() for each in self._pauses)), None)

    async def wait_for_log_and_pause(self) -> Check | None:
        """Returns the blocker, if any. No event marks its end, so the caller must retry."""
        while not self.log_sink.is_keeping_up():
            if problem := self.log_sink.problem():
                seen = f"The audit line cannot be written: {problem}"
                return failed(Reason.AUDIT_LOG_BLOCKED, "The audit line can be written", seen)
            await asyncio.sleep(LOG_POLL)
        if len(self._pauses) > 1 and not all(each.is_proven_absent() for each in self._pauses):
            blockers = await asyncio.gather(*(each.confirm_absent() for each in self._pauses))
            return next(filter(None, blockers), None)
        for pause in self._pauses:
            if blocker := await pause.confirm_absent():
                return blocker
        return None

    def is_open(self, verdict: Verdict) -> bool:
        return (
            self.is_active()
            and self.known_blocker(verdict) is None
            and all(each.is_proven_absent() for each in self._pauses)
            and self.log_sink.is_keeping_up()
        )

    def close(self) -> None:
        self._is_shutting_down = True
