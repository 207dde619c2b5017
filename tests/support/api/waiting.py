"""Waiting to see that a condition lasts."""

import asyncio
import time
from collections.abc import Callable

from approver.sandbox.waiting import POLL_INTERVAL, call


async def consistently(
    probe: Callable[[], object], what: str = "a condition", *, duration: float = 1
) -> None:
    """Fail unless the result of `probe` stays truthy for `duration` seconds."""
    deadline = time.monotonic() + duration
    while await call(probe):
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(POLL_INTERVAL)
    raise AssertionError(f"{what} did not last {duration:g} s")
