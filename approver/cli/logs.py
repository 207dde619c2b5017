"""One line for each event, on standard error, as text or as JSON."""

import json
import logging
import re
import sys

import structlog
from structlog.typing import EventDict, Processor

from approver.cli.text import printable

_BARE = re.compile(r"[\w./:@-]+", re.ASCII)


def configure_logs(log_format: str, debug: bool) -> None:
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer() if log_format == "json" else _render_text,
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger("debug" if debug else "info"),
        # Looked up late, because a progress bar may replace it.
        logger_factory=lambda: structlog.WriteLogger(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *processors]
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])
    logging.captureWarnings(True)
    # It logs what it also raises, and a stranger's bad request to our port is no event.
    for noisy in ("kubernetes_asyncio", "aiohttp.server"):
        logging.getLogger(noisy).setLevel(logging.WARNING if debug else logging.CRITICAL)


def _render_text(_logger: object, _method: str, fields: EventDict) -> str:
    head = f"{fields.pop('time')} {fields.pop('level').upper():<7} {printable(fields.pop('event'))}"
    return " ".join([head, *(f"{key}={_quote(value)}" for key, value in fields.items())])


def _quote(value: object) -> str:
    """JSON's escapes leave only ASCII, so no value can forge a line or steer a terminal."""
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return json.dumps(value, separators=(",", ":"), default=str)
