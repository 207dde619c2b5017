"""Applies lists and watch events to a store, shrinking each object to a record on arrival."""

from collections.abc import Callable, Iterable
from typing import Generic

from approver.kube.decoding import Json
from approver.kube.errors import UnreachableError
from approver.kube.projection import Projection
from approver.runtime.store import R, Store


def key_of(obj: Json) -> str:
    try:
        name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
    except (KeyError, TypeError):
        raise UnreachableError("the API server sent an object without a name") from None
    return f"{namespace}/{name}" if namespace else str(name)


class Reflector(Generic[R]):
    """`read(obj, previous_record)` returns a record, or None to skip the object.

    `read_added` takes its place for an object whose creation a watch has just reported. With a
    `projection`, they may be given only its fields.
    """

    def __init__(
        self,
        store: Store[R],
        read: Callable[[Json, R | None], R | None],
        read_added: Callable[[Json, R | None], R | None] | None = None,
        projection: Projection | None = None,
    ) -> None:
        self.store, self.projection = store, projection
        self._read, self._read_added = read, read_added or read

    def collect(self, objects: Iterable[Json], into: dict[str, R]) -> None:
        for obj in objects:
            key, record = self._shrink(obj, self._read)
            if record is not None:
                into[key] = record

    def apply(self, event: Json) -> None:
        obj = event.get("object", {})
        match event.get("type"):
            case "ADDED":
                self.store.put(*self._shrink(obj, self._read_added))
            case "MODIFIED":
                self.store.put(*self._shrink(obj, self._read))
            case "DELETED":
                self.store.put(key_of(obj), None)

    def _shrink(
        self, obj: Json, read: Callable[[Json, R | None], R | None]
    ) -> tuple[str, R | None]:
        key, metadata = key_of(obj), obj["metadata"]
        cached = self.store.get(key)
        if cached and (cached.uid, cached.version) == (
            metadata.get("uid"),
            metadata.get("resourceVersion"),
        ):
            return key, cached
        return key, read(obj, cached)
