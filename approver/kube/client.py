"""JSON over HTTP to one API server.

A read waits out a 429 here, a list tries a failed page again, and a 401 is retried once with new
credentials. Any other retry is the caller's: a write must be decided on again before each send.
"""

import asyncio
import math
import ssl
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlencode

import orjson

from approver.kube.access import Access, AccessProvider, FixedAccess, Source
from approver.kube.budget import Budget
from approver.kube.clock import ServerClock
from approver.kube.credentials import Credentials
from approver.kube.decoding import ArrivingList, Json, decode, decode_items
from approver.kube.errors import (
    KubeError,
    OverLimitError,
    StatusError,
    TooLargeError,
    UnreachableError,
)
from approver.kube.pool import Pool
from approver.kube.projection import Projection
from approver.kube.request import JSON_TYPE, ConnectError, Guard, HttpRequest, OversizeError, Reply
from approver.kube.resource import Query
from approver.runtime.limiter import Backoff, TokenBucket

if TYPE_CHECKING:
    from approver.kube.session import Session

ReplyCounts = Counter[tuple[str, str]]  # By method and status code.

TIMEOUT = 10
PAGE_TIMEOUT, PAGE_SILENCE = 60, 30
PAGE_SIZE = 250
PAGE_TRIES = 5
PAGE_BACKOFF = Backoff(first=0.5, longest=5)
THROTTLED_FOR_AT_MOST = 15
SHORTEST_THROTTLE = 0.5

_STATUS_CODES = frozenset(HTTPStatus)
OBJECT_METADATA = f"{JSON_TYPE};as=PartialObjectMetadata;v=v1;g=meta.k8s.io,{JSON_TYPE}"


