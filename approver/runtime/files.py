"""Notices that files have changed, also when a kubelet swaps the symlink above them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NoReturn, TypeVar

from approver.errors import UserError

POLL = 1.0
RESTLESS_AFTER = 10  # Changes in a row.

T = TypeVar("T")
Stamp = tuple[tuple[int, int, int] | None, ...]


def stamp(paths: Iterable[Path]) -> Stamp:
    return tuple(map(_identity, paths))


class FollowedFiles:
    """Create it before the files are first loaded, so that no change is missed."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._loaded: Stamp | None = stamp(paths)

    async def follow(
        self,
        read: Callable[[], T],
        use: Callable[[T], Awaitable[None]],
        reject: Callable[[str], None],
    ) -> NoReturn:
        """Reloads them once they have stopped changing: a first half can be valid, and allow more.

        `read` runs on a thread. If it raises UserError it is tried again, since a read can also
        fail for want of a descriptor. If `use` does, the content is invalid until the next change.
        """
        previous, in_a_row, last_problem = self._loaded, 0, None
        while True:
            await asyncio.sleep(POLL)
            current = stamp(self._paths)
            if current != previous:
                previous, in_a_row, last_problem = current, in_a_row + 1, None
                self._loaded = None  # Even if the old files come back, a rejection must end.
                if in_a_row == RESTLESS_AFTER:
                    reject(self._keeps_changing())
                continue
            in_a_row = 0
            if current == self._loaded:
                continue
            try:
                content = await asyncio.to_thread(read)
                if stamp(self._paths) == current:
                    self._loaded = current
                    await use(content)
            except UserError as error:
                if str(error) != last_problem:
                    reject(last_problem := str(error))

    def _keeps_changing(self) -> str:
        names = " or ".join(map(str, self._paths))
        return f"{names} keeps changing. It is read once it has not changed for {POLL:g}s"


def _identity(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
