"""Single objects and short lists that no store holds, from a cluster or from a dump."""

from collections.abc import Awaitable, Iterable
from typing import NamedTuple, Protocol, TypeVar

from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError, has_code
from approver.kube.resource import Resource
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.fields import Json

T = TypeVar("T")


class ObjectReader(Protocol):
    is_dump: bool

    async def find(self, resource: Resource, name: str) -> Fact[Json]: ...

    async def every(self, resource: Resource) -> Known[list[Json]] | Unknown: ...


class Readers(NamedTuple):
    workload: ObjectReader
    management: ObjectReader | None  # If the Machines are in another cluster.


class LiveObjects:
    """A refused read is Unknown. Raises KubeError on a 401, or if the server is unreachable."""

    is_dump = False

    def __init__(self, client: Client) -> None:
        self._client = client

    async def find(self, resource: Resource, name: str) -> Fact[Json]:
        try:
            found = await self._client.find(resource.path_of(name))
        except StatusError as error:
            return _refused(error)
        return Absent() if found is None else Known(found)

    async def every(self, resource: Resource) -> Known[list[Json]] | Unknown:
        try:
            path = await resource.locate(self._client)
            if path is None:
                return Known([])
            pages = self._client.pages(path, resource.query)
            return Known([each async for page in pages for each in page["items"]])
        except StatusError as error:
            return _refused(error)


def _refused(error: StatusError) -> Unknown:
    if has_code(error, 401):
        raise KubeError(str(error))
    return Unknown(error.detail if has_code(error, 403) else str(error))


def all_listed(listings: Iterable[Known[list[T]] | Unknown]) -> list[T]:
    """What the lists hold that could be read."""
    return [one for each in listings if isinstance(each, Known) for one in each.value]


async def or_unknown(read: Awaitable[Fact[T]]) -> Fact[T]:
    """Turns every API error into Unknown, so that a watching command survives an outage."""
    try:
        return await read
    except KubeError as error:
        return Unknown(str(error))
