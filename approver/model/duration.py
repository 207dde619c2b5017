"""Durations as Go writes them: `137s`, `1h30m`, `1.5h`."""

import re
from functools import lru_cache

MINUTE = 60
HOUR = 60 * MINUTE

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_TERM.pattern})+)")
_LONGEST_TEXT = 64
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in 64 bits: 292 years.


def parse_duration(written: str) -> float:
    """Returns seconds. A negative duration is refused."""
    if len(written) > _LONGEST_TEXT or not _DURATION.fullmatch(written):
        raise ValueError(f"{written[:_LONGEST_TEXT]!r} is not a duration such as 90s, 5m or 1h30m")
    seconds = sum((float(number) * _UNITS[unit] for number, unit in _TERM.findall(written)), 0.0)
    if seconds > _LONGEST:
        raise ValueError(f"{written!r} is longer than 292 years")
    return seconds


@lru_cache(maxsize=64)  # Each evaluation words the same few settings.
def format_duration(seconds: float) -> str:
    hours, rest = divmod(round(abs(seconds)), HOUR)
    parts = zip((hours, *divmod(rest, MINUTE)), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
