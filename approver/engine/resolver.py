"""Looks up DNS names on its own threads. The event loop needs its threads for the API server."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from approver.model.address import parse_ip
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.rules.questions import Resolve

MAX_LOOKUPS = 64
TIMEOUT = 5

Found = Fact[frozenset[str]]


class Resolver:
    """A node chooses its names, so it gets one thread at most, however slow they are."""

    def __init__(self, threads: int = MAX_LOOKUPS) -> None:
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="resolver")
        self._under_way: dict[str, asyncio.Future[Found]] = {}  # By node, until the thread returns.

    async def resolve(self, question: Resolve) -> Found:
        try:
            async with asyncio.timeout(TIMEOUT):
                while earlier := self._under_way.get(question.node):
                    await asyncio.wait([earlier])
                return await self._in_a_thread(question)
        except TimeoutError:
            return Unknown(f"no DNS answer for {question.name} in {TIMEOUT}s")

    def close(self) -> None:
        """A lookup cannot be interrupted, so its thread ends when it returns."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _in_a_thread(self, question: Resolve) -> Found:
        job = self._threads.submit(_look_up, question.name)
        lookup = self._under_way[question.node] = asyncio.wrap_future(job)
        lookup.add_done_callback(lambda _: self._under_way.pop(question.node))
        try:
            return await asyncio.shield(lookup)
        finally:
            job.cancel()  # If it has yet to get a thread.


def _look_up(name: str) -> Found:
    try:
        found = socket.getaddrinfo(name, None)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == socket.EAI_AGAIN:
            return Unknown(f"no DNS answer for {name}")
        return Absent()
    return Known(frozenset(filter(None, (parse_ip(str(entry[4][0])) for entry in found))))
