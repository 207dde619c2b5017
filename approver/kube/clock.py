"""The API server's time, which stamped every object that we judge."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


class ServerClock:
    """The `Date` of the latest reply, plus monotonic time since. Our own until there is one."""

    def __init__(self) -> None:
        self._date = ""
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def observe(self, date: str) -> None:
        # `Date` drops the fraction, so the first reply of each second is nearest to the truth.
        if date != self._date:
            self._date = date
            with suppress(ValueError, OverflowError):
                self._offset = parsedate_to_datetime(date).timestamp() - time.monotonic()
