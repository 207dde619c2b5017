"""A watch that notes when each approval shows. Every contender is timed by it alone."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from approver.sandbox import objects
from approver.sandbox.api import Api
from approver.sandbox.resources import CSRS, name_of
from approver.sandbox.waiting import in_background


class ApprovalWatch:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.approved_at: dict[str, float] = {}  # In the order in which they came.
        self._changed = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def on(cls, api: Api) -> AsyncIterator["ApprovalWatch"]:
        _, version = await api.snapshot(CSRS, limit="1")
        watch = cls()
        async with in_background(watch._follow(api, version)):
            yield watch

    async def until(self, condition: Callable[[], object], timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
        return bool(condition())

    async def _follow(self, api: Api, version: str) -> None:
        while True:
            async for kind, request in api.watch(CSRS, version):
                version = request["metadata"]["resourceVersion"]
                if kind != "DELETED" and "Approved" in objects.conditions(request):
                    self.approved_at.setdefault(name_of(request), time.monotonic())
                    self._changed.set()
