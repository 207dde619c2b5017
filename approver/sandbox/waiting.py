"""Waiting on conditions, and doing several things at once."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar, overload

T = TypeVar("T")

POLL_INTERVAL = 0.025


@overload
async def eventually(
    probe: Callable[[], Awaitable[T | None]], what: str = ..., *, timeout: float = ...
) -> T: ...
@overload
async def eventually(
    probe: Callable[[], T | None], what: str = ..., *, timeout: float = ...
) -> T: ...
async def eventually(
    probe: Callable[[], object], what: str = "a condition", *, timeout: float = 20
) -> object:
    """Call `probe`, plain or async, until its result is truthy, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := await call(probe)):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout:g} s waiting for {what}")
        await asyncio.sleep(POLL_INTERVAL)
    return result


async def for_each(
    items: Iterable[T], action: Callable[[T], Awaitable[object]], *, in_flight: int = 16
) -> None:
    """Apply `action` to every item, `in_flight` at a time. Items are drawn as they are needed."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    with _first_failure():
        async with asyncio.TaskGroup() as workers:
            for _ in range(in_flight):
                workers.create_task(work())


@asynccontextmanager
async def in_background(*jobs: Coroutine[None, None, object]) -> AsyncIterator[None]:
    """Run `jobs` until the block ends. If one fails, so does the block."""
    with _first_failure():
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()


@contextmanager
def _first_failure() -> Iterator[None]:
    """Unwrap a TaskGroup's failure, so that callers can catch it by its type."""
    try:
        yield
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from group.exceptions[0].__cause__


async def call(probe: Callable[[], object]) -> object:
    result = probe()
    return await result if inspect.isawaitable(result) else result
