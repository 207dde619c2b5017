"""Remembers when a competing request was last live. A deleted one no longer shows that."""

import math
from collections.abc import Callable

from cachetools import TTLCache

from approver.model.facts import Now
from approver.model.policy import LONGEST_SETTLE
from approver.model.request import Kind, Request


class PastCompetingRequests:
    def __init__(self, now: Callable[[], Now]) -> None:
        self._now = now
        # There is no size limit, because forgetting one early would shorten a settle time.
        self._ended: TTLCache[str, float] = TTLCache(
            math.inf, ttl=LONGEST_SETTLE, timer=lambda: now().monotonic
        )

    def last_ended(self, node: str) -> float:
        """On the monotonic clock."""
        return self._ended.get(node, -math.inf)

    def request_changed(self, old: Request | None, new: Request | None) -> None:
        if old is None or old.kind is not Kind.CLIENT:
            return
        if new is None or new.uid != old.uid or new.competes_until < old.competes_until:
            now = self._now()
            ago = max(0.0, -old.competes_for(now))
            if ago < LONGEST_SETTLE:
                self._ended[old.node] = max(self.last_ended(old.node), now.monotonic - ago)
