"""One cluster's histories: where they are, how many there may be, and for how long."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from approver.engine.state import ClusterState
from approver.engine.write_gate import NotLeaderError
from approver.history.expiry import client_certificate
from approver.history.format import (
    CLUSTER_LABEL,
    GROUP,
    KEPT_AFTER_NODE,
    KIND,
    VERSION,
    Summary,
    Validity,
    history_name,
    with_node_missing_since,
)
from approver.history.histories import Histories
from approver.model.cluster import FleetCluster
from approver.model.fields import Json, format_time, text
from approver.model.request import Kind
from approver.runtime.limiter import TokenBucket

MAX_HISTORIES = 20_000
# For a Cluster of a fleet, whose tenant must not fill the management cluster's etcd.
MAX_BEYOND_MACHINES = 1000
WRITES_PER_SECOND, WRITE_BURST = 2, 2000
BYTES_PER_WRITE = 8192  # A larger history counts as several.


class NoRoomError(Exception):
    pass


class ClusterHistories:
    def __init__(
        self,
        histories: Histories,
        state: ClusterState,
        may_write: Callable[[], bool],
        namespace: str,
        owner: FleetCluster | None = None,
        limiter: TokenBucket | None = None,
    ) -> None:
        """In a fleet, `owner` is the Cluster, and `limiter` is for its writes.

        `may_write` outlasts the engine's write gate, which a stop closes first.
        """
        self.all, self.may_write, self._state = histories, may_write, state
        self._namespace, self._owner, self._limiter = namespace, owner, limiter
        self._cluster_name = owner.name if owner else ""
        self.cluster = str(owner) if owner else None

    def may_have_one(self, node: str) -> bool:
        if not self._owner or self.find(node):
            return True
        return any(
            node in host.node_refs or host.has_name(node, or_as_object_name=True)
            for host in self._state.find_hosts(node)
        )

    def certificates_in_use(self) -> Iterator[tuple[Kind, Validity]]:
        for history in self._own():
            if node := self._state.nodes.get(history.node):
                for kind in Kind:
                    if validity := history.current(kind, node):
                        yield kind, validity

    def count_unknown(self) -> int:
        """The Nodes that `expiry` would call unknown."""
        by_node = {each.node: each for each in self._own()}
        found = (
            client_certificate(each, by_node.get(each.name)) for each in self._state.nodes.all()
        )
        return sum(isinstance(each, str) for each in found)

    def largest(self) -> int:
        return max((each.entries for each in self._own()), default=0)

    @property
    def is_fresh(self) -> bool:
        """Whether both the histories and the Nodes are known."""
        return self.all.is_fresh and not self._state.nodes.fault(time.monotonic())

    async def change(self, node: str, edit: Callable[[Json], Json]) -> Json:
        """Returns the history. Raises KubeError, or NoRoomError if the node cannot have one."""
        empty = self._empty_history(node)

        def edit_own(history: Json) -> Json:
            whose = history.get("nodeName"), text(history, "clusterName")
            if whose != (node, self._cluster_name):
                raise NoRoomError(f"{empty['metadata']['name']} is another node's history")
            edited = edit(history)
            if owners := empty["metadata"].get("ownerReferences"):  # A restore changes the uid.
                return edited | {"metadata": edited["metadata"] | {"ownerReferences": owners}}
            return edited

        if self.find(node) is None:
            await self._make_room_for(node)
        stored, size = await self.all.change(self._namespace, empty, edit_own, self._guard)
        if self._limiter:  # etcd keeps each version whole, until it is compacted.
            tokens = max(1.0, size / BYTES_PER_WRITE)
            await asyncio.sleep(self._limiter.reserve(time.monotonic(), tokens))
        return stored

    async def clean_up(self, before_write: Callable[[], Awaitable[None]]) -> bool:
        """Marks the histories whose Node is missing, and deletes them in time.

        Returns whether it got through all of them.
        """
        for history in list(self._own()):
            if not self.is_fresh or self._state.nodes.stale_reason(time.monotonic()):
                return False
            earlier, later = sorted((time.time(), self.all.clock.now()))  # Either may be wrong.
            since, is_missing = history.node_missing_since, not self._state.nodes.get(history.node)
            if is_missing == (since is None):
                await before_write()
                mark = partial(_mark, format_time(later) if is_missing else "")
                with suppress(NoRoomError):
                    await self.change(history.node, mark)
            elif since and earlier - since > KEPT_AFTER_NODE and history.has_expired(earlier):
                await self.all.delete(self._namespace, history, self._guard)
        return self.is_fresh

    async def _make_room_for(self, node: str) -> None:
        """At the limit, a known node replaces the one gone the longest, if that has expired."""
        machines = sum(map(len, self._state.host_stores))
        limit = min(MAX_HISTORIES, machines + MAX_BEYOND_MACHINES) if self._owner else MAX_HISTORIES
        if len(self._own()) < limit:
            return
        now = min(time.time(), self.all.clock.now())
        gone = [
            each
            for each in self._own()
            if each.node_missing_since is not None
            and each.has_expired(now)
            and not self._state.nodes.get(each.node)
        ]
        if not (gone and self._state.has_node_or_host(node)):
            raise NoRoomError(f"the cluster has reached its limit of {limit:,} histories")
        oldest = min(gone, key=lambda each: each.node_missing_since or 0.0)
        await self.all.delete(self._namespace, oldest, self._guard)

    def _guard(self) -> None:
        if not self.may_write():
            raise NotLeaderError

    def _own(self) -> Collection[Summary]:
        return self.all.store.find("cluster", self.cluster or "")

    def find(self, node: str) -> Summary | None:
        return self.all.store.get(f"{self._namespace}/{history_name(node, self._cluster_name)}")

    def _empty_history(self, node: str) -> Json:
        metadata: Json = {"name": history_name(node, self._cluster_name)}
        if owner := self._owner:
            reference = {"apiVersion": owner.api_version, "kind": "Cluster", "name": owner.name}
            metadata["labels"] = {CLUSTER_LABEL: owner.name}
            metadata["ownerReferences"] = [reference | {"uid": owner.uid}]
        return {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": KIND,
            "metadata": metadata,
            "nodeName": node,
            "certificates": [],
            **({"clusterName": owner.name} if owner else {}),
        }


def _mark(since: str, history: Json) -> Json:
    """One that was deleted meanwhile must not be created again."""
    return with_node_missing_since(history, since) if "uid" in history["metadata"] else history
