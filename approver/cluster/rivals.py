"""Remembers rivals that left no trace: a deleted request no longer says until when it was live."""

import math
from collections.abc import Callable

from cachetools import TTLCache

from approver.model.facts import Now
from approver.model.policy import LONGEST_SETTLE
from approver.model.request import Kind, Request


class FormerRivals:
    def __init__(self, now: Callable[[], Now]) -> None:
        self._now = now
        # Bounded by time alone: forgetting one early would end a period early.
        self._ended: TTLCache[str, float] = TTLCache(
            math.inf, ttl=LONGEST_SETTLE, timer=lambda: now().monotonic
        )

    def last_ended(self, node: str) -> float:
        """On the monotonic clock."""
        return self._ended.get(node, -math.inf)

    def request_changed(self, old: Request | None, new: Request | None) -> None:
        if old is None or old.kind is not Kind.CLIENT:
            return
        if new is None or new.uid != old.uid or new.rival_until < old.rival_until:
            now = self._now()
            ago = max(0.0, -old.contests_for(now))
            if ago < LONGEST_SETTLE:
                self._ended[old.node] = max(self.last_ended(old.node), now.monotonic - ago)