class Client:
    def __init__(
        self,
        credentials: AccessProvider,
        limiter: TokenBucket | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.clock, self.budget = ServerClock(), budget or Budget()
        self.replies: ReplyCounts = Counter()
        self.server_certificate: bytes | None = None  # In DER, from the latest reply over TLS.
        self._credentials, self._limiter = credentials, limiter
        self._pool: Pool | None = None
        self._session: Session | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool:
            self._pool.close()
        if self._session:
            await self._session.close()

    @property
    def target(self) -> str:
        """The server and context, safe to print: `https://api.example:6443 (context prod)`."""
        return self._credentials.target

    async def access(self) -> Access:
        return await self._credentials.current()

    def separate(self) -> "Client":
        """A client with its own connections and no limiter. It shares the counters and budget."""
        client = Client(self._credentials, budget=self.budget)
        client.replies = self.replies
        return client

    async def impersonating(self, user: str, group: str) -> "Client":
        """A client that acts as that user, for as long as the current credentials last."""
        access = await self.access()
        own = (each for each in access.headers if not each[0].startswith("Impersonate-"))
        headers = (*own, ("Impersonate-User", user), ("Impersonate-Group", group))
        return Client(FixedAccess(replace(access, headers=headers)), budget=self.budget)

    async def wait_for_rate_limit(self) -> None:
        delay = self._limiter.reserve(time.monotonic()) if self._limiter else 0
        if delay:
            await asyncio.sleep(delay)

    async def get(
        self, path: str, query: Query | None = None, accept: str | None = None, limited: bool = True
    ) -> Json:
        """A read that is not `limited` skips the limiter, where a burst would make it late."""
        if limited:
            await self.wait_for_rate_limit()
        request = self._request("GET", path, query, accept=accept or JSON_TYPE)
        return self.decode((await self._send(request)).body)

    async def select(self, path: str, query: Query, limited: bool = True) -> list[Json]:
        """A consistent list of the few objects that a selector picks. It needs no `get` verb."""
        objects: list[Json] = _as_list(await self.get(path, query, limited=limited), path)["items"]
        return objects

    async def find(self, path: str) -> Json | None:
        """A consistent read of one object. Only the API server's own "not found" is None."""
        try:
            return await self.get(path)
        except StatusError as error:
            if not error.is_object_absent:
                raise
            return None

    async def write(self, method: str, path: str, body: Json, guard: Guard | None = None) -> Json:
        """`guard` runs just before each send. If it raises, nothing is sent."""
        await self.wait_for_rate_limit()
        request = self._request(method, path, body=orjson.dumps(body), guard=guard)
        return self.decode((await self._send(request)).body)

    async def put_now(self, path: str, body: Json, guard: Guard) -> Json:
        """A write for a caller that has waited for the rate limit. It returns only metadata."""
        request = self._request(
            "PUT", path, body=orjson.dumps(body), guard=guard, accept=OBJECT_METADATA
        )
        request.may_resend = False
        return self.decode((await self._send(request)).body)

    async def pages(
        self,
        path: str,
        query: Query | None = None,
        size: int | None = None,
        accept: str | None = None,
        *,
        on_retry: Callable[[], None] = lambda: None,
        limited: bool = True,
        projection: Projection | None = None,
    ) -> AsyncGenerator[Json]:
        """A consistent list. It names no resourceVersion: with 0 the server ignores `limit`.

        A page that fails after the first is tried again, so that a long list is not lost. Pages
        shrink where the objects are large.
        """
        query, budget, failures, count = dict(query or {}), self.budget, 0, 0
        limit = size = (None if accept else budget.page_size) or size or PAGE_SIZE
        while True:
            if limited:
                await self.wait_for_rate_limit()
            try:
                request = self._list_request(path, query | {"limit": limit}, accept)
                reply = (await self._send(request)).body
                page = _as_list(self.decode(reply, projection.page if projection else None), path)
                budget.check_page(page["items"], limit, path)
            except KubeError as error:
                if isinstance(error, TooLargeError) and limit > 1:
                    limit = max(1, limit // 8)
                    continue
                if isinstance(error, TooLargeError) and budget.is_limited:
                    raise OverLimitError(str(error)) from None
                failures += 1
                if "continue" not in query or failures == PAGE_TRIES or not _is_transient(error):
                    raise
                on_retry()
                await asyncio.sleep(max(error.retry_after, PAGE_BACKOFF.delay(failures)))
                continue
            count += len(page["items"]) or 1
            budget.check_count(count, path.rpartition("/")[2])
            if len(reply) < budget.max_reply_bytes // 4:
                limit = min(size, 2 * limit)
            del reply
            is_last = not page["metadata"].get("continue")
            if is_last and self._session:
                self._session.connector.after_list()
            yield page
            if is_last:
                return
            query["continue"], failures = page["metadata"]["continue"], 0

    async def cached_items(
        self,
        path: str,
        query: Query,
        projection: Projection | None = None,
        take_early: Callable[[list[Json]], None] | None = None,
    ) -> Iterator[Json]:
        """A list from the server's cache, in one reply. It spares etcd, and may lag behind it.

        What `take_early` gets is not returned. If the request is sent again, it may get that again.
        """
        request = self._list_request(path, {**query, "resourceVersion": 0})
        if not self.budget.is_limited:
            request.max_bytes = math.inf
        if projection and take_early:
            request.new_body = partial(ArrivingList, projection.page, take_early)
        reply = await self._send(request)
        return decode_items(reply.body, projection.item if projection else None)

    async def lines(self, path: str, query: Query, deadline: float) -> AsyncGenerator[bytes]:
        """A streamed reply. Still open after `deadline` seconds, its connection is dead."""
        request = self._request("GET", path, query, deadline, is_stream=True)
        access, rest = await self.access(), b""
        stream = (await self._send(request, access)).stream
        assert stream
        try:
            async with aclosing(stream):
                async for chunk in stream:
                    with self.budget.charging():
                        *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > request.max_bytes:
                        raise _too_large(request, " a line")
                    # Each quiet watch of a fleet would otherwise keep its last event, twice.
                    del chunk
                    while lines:
                        yield lines.pop(0)
        except OSError as error:
            self.replies["GET", "error"] += 1
            raise _unreachable(access, error) from error
        if rest:
            yield rest

    def decode(self, reply: bytes, project: Callable[[bytes], Json | None] | None = None) -> Json:
        with self.budget.charging():
            projected = project(reply) if project else None
            return projected or decode(reply, self.budget.max_odd_reply_bytes)

    def _request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> HttpRequest:
        if not path.isprintable():
            raise ValueError("a path has a control character in it")
        return HttpRequest(
            method,
            f"{path}?{urlencode(query)}" if query else path,
            max_bytes=self.budget.max_reply_bytes,
            timeout=timeout or TIMEOUT,
            on_head=partial(self._note_reply, method),
            may_resend=method in ("GET", "PUT", "DELETE"),
            **options,
        )

    def _list_request(self, path: str, query: Query, accept: str | None = None) -> HttpRequest:
        return self._request(
            "GET", path, query, PAGE_TIMEOUT, max_silence=PAGE_SILENCE, accept=accept or JSON_TYPE
        )

    def _note_reply(self, method: str, status: int, date: str) -> None:
        # A tenant's server must not add a thousand series to the metric.
        is_usual = status in _STATUS_CODES or not self.budget.is_limited
        self.replies[method, str(status) if is_usual else "error"] += 1
        self.clock.observe(date)

    async def _send(self, request: HttpRequest, access: Access | None = None) -> Reply:
        """A 429 means that the API server is busy or, just after its start, filling a cache."""
        access = access or await self._credentials.current()
        deadline, has_renewed = time.monotonic() + THROTTLED_FOR_AT_MOST, False
        while (reply := await self._send_once(access, request)).status >= 300:
            error = StatusError(reply.status, reply.body, reply.retry_after, request.path)
            delay = max(error.retry_after, SHORTEST_THROTTLE)
            is_throttled_read = error.code == 429 and request.method == "GET"
            if is_throttled_read and time.monotonic() + delay <= deadline:
                await asyncio.sleep(delay)
                continue
            if error.code != 401 or has_renewed:
                raise error
            renewed = await self._credentials.after_rejection(access)
            if renewed is access:
                raise error
            access, has_renewed = renewed, True
        return reply

    async def _send_once(self, access: Access, request: HttpRequest) -> Reply:
        try:
            if request.is_stream or access.proxy or self.budget.is_limited:
                session = self._open_session()
                reply = await session.send(access, request)
                self.server_certificate = session.connector.server_certificate
            else:
                pool = self._pool_for(access)
                reply = await pool.send(request)
                self.server_certificate = pool.server_certificate
        except OversizeError:
            raise _too_large(request) from None
        except OSError as error:
            self.replies[request.method, "error"] += 1
            raise _unreachable(access, error) from error
        return reply

    def _pool_for(self, access: Access) -> Pool:
        if self._pool is None or self._pool.access is not access:
            if self._pool:
                self._pool.close()
            self._pool = Pool(access)
        return self._pool

    def _open_session(self) -> "Session":
        if self._session is None:
            from approver.kube.session import Session

            self._session = Session(self.budget)
        return self._session


@asynccontextmanager
async def connect(source: Source, limiter: TokenBucket | None = None) -> AsyncIterator[Client]:
    """Reads the credentials, but sends nothing yet. Raises UserError if they cannot be read."""
    credentials = Credentials(source)
    await credentials.current()
    async with Client(credentials, limiter) as client:
        yield client


def _as_list(reply: Json, path: str) -> Json:
    if reply.get("kind") == "PartialObjectMetadataList" and reply.get("items") is None:
        reply["items"] = []  # An empty one has null.
    if not (isinstance(reply.get("metadata"), dict) and isinstance(reply.get("items"), list)):
        raise UnreachableError(f"the reply to GET {path} is not a list")
    return reply


def _is_transient(error: KubeError) -> bool:
    return not isinstance(error, StatusError) or error.code == 429 or error.code >= 500


def _too_large(request: HttpRequest, unit: str = "") -> TooLargeError:
    limit = request.max_bytes // 2**20
    return TooLargeError(f"{request.method} {request.path} sent over {limit} MiB{unit}")


def _unreachable(access: Access, error: OSError) -> UnreachableError:
    # Worded without paths or ports of our own, so that one outage reads as one problem.
    match error:
        case ConnectError(fix=str(fix)):
            cause = str(error)
        case ConnectError(cause=ssl.SSLCertVerificationError()):
            cause, fix = str(error), "check the CA in the kubeconfig"
        case ConnectError():
            cause, fix = str(error), "check that it is up, and that this is its address"
        case TimeoutError():
            cause, fix = "no answer in time", "check its load, and the network on the way"
        case _:
            cause, fix = "the connection broke", "check that it is up"
    route = f"{access.server} through {access.proxy.origin()}" if access.proxy else access.server
    return UnreachableError(f"cannot reach the API server at {route}: {cause}; {fix}")
