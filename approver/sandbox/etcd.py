"""Writes behind the API server's back: the only way to give an object a past."""

import base64
import uuid
from typing import Self

import aiohttp
import orjson

from approver.sandbox.resources import CSRS, LEASES, NODES, Object, Resource, resource_of


class Etcd:
    def __init__(self, url: str) -> None:
        self._session = aiohttp.ClientSession(url, raise_for_status=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def put(self, obj: Object) -> Object:
        """Store `obj` unvalidated, and return it with its uid and resourceVersion."""
        metadata = {"uid": str(uuid.uuid4()), **obj["metadata"]}
        metadata.pop("resourceVersion", None)
        key = _prefix(resource_of(obj), metadata.get("namespace")) + metadata["name"].encode()
        reply = await self._call("put", key=key, value=orjson.dumps(obj | {"metadata": metadata}))
        return obj | {"metadata": metadata | {"resourceVersion": reply["header"]["revision"]}}

    async def clear(self, resource: Resource, namespace: str | None = None) -> None:
        """Remove every such object in one write, finalizers or not."""
        prefix = _prefix(resource, namespace)
        await self._call("deleterange", key=prefix, range_end=prefix + b"\xff")

    async def _call(self, method: str, **fields: bytes) -> Object:
        body = {name: base64.b64encode(value).decode() for name, value in fields.items()}
        async with self._session.post(f"/v3/kv/{method}", data=orjson.dumps(body)) as response:
            reply: Object = orjson.loads(await response.read())
            return reply


def _prefix(resource: Resource, namespace: str | None) -> bytes:
    if resource == NODES:
        folder = "minions"
    elif resource.group in ("", CSRS.group, LEASES.group):
        folder = resource.plural
    else:
        folder = f"{resource.group}/{resource.plural}"
    return (f"/registry/{folder}/{namespace}/" if namespace else f"/registry/{folder}/").encode()
