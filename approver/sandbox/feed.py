"""One watch on a resource, shared by any number of listeners."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from approver.sandbox.api import UNAVAILABLE, Api
from approver.sandbox.resources import Object, ResourceType, path_of
from approver.sandbox.waiting import in_background

Listener = Callable[[Object, bool], None]
"""Called with an object, and whether it still exists. A relist may repeat an object."""

RELIST_PAUSE = 0.25


class Feed:
    def __init__(self, api: Api, resource: ResourceType) -> None:
        self._api = api
        self._resource = resource
        self._objects: dict[str, Object] = {}
        self._listeners: dict[str | None, list[Listener]] = {}

    @classmethod
    @asynccontextmanager
    async def start(cls, api: Api, resource: ResourceType) -> AsyncIterator["Feed"]:
        feed = cls(api, resource)
        async with in_background(feed._follow(await feed._relist())):
            yield feed

    def objects(self) -> list[Object]:
        return list(self._objects.values())

    @contextmanager
    def listen(self, listener: Listener, *, only: str | None = None) -> Iterator[None]:
        """Tell `listener` of changes from now on: all, or `only` those of the object at a path."""
        self._listeners.setdefault(only, []).append(listener)
        try:
            yield
        finally:
            self._listeners[only].remove(listener)
            if not self._listeners[only]:
                del self._listeners[only]

    async def _follow(self, version: str | None) -> None:
        while True:
            with suppress(*UNAVAILABLE):
                since = version or await self._relist()
                async for kind, obj in self._api.watch(self._resource, since):
                    self._record(obj, exists=kind != "DELETED")
            version = None
            await asyncio.sleep(RELIST_PAUSE)

    async def _relist(self) -> str:
        items, version = await self._api.snapshot(self._resource)
        for path in self._objects.keys() - set(map(path_of, items)):
            self._record(self._objects[path], exists=False)
        for obj in items:
            self._record(obj, exists=True)
        return version

    def _record(self, obj: Object, *, exists: bool) -> None:
        path = path_of(obj)
        if exists:
            self._objects[path] = obj
        else:
            self._objects.pop(path, None)
        for listener in (*self._listeners.get(None, ()), *self._listeners.get(path, ())):
            listener(obj, exists)
