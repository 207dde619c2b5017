"""The order in which waiting keys are served."""

from collections import OrderedDict
from zlib import crc32


class Shards:
    """A set of keys, split by a stable hash. Each shard is first in, first out.

    The shards take turns, so a key waits only for as many turns as its own shard has keys ahead.
    """

    def __init__(self, count: int) -> None:
        if count < 1:
            raise ValueError("there must be at least one shard")
        self._shards: list[OrderedDict[str, None]] = [OrderedDict() for _ in range(count)]
        self._turn = 0

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    def __bool__(self) -> bool:
        return any(self._shards)

    def __contains__(self, key: str) -> bool:
        return key in self._shard(key)

    def add(self, key: str) -> None:
        """A key that is there already keeps its place."""
        self._shard(key)[key] = None

    def remove(self, key: str) -> None:
        del self._shard(key)[key]

    def pop(self) -> str | None:
        for _ in self._shards:
            self._turn = (self._turn + 1) % len(self._shards)
            if shard := self._shards[self._turn]:
                return shard.popitem(last=False)[0]
        return None

    def _shard(self, key: str) -> OrderedDict[str, None]:
        return self._shards[crc32(key.encode()) % len(self._shards)]
