"""Running a scenario as a program's main job."""

import asyncio
import resource
import signal
from collections.abc import Awaitable
from typing import Any, TypeVar

import uvloop

from approver.sandbox.errors import SandboxError

T = TypeVar("T")


class StoppedError(SandboxError):
    def __init__(self, number: signal.Signals) -> None:
        super().__init__(f"stopped by {number.name}")
        self.signal = number


def run(scenario: Awaitable[T]) -> T:
    """Run `scenario`. On Ctrl-C or SIGTERM, let it clean up, then raise `StoppedError`."""
    # Each kubelet has a connection of its own, and the usual soft limit is 1,024 files.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return uvloop.run(_until_signalled(scenario))


async def _until_signalled(scenario: Awaitable[T]) -> T:
    asyncio.get_running_loop().set_exception_handler(_report_unless_hung_up)
    task = asyncio.ensure_future(scenario)
    received: list[signal.Signals] = []

    def stop(number: signal.Signals) -> None:
        received.append(number)
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        raise StoppedError(received[0]) from None


def _report_unless_hung_up(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop complains of each TLS connection that we close while a reply is on its way."""
    error = context.get("exception")
    if not (isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")):
        loop.default_exception_handler(context)
