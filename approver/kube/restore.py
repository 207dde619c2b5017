"""Notices an API server that kept running through a restore of etcd.

Its watch cache keeps the objects that the restore undid, and feeds them to watches and even to
consistent lists. Only the GET of one object is sure to reach etcd, so that is the second opinion.
"""

from collections.abc import Iterable
from contextlib import suppress
from heapq import nlargest
from typing import Any

from approver.kube.client import OBJECT_METADATA, Client
from approver.kube.decoding import Json
from approver.kube.errors import KubeError, OutOfDateError, StatusError, has_code
from approver.kube.resource import Query, Resource, named, segment
from approver.runtime.store import Store, Versioned

MAX_SUSPECTS = 100  # One is not enough, because a later write replaces it in the watch cache.

Entry = tuple[str, Versioned]  # A record, after its key.


class RestoreDetector:
    """For one collection. It outlasts lists, because a new list shows the same stale objects."""

    def __init__(self, client: Client, resource: Resource, store: Store[Any]) -> None:
        self._client, self._resource, self._store = client, resource, store
        self._suspects: list[Entry] = []  # What a restore may have undone.
        self._may_get = not resource.only  # The roles grant no `get` on those ConfigMaps.

    async def check_suspects(self, path: str) -> None:
        """Raises OutOfDateError for as long as the watch cache has something that etcd lacks."""
        while self._suspects:
            suspect = self._suspects[-1]
            is_cached = await self._is_listed(path, suspect, {"resourceVersion": 0})
            if is_cached and not await self._is_in_etcd(path, suspect):
                raise self._error()
            self._suspects.pop()

    async def check_list(
        self, path: str, revision: int, before: Iterable[Entry], listed: Iterable[Entry]
    ) -> None:
        """Neither a list nor what was cached `before` it can be newer than its revision."""
        self._suspect(each for each in listed if _revision(each) > revision)
        if self._suspects:
            raise self._error()
        self._suspect(each for each in before if _revision(each) > revision)
        await self.check_suspects(path)

    async def check_newest(self, path: str) -> None:
        """From etcd 3.4.31 and 3.5.13, the watch cache can hide that the revision went back."""
        if not (self._may_get and len(self._store)):
            return
        newest, is_undone = max(self._store.items(), key=_revision), False
        with suppress(KubeError):
            # If it has merely changed, a consistent list that starts later shows that too.
            has_changed = not await self._is_in_etcd(path, newest)
            is_undone = has_changed and self._may_get and await self._is_listed(path, newest, {})
        if is_undone:
            self._suspect(self._store.items())
            raise self._error()

    def _suspect(self, entries: Iterable[Entry]) -> None:
        self._suspects = nlargest(MAX_SUSPECTS, entries, key=_revision)[::-1]

    async def _is_listed(self, path: str, entry: Entry, query: Query) -> bool:
        collection, name = self._locate(path, entry)
        found = await self._client.select(collection, {**named(name), **query}, limited=False)
        return any(_is(each, entry) for each in found)

    async def _is_in_etcd(self, path: str, entry: Entry) -> bool:
        """False also if we may not ask."""
        if not self._may_get:
            return False
        collection, name = self._locate(path, entry)
        try:
            own_path = f"{collection}/{segment(name)}"
            found = await self._client.get(own_path, accept=OBJECT_METADATA, limited=False)
        except StatusError as error:
            self._may_get = not has_code(error, 403)
            if self._may_get and not error.is_object_absent:
                raise
            return False
        return _is(found, entry)

    def _locate(self, path: str, entry: Entry) -> tuple[str, str]:
        namespace, _, name = entry[0].rpartition("/")
        if not namespace or self._resource.namespace:
            return path, name
        root, _, plural = path.rpartition("/")
        return f"{root}/namespaces/{segment(namespace)}/{plural}", name

    def _error(self) -> OutOfDateError:
        return OutOfDateError(
            f"the API server has {self._store.name} in its cache that a restore of etcd undid: "
            "restart the API servers"
        )


def _revision(entry: Entry) -> int:
    version = entry[1].version
    return int(version) if version.isdecimal() else 0


def _is(obj: Json, entry: Entry) -> bool:
    match obj:
        case {"metadata": {"uid": uid, "resourceVersion": version}}:
            return bool((uid, version) == (entry[1].uid, entry[1].version))
    return False
