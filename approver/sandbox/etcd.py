"""Writes directly to etcd, which is the only way to set an old `creationTimestamp`."""

import base64
import uuid
from collections.abc import Iterable
from itertools import islice
from typing import Self

import aiohttp
import orjson

from approver.sandbox.resources import CSRS, LEASES, NODES, Object, ResourceType, resource_of

Entry = tuple[bytes, bytes]
"""A key and its value."""

BATCH = 64  # One write holds at most 128 entries and 1.5 MiB, and one reply 4 MiB.


class Etcd:
    def __init__(self, url: str) -> None:
        self._session = aiohttp.ClientSession(url, raise_for_status=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def put(self, obj: Object) -> Object:
        """Store `obj` unvalidated, and return it with its uid and resourceVersion."""
        key, value = entry_for(obj)
        revision = await self.load([(key, value)])
        return obj | {"metadata": orjson.loads(value)["metadata"] | {"resourceVersion": revision}}

    async def load(self, entries: Iterable[Entry]) -> str:
        """Store entries, many to a write, and return the resourceVersion of the last."""
        remaining, revision = iter(entries), "0"
        while batch := list(islice(remaining, BATCH)):
            puts = [{"requestPut": {"key": key, "value": value}} for key, value in batch]
            revision = (await self.call("txn", success=puts))["header"]["revision"]
        return revision

    async def clear(self, resource: ResourceType, namespace: str | None = None) -> None:
        """Remove every such object in one write, finalizers or not."""
        prefix = key_prefix(resource, namespace)
        await self.call("deleterange", key=prefix, range_end=prefix + b"\xff")

    async def call(self, method: str, **fields: object) -> Object:
        body = orjson.dumps(fields, default=lambda raw: base64.b64encode(raw).decode())
        async with self._session.post(f"/v3/kv/{method}", data=body) as response:
            reply: Object = orjson.loads(await response.read())
            return reply


def entry_for(obj: Object) -> Entry:
    metadata = {"uid": str(uuid.uuid4()), **obj["metadata"]}
    metadata.pop("resourceVersion", None)
    key = key_prefix(resource_of(obj), metadata.get("namespace")) + metadata["name"].encode()
    return key, orjson.dumps(obj | {"metadata": metadata})


def key_prefix(resource: ResourceType, namespace: str | None) -> bytes:
    if resource == NODES:
        folder = "minions"
    elif resource.group in ("", CSRS.group, LEASES.group):
        folder = resource.plural
    else:
        folder = f"{resource.group}/{resource.plural}"
    return (f"/registry/{folder}/{namespace}/" if namespace else f"/registry/{folder}/").encode()
