"""Reads a cluster's certificate histories, for a command."""

import asyncio
import math
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace

from approver.errors import UserError
from approver.history.format import (
    CLUSTER_LABEL,
    GROUP,
    PLURAL,
    Summary,
    Validity,
    cluster_of,
    read_summary,
)
from approver.history.location import HistoryLocation
from approver.history.resource import histories_in
from approver.kube.client import Client
from approver.kube.errors import StatusError, has_code
from approver.kube.resource import Query
from approver.model.fields import Json, items, text, timestamp

CRD = f"{PLURAL}.{GROUP}"
INSTALL_THE_CRD = (
    "Upgrade the release with history.enabled=true and history.installCRD=true, or apply "
    "manifests/chart/crd/nodecertificatehistories.yaml."
)

_AS_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
_COLUMNS = {
    *("Name", "Node", "Cluster"),
    *("Client not before", "Client renewed", "Client expires", "Serving expires"),
}
_READ_ONE_BY_ONE = 100  # For more histories than this, a list is quicker.
_ROWS_PER_PAGE = 500  # Only a server without a cache sends pages.


class DumpedHistories:
    """Answers as a `HistoryReader` does, from a dump's histories."""

    def __init__(self, dumped: list[Json], location: HistoryLocation) -> None:
        self.location = location
        own = filter(location.owns_object, dumped)
        self._by_node = {text(each, "nodeName"): each for each in own}

    async def find(self, node: str) -> Json | None:
        return self._by_node.get(node)

    async def every(self) -> AsyncIterator[Json]:
        for history in self._by_node.values():
            yield history

    async def expiries(self) -> dict[str, Summary]:
        return {node: read_summary(each) for node, each in self._by_node.items()}


@dataclass(frozen=True, slots=True)
class HistoryReader:
    """A read that is refused raises UserError, with the cause and the fix."""

    client: Client
    location: HistoryLocation

    async def require_crd(self) -> None:
        await require_crd(self.client, bool(self.location.cluster_name))

    async def find(self, node: str) -> Json | None:
        path = self.location.resource.path_of(self.location.name_for(node))
        with self._explaining_refusal("get"):
            found = await self.client.find(path)
        return found if found and self.location.owns_object(found) else None

    async def every(self) -> AsyncIterator[Json]:
        resource = self.location.resource
        with self._explaining_refusal("list"):
            pages = self.client.pages(resource.path(), resource.query, resource.page_size)
            async for page in pages:
                for history in page["items"]:
                    if self.location.owns_object(history):
                        yield history

    async def expiries(self) -> dict[str, Summary]:
        """By node. It may lag, and a summary may have only what `kubectl get -o wide` shows."""
        # A tenant's server is read only through `pages`, which enforces the quota.
        rows = None if self.client.budget.is_limited else await self._from_columns()
        # The columns are enough if the last client certificate is the node's own renewal.
        unclear = [each.node for each in rows or () if each.starts_with_anothers]
        if rows is None or len(unclear) > _READ_ONE_BY_ONE:
            found = [read_summary(each) async for each in self.every()]
        else:
            whole = await asyncio.gather(*map(self.find, unclear))
            found = [each for each in rows if not each.starts_with_anothers]
            found += map(read_summary, filter(None, whole))
        return {each.node: each for each in found if self.location.owns(each)}

    async def _from_columns(self) -> list[Summary] | None:
        """Reads what `kubectl get` shows, which is a hundredth of the size of the histories.

        It asks the API server's cache, because decoding 5,000 full histories from etcd takes the
        server 8 s. The result is None if the server does not send those columns.
        """
        resource = self.location.resource
        common: Query = {**resource.query, "includeObject": "None", "limit": _ROWS_PER_PAGE}
        query: Query = {**common, "resourceVersion": 0}
        found: list[Summary] = []
        while True:
            with self._explaining_refusal("list"):
                table = await self.client.get(resource.path(), query, accept=_AS_TABLE)
            headings = [text(each, "name") for each in items(table, "columnDefinitions")]
            if not _COLUMNS.issubset(headings):
                return None
            rows = (
                zip(headings, items(row, "cells"), strict=False) for row in items(table, "rows")
            )
            found += (self._read_row(dict(row)) for row in rows)
            if not (token := text(table, "metadata", "continue")):
                return found
            query = {**common, "continue": token}

    def _read_row(self, row: Json) -> Summary:
        def validity(column: str, starts: float | None = None) -> Validity | None:
            expires = timestamp(row, column)
            return None if expires is None else Validity(starts or -math.inf, expires)

        client = validity("Client expires", timestamp(row, "Client not before"))
        serving = validity("Serving expires")
        return Summary(
            name=text(row, "Name"),
            uid="",
            version="",
            node=text(row, "Node"),
            cluster=self.location.qualified(text(row, "Cluster")),
            client=client,
            serving=serving,
            node_missing_since=None,
            starts_with_anothers=bool(client and client.starts != timestamp(row, "Client renewed")),
        )

    def _explaining_refusal(self, verb: str) -> AbstractContextManager[None]:
        return _explaining_refusal(verb, self.location.namespace, bool(self.location.cluster_name))


AnyHistories = HistoryReader | DumpedHistories


async def require_crd(client: Client, is_management: bool) -> None:
    if await histories_in("").locate(client) is None:
        where = "the management cluster" if is_management else "this cluster"
        raise UserError(
            f"No certificate history is kept, because the CRD {CRD} is not installed in "
            f"{where}. {INSTALL_THE_CRD}"
        )


async def of_clusters(
    management: Client, namespace: str, clusters: Collection[str]
) -> AsyncIterator[Json]:
    """Those of these Clusters of a fleet, from one list. An empty namespace is every one."""
    resource = replace(histories_in(namespace), selector=CLUSTER_LABEL)
    with _explaining_refusal("list", namespace, is_management=True):
        async for page in management.pages(resource.path(), resource.query, resource.page_size):
            for history in page["items"]:
                cluster = cluster_of(history)
                location = HistoryLocation(*cluster.split("/", 1))
                if cluster in clusters and location.owns_object(history):
                    yield history


async def find_a_fleets_cluster(client: Client, namespace: str) -> str | None:
    """The NAMESPACE/NAME of some Cluster that has histories here, as far as the user may list."""
    for where in ("", namespace):
        with suppress(StatusError):
            query: Query = {"labelSelector": CLUSTER_LABEL, "limit": 1}
            found = items(await client.get(histories_in(where).path(), query), "items")
            return read_summary(found[0]).cluster if found else None
    return None


@contextmanager
def _explaining_refusal(verb: str, namespace: str, is_management: bool) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        if not has_code(error, 403):
            raise
        where = f"namespace {namespace}" if namespace else "every namespace"
        where += " of the management cluster" if is_management else ""
        role = "a Role in that namespace" if namespace else "a ClusterRole"
        raise UserError(
            f"You may not {verb} {PLURAL} in {where}. Grant get and list on them with {role}, "
            f'for the API group "{GROUP}".'
        ) from None
