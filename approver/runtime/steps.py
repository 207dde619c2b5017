"""Runs long work that is written as a generator, which yields after each small step."""

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

SLICE = 0.001  # Seconds. An approval takes several turns of the event loop, and waits in each.

T = TypeVar("T")


def run_at_once(steps: Generator[None, None, T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        result: T = finished.value
        return result


async def run_in_slices(steps: Generator[None, None, T]) -> T:
    """A thread would delay the loop more: it keeps the GIL for 5 ms after each system call."""
    try:
        while True:
            deadline = time.monotonic() + SLICE
            next(steps)
            while time.monotonic() < deadline:
                next(steps)
            await asyncio.sleep(0)
    except StopIteration as finished:
        result: T = finished.value
        return result
