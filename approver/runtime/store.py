"""An indexed copy of a collection, which knows whether it can be trusted."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Generic, Protocol, TypeVar


class Versioned(Protocol):
    @property
    def uid(self) -> str: ...
    @property
    def version(self) -> str: ...


R = TypeVar("R", bound=Versioned)


class Store(Generic[R]):
    """Records by key. Times are on the monotonic clock, and are the caller's to give."""

    def __init__(self, name: str, **indexes: Callable[[R], Iterable[str]]) -> None:
        self.name = name
        self.on_change: list[Callable[[R | None, R | None], None]] = []  # Given old and new.
        self.on_trusted: list[Callable[[], None]] = []
        self.on_distrusted: list[Callable[[], None]] = []
        self.confirmed_at: float | None = None  # As of when it is known to be current.
        # Since when we have seen every change. What came and went before that left no trace.
        self.unbroken_since = math.inf
        self._records: dict[str, R] = {}
        self._terms = indexes
        self._indexes: dict[str, dict[str, dict[str, R]]] = {index: {} for index in indexes}
        self._trusted_until = -math.inf
        self._doubt = f"{name} have not been listed yet"

    def __len__(self) -> int:
        return len(self._records)

    def get(self, key: str) -> R | None:
        return self._records.get(key)

    def all(self) -> Collection[R]:
        return self._records.values()

    def find(self, index: str, term: str) -> Collection[R]:
        found = self._indexes[index].get(term)
        return found.values() if found else ()

    def terms(self, index: str) -> Collection[str]:
        return self._indexes[index].keys()

    def put(self, key: str, new: R | None) -> None:
        """Stores the record, or with None removes it."""
        old = self._records.get(key)
        if old == new:
            return
        if new is None:
            del self._records[key]
        else:
            self._records[key] = new
        self._reindex(key, old, new)
        for tell in self.on_change:
            tell(old, new)

    def put_reply(self, key: str, reply: R) -> None:
        """Stores the reply to our own write, unless the watch has told of something later."""
        held = self._records.get(key)
        if held is not None and held.uid == reply.uid and int(held.version) < int(reply.version):
            self.put(key, reply)

    def replace(self, listed: Mapping[str, R], now: float) -> None:
        """Swaps in a whole list, and tells of all that differs, what vanished included."""
        self.unbroken_since = now
        for key in self._records.keys() - listed.keys():
            self.put(key, None)
        for key, record in listed.items():
            self.put(key, record)

    def doubt(self, now: float) -> str | None:
        """Why the contents cannot be relied on, or None if they can."""
        return None if now < self._trusted_until else self._doubt

    def trusted_for(self, now: float) -> float:
        return max(0.0, self._trusted_until - now)

    def trust(self, now: float, seconds: float, age: float = 0.0) -> None:
        """The contents were current `age` ago, and can be relied on for `seconds` from then."""
        doubted = now >= self._trusted_until
        self.confirmed_at, self._trusted_until = now - age, now - age + seconds
        self.unbroken_since = now if doubted else min(now, self.unbroken_since)
        self._doubt = f"the cache of {self.name} is not proven to be current"
        if doubted and age < seconds:
            for tell in self.on_trusted:
                tell()

    def distrust(self, why: str) -> None:
        is_news = self._trusted_until > -math.inf
        self._trusted_until, self._doubt = -math.inf, why
        for tell in self.on_distrusted if is_news else ():
            tell()

    def _reindex(self, key: str, old: R | None, new: R | None) -> None:
        for name, terms in self._terms.items():
            index = self._indexes[name]
            for term in set(terms(old)) if old is not None else ():
                del index[term][key]
                if not index[term]:
                    del index[term]
            if new is not None:
                for term in terms(new):
                    index.setdefault(term, {})[key] = new
