"""Whether this process may approve, right now."""

from collections.abc import Callable

import structlog

from approver.cluster.pause import Pause
from approver.model.configmap import ConfigMap
from approver.rules.reasons import Reason
from approver.rules.verdict import Check

log = structlog.get_logger()


class OffDutyError(Exception):
    """Raised by a write's guard, so that nothing is sent."""


class Permit:
    def __init__(self, leads: Callable[[], bool], pause: Pause, dry_run: bool) -> None:
        self.pause, self.dry_run = pause, dry_run
        self._leads, self._stopping = leads, False
        pause.store.on_change.append(_log_pause)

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
        """What keeps one who is on duty from writing."""
        if self.dry_run:
            return Check(False, Reason.DRY_RUN, "a run that writes", "--dry-run")
        return self.pause.objection()

    def allows(self) -> bool:
        return self.is_on_duty() and self.objection() is None

    def revoke(self) -> None:
        self._stopping = True


def _log_pause(old: ConfigMap | None, new: ConfigMap | None) -> None:
    if old is None:
        log.warning("paused", next_step=Reason.PAUSED.next_step)
    elif new is None:
        log.info("resumed")
