"""Writes log lines on a thread of its own, so that a full pipe or disk never blocks the caller."""

import threading
import time
from collections import deque
from collections.abc import Callable

MAX_BUFFERED = 2**20  # Bytes. Past that, ordinary lines are dropped.
BATCH = 2**14
LINGER = 0.005  # After a write. Waking this thread for each line would cost more than the line.
RETRY_AFTER = 0.1
BLOCKED_AFTER = 1.0
AUDIT_LAG = 0.1  # Approvals wait while an audit line has been unwritten for longer than this.


class LogSink:
    """Audit lines are never dropped. Whoever makes them must first ask `is_keeping_up`."""

    def __init__(self, write: Callable[[bytes], int]) -> None:
        """`write` returns how many bytes it wrote. It may block, or raise OSError."""
        self.dropped = 0
        self._write = write
        self._changed = threading.Condition()
        self._lines = deque[tuple[bytes, bool]]()  # Each with whether it is an audit line.
        self._ahead = deque[tuple[bytes, bool]]()  # Audit lines that do not wait for a backlog.
        self._buffered = 0
        self._audit_times = deque[float]()  # When each unwritten audit line was made.
        self._writing_since: float | None = None
        self._error = ""
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def put(self, line: str, is_audit: bool = False) -> None:
        data = f"{line}\n".encode(errors="backslashreplace")
        with self._changed:
            if is_audit:
                self._audit_times.append(time.monotonic())
            elif self._buffered + len(data) > MAX_BUFFERED:
                self.dropped += 1
                return
            queue = self._ahead if is_audit and self._buffered > BATCH else self._lines
            queue.append((data, is_audit))
            self._buffered += len(data)
            self._changed.notify_all()

    def problem(self) -> str | None:
        """Why an audit line could not be written now, or None if it could."""
        if self._error:
            return f"standard error cannot be written: {self._error}"
        if self._lags(BLOCKED_AFTER):
            return "standard error is not being read"
        return None

    def is_keeping_up(self) -> bool:
        return not (self._error or self._lags(AUDIT_LAG))

    def flush(self, seconds: float) -> bool:
        """Blocks until all is written, and tells whether the audit lines are."""
        with self._changed:
            self._changed.wait_for(lambda: not self._buffered, seconds)
            return not self._audit_times

    def _lags(self, seconds: float) -> bool:
        now = time.monotonic()
        with self._changed:
            oldest_audit = self._audit_times[0] if self._audit_times else now
            stuck_for = now - (self._writing_since or now)
        return now - oldest_audit > seconds or stuck_for > BLOCKED_AFTER

    def _run(self) -> None:
        while True:
            batch, audit_lines = self._take_batch()
            self._write_all(batch)
            with self._changed:
                self._buffered -= len(batch)
                self._writing_since = None
                for _ in range(audit_lines):
                    self._audit_times.popleft()
                self._changed.notify_all()
            if len(batch) < BATCH:
                time.sleep(LINGER)

    def _take_batch(self) -> tuple[bytes, int]:
        batch, audit_lines = bytearray(), 0
        with self._changed:
            self._changed.wait_for(lambda: self._buffered)
            while len(batch) < BATCH and (queue := self._ahead or self._lines):
                data, is_audit = queue.popleft()
                batch += data
                audit_lines += is_audit
            self._writing_since = time.monotonic()
        return bytes(batch), audit_lines

    def _write_all(self, data: bytes) -> None:
        while data:
            try:
                data, self._error = data[self._write(data) :], ""
            except BlockingIOError:  # A full pipe that someone has made non-blocking.
                time.sleep(RETRY_AFTER / 10)
            except OSError as error:
                self._error = error.strerror or str(error)
                time.sleep(RETRY_AFTER)
