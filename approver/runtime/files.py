"""Notices that files have changed, also when a kubelet swaps the symlink above them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

POLL = 1.0

Stamp = tuple[tuple[int, int, int] | None, ...]


def stamp(paths: Iterable[Path]) -> Stamp:
    return tuple(map(_identity, paths))


async def changes(path: Path, loaded: Stamp) -> AsyncIterator[Stamp]:
    """Yields once the file has stopped changing: its first half can be valid, and allow more.

    Whoever then reads it must discard the result unless the file still has the stamp.
    """
    previous = loaded
    while True:
        await asyncio.sleep(POLL)
        current = stamp([path])
        if current == previous != loaded:
            loaded = current
            yield current
        previous = current


def _identity(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
