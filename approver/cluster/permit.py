"""Whether this process may approve, right now."""

import asyncio
from collections.abc import Callable

from approver.cluster.pause import Pause
from approver.rules.reasons import Reason
from approver.rules.verdict import Check
from approver.runtime.logsink import LogSink

LOG_POLL = 0.02


class OffDutyError(Exception):
    """Raised by a write's guard, so that nothing is sent."""


class Permit:
    def __init__(
        self, leads: Callable[[], bool], pause: Pause, log_sink: LogSink, dry_run: bool = False
    ) -> None:
        self.pause, self.log_sink, self.dry_run = pause, log_sink, dry_run
        self._leads, self._stopping = leads, False

    def is_on_duty(self) -> bool:
        """Followers keep their stores warm, but neither decide nor dial."""
        return not self._stopping and self._leads()

    def leads(self) -> bool:
        """A dry run decides, but speaks for nobody."""
        return self.is_on_duty() and not self.dry_run

    def require_lead(self) -> None:
        """The guard of a write other than an approval."""
        if not self.leads():
            raise OffDutyError

    def objection(self) -> Check | None:
        """What is already known to forbid an approval. Its end wakes the waiting nodes."""
        if self.dry_run:
            return Check(False, Reason.DRY_RUN, "a run that writes", "--dry-run")
        return self.pause.objection()

    async def confirm(self) -> Check | None:
        """Call it just before an approval. Nothing tells of the end of what it objects to."""
        while not self.log_sink.is_keeping_up():
            if problem := self.log_sink.problem():
                return Check(False, Reason.AUDIT_LOG_BLOCKED, "a log for the audit line", problem)
            await asyncio.sleep(LOG_POLL)
        return await self.pause.confirm_absent()

    def allows(self) -> bool:
        """The guard of an approval."""
        return (
            self.is_on_duty()
            and self.objection() is None
            and self.pause.is_proven_absent()
            and self.log_sink.is_keeping_up()
        )

    def revoke(self) -> None:
        self._stopping = True
