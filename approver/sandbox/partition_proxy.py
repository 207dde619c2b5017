"""A program that shows each of many clusters its own labelled part of one API server.

The common name of a client's certificate says which part it sees. Lists and watches get a label
selector. All else is passed on as it is, so the names of objects must differ between the parts.
`partitions.py` starts and controls it.
"""

import asyncio
import gc
import ssl
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from approver.sandbox.entry import run
from approver.sandbox.workspace import LOOPBACK

LABEL = "sandbox-partition"
CONTROLLER = "sandbox:controller"
"""The client that says which parts hang. No label can have this value."""

_REQUEST_HEADERS = ("Accept", "Content-Type", "User-Agent")
_REPLY_HEADERS = ("Content-Type", "Date", "Retry-After")
# Our etcd is too old for consistent lists from the cache, so each list would read every part from
# etcd. Unlike resourceVersion=0, this keeps the list in pages.
_FROM_THE_CACHE = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class ProxySettings(msgspec.Struct):
    port: int
    credential: str  # The path of the serving certificate and its key.
    client_ca: str
    upstream: str
    upstream_ca: str
    token: str


class PartitionProxy:
    def __init__(self, upstream: str, session: aiohttp.ClientSession) -> None:
        self._upstream, self._session = upstream, session
        self._hanging: set[str] = set()
        self._released = defaultdict[str, asyncio.Event](asyncio.Event)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        part, body = _common_name(request), await request.read()
        if part == CONTROLLER:
            if request.method == "PUT":
                self._hang(set(msgspec.json.decode(body)["hanging"]))
            return web.json_response({})
        await self._while_hanging(part)
        # If the API server is away, the client should see that, and not a reply of ours.
        with suppress(aiohttp.ClientError, ConnectionError):
            return await self._forward(request, part, body)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(
        self, request: web.BaseRequest, part: str, body: bytes
    ) -> web.StreamResponse:
        url = URL(self._upstream + request.raw_path, encoded=True)
        if request.method == "GET" and _is_collection(request.path):
            url = url.with_query(_narrowed(request.query, part))
        async with self._session.request(
            request.method, url, headers=_only(_REQUEST_HEADERS, request.headers), data=body or None
        ) as reply:
            headers = _only(_REPLY_HEADERS, reply.headers)
            if not _is_watch(request.query):
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await self._while_hanging(part)
                await response.write(chunk)
            await self._while_hanging(part)
            return response

    def _hang(self, parts: set[str]) -> None:
        self._hanging = parts
        for part in self._released.keys() - parts:
            self._released.pop(part).set()

    async def _while_hanging(self, part: str) -> None:
        if part in self._hanging:
            await self._released[part].wait()


def _common_name(request: web.BaseRequest) -> str:
    subject = request.get_extra_info("peercert")["subject"]
    return str(dict(attribute for each in subject for attribute in each)["commonName"])


def _is_collection(path: str) -> bool:
    match path.strip("/").split("/"):
        case ["api", _, *rest] | ["apis", _, _, *rest]:
            return len(rest) == 1 or (len(rest) == 3 and rest[0] == "namespaces")
        case _:
            return False


def _is_watch(query: Mapping[str, str]) -> bool:
    return query.get("watch") in ("true", "1")


def _narrowed(query: Mapping[str, str], part: str) -> dict[str, str]:
    selector = ",".join(filter(None, (query.get("labelSelector"), f"{LABEL}={part}")))
    reads_etcd = not (_is_watch(query) or query.get("resourceVersion") or query.get("continue"))
    return {**query, "labelSelector": selector, **(_FROM_THE_CACHE if reads_etcd else {})}


def _only(names: tuple[str, ...], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


async def _serve(settings: ProxySettings) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=settings.client_ca)
    tls.load_cert_chain(settings.credential)
    upstream_tls = ssl.create_default_context(cadata=settings.upstream_ca)
    # One core does the handshakes of hundreds of servers. Some hosts prefer a far slower curve.
    for context in (tls, upstream_tls):
        context.set_ecdh_curve("prime256v1")
    tls.num_tickets = 0
    gc.set_threshold(100_000)  # Our GC pauses would count as the approver's latency.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=upstream_tls, limit=0, keepalive_timeout=60),
        headers={"Authorization": f"Bearer {settings.token}"},
        timeout=aiohttp.ClientTimeout(),
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
    ) as session:
        proxy = PartitionProxy(settings.upstream, session)
        runner = web.ServerRunner(
            web.Server(proxy.handle, handler_cancellation=True, access_log=None)
        )
        await runner.setup()
        # Every cluster connects at once when an approver starts.
        await web.TCPSite(runner, LOOPBACK, settings.port, ssl_context=tls, backlog=4096).start()
        await asyncio.Future()


if __name__ == "__main__":
    run(_serve(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=ProxySettings)))
