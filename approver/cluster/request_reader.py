"""Reads CSRs as they arrive, and keeps what is needed to tell their age.

The Date header may come from another server than the one that stamps requests, and either may be
fast. So a request that arrives by watch is aged by our monotonic clock. One that is found in a list
is aged by the earlier of Date and the newest creationTimestamp seen, plus the time since.
"""

import math
import time
from collections.abc import Callable

from approver.model.facts import Now
from approver.model.fields import Json, text, timestamp
from approver.model.request import KUBELET_PATIENCE, Request, is_abandoned, read_request


class RequestReader:
    def __init__(self, now: Callable[[], Now], keep_abandoned: bool) -> None:
        self._now, self._keep_abandoned = now, keep_abandoned
        self._stamp_offset = -math.inf  # From the monotonic clock to the newest stamp.
        self._newest_dropped = -math.inf

    def read_added(self, obj: Json, previous: Request | None) -> Request | None:
        now = self._now()
        self._note_stamp(obj, now)
        return read_request(obj, previous, now.monotonic, seen_new=True)

    def read(self, obj: Json, previous: Request | None) -> Request | None:
        now = self._now()
        created = self._note_stamp(obj, now)
        if not is_abandoned(obj, now.server):
            return read_request(obj, previous, now.monotonic)
        if previous and previous.uid == text(obj, "metadata", "uid") and previous.seen_new:
            return None if self._drops(previous, now) else read_request(obj, previous)
        if abs(time.time() - created) < KUBELET_PATIENCE:  # By our own clock, it was just filed.
            return read_request(obj, None, now.monotonic, seen_new=True)
        if self._keep_abandoned:
            return read_request(obj, previous, now.monotonic)
        self._newest_dropped = max(self._newest_dropped, created)
        return None

    def with_uncertainty(self, now: Now) -> Now:
        by_stamps = now.monotonic + self._stamp_offset
        uncertainty = now.server - by_stamps if -math.inf < by_stamps < now.server else 0.0
        return Now(now.server, now.monotonic, uncertainty)

    def dropped_contest_until(self) -> float:
        """Until when a request that only Date called abandoned might be live. Monotonic."""
        now = self.with_uncertainty(self._now())
        return now.monotonic + self._newest_dropped + KUBELET_PATIENCE - now.earliest

    def _drops(self, request: Request, now: Now) -> bool:
        return request.is_abandoned(now) and not self._keep_abandoned

    def _note_stamp(self, obj: Json, now: Now) -> float:
        created = timestamp(obj, "metadata", "creationTimestamp") or 0.0
        self._stamp_offset = max(self._stamp_offset, created - now.monotonic)
        return created
