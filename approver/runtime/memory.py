"""Keeps resident memory near to what is in use, without slowing a burst."""

import asyncio
import ctypes
import gc
import time
from typing import NoReturn

COLLECT_EVERY = 10_000  # New objects.
RELEASE_EVERY, LONGEST_GAP = 30, 300  # Seconds.
RELEASE_SHARE = 0.005  # Of a core. It takes longer the more is in use, as in a fleet.
_M_MMAP_THRESHOLD = -3


def tune_garbage_collector() -> None:
    """Reference counting frees nearly everything, yet each page of a list would start a run."""
    gc.freeze()  # What was imported stays for good, and need not be searched again.
    gc.set_threshold(COLLECT_EVERY)


def map_large_buffers() -> None:
    """Each TLS connection has a buffer of 256 KiB, whose unused pages then cost nothing."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 128 * 2**10)  # glibc's default, which it would soon raise.


async def release_memory_periodically() -> NoReturn:
    took = 0.0
    while True:
        await asyncio.sleep(min(max(RELEASE_EVERY, took / RELEASE_SHARE), LONGEST_GAP))
        began = time.thread_time()
        release_memory()
        took = time.thread_time() - began


def release_memory() -> None:
    # Failed requests leave cycles with TLS buffers in them, too few to reach the threshold.
    gc.collect()
    # glibc keeps the pages of freed buffers, so each wave of connections would touch a few more.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
