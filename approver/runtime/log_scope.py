"""Names the workload cluster in every line that its tasks log, and limits how many they log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from approver.runtime.limiter import TokenBucket

CLUSTER_FIELD = "workload_cluster"  # In logs and in metrics, where `cluster` has another meaning.
LINES_PER_SECOND, LINE_BURST = 2, 1000
MAX_VALUE = 4000  # Characters in a field.


class LogScope:
    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.dropped = 0
        self._is_limited = True
        self._lines = TokenBucket(LINES_PER_SECOND, LINE_BURST)

    def admits_line(self) -> bool:
        is_admitted = not self._is_limited or self._lines.take(time.monotonic())
        self.dropped += not is_admitted
        return is_admitted

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """For a line that must not be lost, and whose rate a tenant cannot raise."""
        self._is_limited = False
        try:
            yield
        finally:
            self._is_limited = True


current_scope: ContextVar[LogScope | None] = ContextVar("log_scope", default=None)
