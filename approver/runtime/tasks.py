"""Long-lived tasks that end with their owner, and whose failure ends their owner."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


class _DoneError(Exception):
    """A TaskGroup cancels its tasks only for an exception."""


@asynccontextmanager
async def owning_tasks() -> AsyncIterator[asyncio.TaskGroup]:
    """Cancels the tasks when the block ends. If one fails, so does the block, with that error."""
    owner = asyncio.current_task()
    assert owner is not None
    cancellations = owner.cancelling()
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _DoneError
    except BaseExceptionGroup as group:
        # A TaskGroup that is already ending loses a cancellation from outside. An owner that
        # catches the error and goes on would then never stop.
        if owner.cancelling() > cancellations:
            raise asyncio.CancelledError from group
        for error in group.exceptions:
            if not isinstance(error, _DoneError):
                raise error from error.__cause__


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Waits for the event, but no longer than that. Returns whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def one_ahead(items: AsyncGenerator[T]) -> AsyncGenerator[T]:
    """Fetches each item while the caller works on the one before. None must not be an item."""
    async with aclosing(items):
        upcoming = asyncio.ensure_future(anext(items, None))
        try:
            while (item := await upcoming) is not None:
                upcoming = asyncio.ensure_future(anext(items, None))
                yield item
        finally:
            upcoming.cancel()
            await asyncio.gather(upcoming, return_exceptions=True)
