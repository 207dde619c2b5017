"""Keeps resident memory near to what is in use, without slowing a burst."""

import asyncio
import ctypes
import gc
from typing import NoReturn

COLLECT_EVERY = 10_000  # New objects.
TIDY_EVERY = 30  # Seconds.


def calm_the_collector() -> None:
    """Nearly all that we make dies by reference count, yet each page of a list would set it off."""
    gc.freeze()  # What was imported stays for good, and need not be searched again.
    gc.set_threshold(COLLECT_EVERY)


async def keep_tidy() -> NoReturn:
    while True:
        await asyncio.sleep(TIDY_EVERY)
        tidy()


def tidy() -> None:
    # Failed requests leave cycles with TLS buffers in them, too few to reach the threshold.
    gc.collect()
    # glibc keeps the pages of freed buffers, so each wave of connections would touch a few more.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
