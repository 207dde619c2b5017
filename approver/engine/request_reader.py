"""Reads CSRs as they arrive, and keeps what is needed to tell their age.

API servers' clocks can disagree. If the Date header is ahead of the clock that set
creationTimestamp, a competing CSR seems to expire too soon, and a recovery could be approved
wrongly. So `Request.competes_for` never relies on Date alone:

- For a CSR that arrived by watch, it counts monotonic time since the arrival.
- For a CSR that was found in a list, it takes the earlier of two times: Date, and the newest
  creationTimestamp seen plus the monotonic time since.
"""

import math
import time
from collections.abc import Callable

from cachetools import TTLCache

from approver.model.facts import Now
from approver.model.fields import Json, text, timestamp
from approver.model.policy import LONGEST_SETTLE
from approver.model.request import (
    KUBELET_CSR_TIMEOUT,
    Kind,
    Request,
    is_abandoned,
    is_approved,
    read_request,
)


class RequestReader:
    def __init__(self, now: Callable[[], Now], keep_abandoned: bool) -> None:
        self._now, self._keep_abandoned = now, keep_abandoned
        self._timestamp_offset = -math.inf  # The newest creationTimestamp minus the monotonic time.
        # For each node: when the CSRs that we dropped as too old stop competing, if Date was wrong.
        self._dropped: TTLCache[str, float] = TTLCache(
            math.inf, ttl=KUBELET_CSR_TIMEOUT + LONGEST_SETTLE, timer=lambda: now().monotonic
        )

    def read_added(self, obj: Json, previous: Request | None) -> Request | None:
        now = self._now()
        self._note_timestamp(obj, now)
        return read_request(obj, previous, now.monotonic, was_new_when_seen=True)

    def read(self, obj: Json, previous: Request | None) -> Request | None:
        """For a request in a list, or a change to one. Returns None for one to leave out."""
        now = self._now()
        created = self._note_timestamp(obj, now)
        # Whoever filed an old request may have kept its key, so its approval must be reported.
        may_drop = not (self._keep_abandoned or is_approved(obj))
        if previous and previous.uid == text(obj, "metadata", "uid"):
            is_dropped = may_drop and previous.is_abandoned(self.with_uncertainty(now))
            return None if is_dropped else read_request(obj, previous)
        if is_abandoned(obj, now.server):
            if abs(time.time() - created) < KUBELET_CSR_TIMEOUT:  # By the local clock it is new.
                return read_request(obj, None, now.monotonic, was_new_when_seen=True)
            if may_drop:
                now_by_timestamps = now.monotonic + self._timestamp_offset
                if now_by_timestamps < created + KUBELET_CSR_TIMEOUT:  # It may still compete.
                    self._note_dropped(read_request(obj))
                return None
        return read_request(obj, None, now.monotonic, age_when_seen=now.server - created)

    def with_uncertainty(self, now: Now) -> Now:
        by_timestamps = now.monotonic + self._timestamp_offset
        uncertainty = now.server - by_timestamps if -math.inf < by_timestamps < now.server else 0.0
        return Now(now.server, now.monotonic, uncertainty)

    def dropped_competes_until(self, node: str) -> float:
        """If Date is ahead, a dropped request may still compete. Returns a monotonic time."""
        if node not in self._dropped:
            return -math.inf
        now = self.with_uncertainty(self._now())
        return now.monotonic + self._dropped.get(node, -math.inf) - now.earliest

    def _note_dropped(self, request: Request | None) -> None:
        if request and request.kind is Kind.CLIENT:
            before = self._dropped.get(request.node, -math.inf)
            self._dropped[request.node] = max(before, request.competes_until)

    def _note_timestamp(self, obj: Json, now: Now) -> float:
        created = timestamp(obj, "metadata", "creationTimestamp") or 0.0
        self._timestamp_offset = max(self._timestamp_offset, created - now.monotonic)
        return created
