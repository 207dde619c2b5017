"""Whether this process may approve, right now."""

import time
from collections.abc import Callable

import structlog

from approver.model.configmap import ConfigMap
from approver.rules.reasons import Reason
from approver.rules.verdict import Check
from approver.runtime.store import Store

log = structlog.get_logger()


class Permit:
    def __init__(self, leads: Callable[[], bool], pause: Store[ConfigMap], dry_run: bool) -> None:
        self.dry_run = dry_run
        self._leads, self._pause = leads, pause
        self._stopping = False
        pause.on_change.append(_log_pause)

    def is_on_duty(self) -> bool:
        """Followers keep their stores warm, but neither decide nor dial."""
        return not self._stopping and self._leads()

    def is_paused(self) -> bool:
        return len(self._pause) > 0

    def objection(self) -> Check | None:
        """What keeps one who is on duty from writing."""
        wanted = "no ConfigMap machine-approver-pause"
        if self.dry_run:
            return Check(False, Reason.DRY_RUN, "a run that writes", "--dry-run")
        if doubt := self._pause.doubt(time.monotonic()):  # A stop we cannot see is still a stop.
            return Check(False, Reason.UNVERIFIED, wanted, f"unknown: {doubt}")
        if self.is_paused():
            return Check(False, Reason.PAUSED, wanted, "that it exists")
        return None

    def allows(self) -> bool:
        return self.is_on_duty() and self.objection() is None

    def revoke(self) -> None:
        self._stopping = True


def _log_pause(old: ConfigMap | None, new: ConfigMap | None) -> None:
    if old is None:
        log.warning("paused", next_step=Reason.PAUSED.next_step)
    elif new is None:
        log.info("resumed")
