"""The entries that wait to be written, by node. Times are monotonic."""

import math
from heapq import heappop, heappush

from approver.model.history import Entry, newest_entries
from approver.runtime.limiter import Backoff

RETRY = Backoff(first=0.5, longest=60)


class EntryQueue:
    """An entry stays here even if its CSR is deleted. A node whose writes fail delays no other."""

    def __init__(self) -> None:
        self._entries: dict[str, list[Entry]] = {}
        self._due: list[tuple[float, str]] = []  # A heap, with one item for each node.
        self._failures: dict[str, int] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __contains__(self, node: str) -> bool:
        return node in self._entries

    def add(self, node: str, entry: Entry, due: float) -> None:
        """A node that is waiting already keeps its place."""
        if node not in self._entries:
            heappush(self._due, (due, node))
        before = self._entries.get(node, [])
        if all(each.csr_uid != entry.csr_uid for each in before):
            after = self._entries[node] = newest_entries([*before, entry])
            self._count += len(after) - len(before)

    def next_due(self) -> float:
        return self._due[0][0] if self._due else math.inf

    def pop(self) -> tuple[str, list[Entry]]:
        """Call `succeeded` or `retry_later` with the result."""
        _, node = heappop(self._due)
        entries = self._entries.pop(node)
        self._count -= len(entries)
        return node, entries

    def succeeded(self, node: str) -> None:
        self._failures.pop(node, None)

    def retry_later(self, node: str, entries: list[Entry], now: float) -> None:
        failures = self._failures[node] = self._failures.get(node, 0) + 1
        for entry in entries:
            self.add(node, entry, now + RETRY.delay(failures))
