"""Sends the log to standard error. `log_lines.py` loads structlog, so it is imported late."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from approver.errors import EXIT_ERROR
from approver.runtime.log import log
from approver.runtime.log_scope import current_scope
from approver.runtime.logsink import LogSink

FLUSH_TIMEOUT = 2


@contextmanager
def logging_to_stderr(log_format: str, debug: bool) -> Iterator[LogSink]:
    sink = LogSink(_write_to_stderr)
    _configure(sink, log_format, debug)
    try:
        yield sink
    finally:
        has_all_audit_lines = sink.flush(FLUSH_TIMEOUT)
    if not has_all_audit_lines:  # There is nowhere to print this error.
        raise SystemExit(EXIT_ERROR)


def _write_to_stderr(data: bytes) -> int:
    if sys.stderr is None:
        raise OSError(errno.EBADF, "it is closed")
    if sys.stderr is not sys.__stderr__:  # A progress bar has replaced it, to print above itself.
        sys.stderr.write(data.decode())
        return len(data)
    # Unbuffered, so that the written count is exact and no lock is held at exit.
    return os.write(2, data)


class _SinkHandler(logging.Handler):
    def __init__(self, sink: LogSink, log_format: str) -> None:
        super().__init__()
        self._sink, self._log_format = sink, log_format

    def format(self, record: logging.LogRecord) -> str:
        from approver.reporting.log_lines import formatter_for_libraries

        return formatter_for_libraries(self._log_format).format(record)

    def emit(self, record: logging.LogRecord) -> None:
        if (scope := current_scope.get()) and not scope.admits_line():
            return
        try:
            self._sink.put(self.format(record))
        except Exception:  # A library's faulty log call must not crash the approver.
            self._sink.dropped += 1


def _configure(sink: LogSink, log_format: str, debug: bool) -> None:
    def on_first_line() -> None:
        from approver.reporting.log_lines import configure_structlog

        configure_structlog(sink, log_format, debug)

    log.set_up(on_first_line, debug)
    libraries = _SinkHandler(sink, log_format)
    libraries.addFilter(_is_no_tls_noise)
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])
    logging.captureWarnings(True)
    # The first logs errors that it also raises. The second logs every bad request to the port.
    for noisy in ("kubernetes_asyncio", "aiohttp.server"):
        logging.getLogger(noisy).setLevel(logging.WARNING if debug else logging.CRITICAL)


def _is_no_tls_noise(record: logging.LogRecord) -> bool:
    """uvloop logs a traceback if a connection closes under TLS. Its request reports that itself."""
    is_from_tls = str(record.msg).startswith("Fatal error on SSL protocol")
    return not (
        is_from_tls and record.exc_info and "the handler is closed" in str(record.exc_info[1])
    )
