"""Reads CSRs as they arrive, and keeps what is needed to tell their age.

The Date header may come from another server than the one that sets creationTimestamp, and either
may be fast. So a request that arrives by watch is aged by the monotonic clock. One that is found in
a list is aged by the earlier of Date and the newest creationTimestamp seen, plus the time since.
"""

import math
import time
from collections.abc import Callable

from cachetools import TTLCache

from approver.model.facts import Now
from approver.model.fields import Json, text, timestamp
from approver.model.policy import LONGEST_SETTLE
from approver.model.request import KUBELET_PATIENCE, Kind, Request, is_abandoned, read_request


class RequestReader:
    def __init__(self, now: Callable[[], Now], keep_abandoned: bool) -> None:
        self._now, self._keep_abandoned = now, keep_abandoned
        self._timestamp_offset = -math.inf  # The newest creationTimestamp minus the monotonic time.
        # By node: until when a request competes that was dropped on the word of Date alone.
        self._dropped: TTLCache[str, float] = TTLCache(
            math.inf, ttl=KUBELET_PATIENCE + LONGEST_SETTLE, timer=lambda: now().monotonic
        )

    def read_added(self, obj: Json, previous: Request | None) -> Request | None:
        now = self._now()
        self._note_timestamp(obj, now)
        return read_request(obj, previous, now.monotonic, seen_new=True)

    def read(self, obj: Json, previous: Request | None) -> Request | None:
        """For a request in a list, or a change to one. Returns None for one to leave out."""
        now = self._now()
        created = self._note_timestamp(obj, now)
        if previous and previous.uid == text(obj, "metadata", "uid"):
            is_dropped = previous.is_abandoned(now) and not self._keep_abandoned
            return None if is_dropped else read_request(obj, previous)
        if is_abandoned(obj, now.server):
            if abs(time.time() - created) < KUBELET_PATIENCE:  # By the local clock it is new.
                return read_request(obj, None, now.monotonic, seen_new=True)
            if not self._keep_abandoned:
                if created + KUBELET_PATIENCE > now.monotonic + self._timestamp_offset:
                    self._note_dropped(read_request(obj))
                return None
        return read_request(obj, None, now.monotonic, age_when_seen=now.server - created)

    def with_uncertainty(self, now: Now) -> Now:
        by_timestamps = now.monotonic + self._timestamp_offset
        uncertainty = now.server - by_timestamps if -math.inf < by_timestamps < now.server else 0.0
        return Now(now.server, now.monotonic, uncertainty)

    def dropped_competes_until(self, node: str) -> float:
        """If Date is fast, a dropped request may still be live. Returns a monotonic time."""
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
