"""How far a watch has got, in a form that can be compared with a list."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from approver.kube.decoding import Json
from approver.kube.errors import UnreachableError
from approver.kube.reflector import key_of

# The hash of each object's key, and the hash of its uid and resourceVersion. Hashes keep this
# small for the objects that no store wants, whatever the length of their names.
Versions = dict[int, int]


def revision_of(obj: Any) -> int:
    try:
        return int(obj["metadata"]["resourceVersion"])
    except (KeyError, TypeError, ValueError):
        raise UnreachableError("the API server sent something without a resourceVersion") from None


def versions_of(objects: Iterable[Json]) -> Versions:
    return {hash(key_of(obj)): _version_hash(obj) for obj in objects}


def _version_hash(obj: Json) -> int:
    return hash((str(obj["metadata"].get("uid")), revision_of(obj)))


class WatchProgress:
    """It starts at a list, and follows the events after it."""

    def __init__(self) -> None:
        self.revision = 0  # The cache has every change up to this one.
        # The last event that was received. It is behind `revision` after a comparison.
        self.watch_position = 0
        self.versions: Versions = {}
        # Set when events alone prove nothing any more, because etcd may have been restored.
        self.needs_comparison = asyncio.Event()
        self._changed = asyncio.Event()
        self._recordings: dict[int, dict[int, int]] = {}

    @property
    def tracked(self) -> int:
        """How many objects it keeps something about."""
        return max(map(len, (self.versions, *self._recordings.values())))

    def is_skipped(self, event: Json) -> bool:
        """Whether the event is new, but a comparison has already moved the cache past it."""
        if self.watch_position == self.revision or event.get("type") == "BOOKMARK":
            return False
        return self.watch_position < revision_of(event.get("object", {})) <= self.revision

    def advance(self, event: Json) -> bool:
        """False for an event that is older than what we have, as from the slower of two watches."""
        obj = event.get("object", {})
        revision = revision_of(obj)
        self.watch_position = max(self.watch_position, revision)
        if revision < self.revision:
            return False
        if event.get("type") != "BOOKMARK":
            key = hash(key_of(obj))
            if event.get("type") == "DELETED":
                self.versions.pop(key, None)
            else:
                self.versions[key] = _version_hash(obj)
            for recording in self._recordings.values():
                recording[key] = revision
        self.revision = revision
        self._changed.set()
        return True

    def require_comparison(self) -> None:
        self.needs_comparison.set()
        self._changed.set()

    @contextmanager
    def recording(self) -> Iterator[dict[int, int]]:
        """The revision of the last event for each key that changes during the block."""
        changes: dict[int, int] = {}
        self._recordings[id(changes)] = changes
        try:
            yield changes
        finally:
            del self._recordings[id(changes)]

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
        return condition()
