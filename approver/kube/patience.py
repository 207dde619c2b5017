"""For a command, which has no next round in which to try a read again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from approver.kube.errors import StatusError

PATIENCE = 15
SHORTEST_PAUSE = 0.5

T = TypeVar("T")


async def patiently(read: Callable[[], Awaitable[T]]) -> T:
    """Waits out a 429: the API server is busy or, just after its start, still filling a cache."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return await read()
        except StatusError as error:
            pause = max(error.retry_after, SHORTEST_PAUSE)
            if error.code != 429 or time.monotonic() + pause > deadline:
                raise
        await asyncio.sleep(pause)
