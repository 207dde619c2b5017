"""Open connections for the two requests that a burst consists of: the approval, and a Node's GET.

aiohttp takes more CPU for a request than all the rules do for a node. The pool has none of its
features, so it is not used behind a proxy, or for a tenant's server. It never resends a request.
"""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from aiohappyeyeballs import AddrInfoType, start_connection
from yarl import URL

from approver.kube.access import Access, Headers
from approver.kube.connector import Guard
from approver.kube.http1 import BrokenError, HttpConnection, Reply

CONNECT_TIMEOUT, TIMEOUT = 5, 10
IDLE_TIMEOUT = 15  # As in aiohttp. Load balancers drop idle connections, often in silence.
NEXT_ADDRESS_AFTER = 0.25  # RFC 8305.


class ConnectError(OSError):
    """Nothing was sent. Its cause says why."""


class Pool:
    """For one `Access`. The callers bound how many requests are in flight."""

    def __init__(self, access: Access, headers: Headers, max_bytes: int) -> None:
        """Raises ValueError if a header could not be sent as one line."""
        self.access, self._max_bytes = access, max_bytes
        url = self._url = URL(access.server, encoded=True)
        self._prefix = url.raw_path.rstrip("/")
        lines = [f"{name}: {value}" for name, value in (*headers, *access.headers)]
        lines.append(f"Host: {url.host_port_subcomponent}")
        if not all(each.isprintable() for each in lines):
            raise ValueError("a header has a control character in it")
        self._head = "".join(f"{each}\r\n" for each in lines)
        self._idle = deque[tuple[HttpConnection, float]]()  # With their last use, the oldest first.
        self._expiry: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def send(
        self, method: str, path: str, body: bytes, accept: str, guard: Guard | None
    ) -> Reply:
        """`path` is already quoted. `guard` runs with the connection in hand, and may raise."""
        request = (
            f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._head}"
            f"Accept: {accept}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        connection = self._take_idle() or await self._connect()
        try:
            if guard:
                guard()
        except BaseException:
            self._release(connection)
            raise
        timeout = asyncio.get_running_loop().call_later(TIMEOUT, _time_out, connection)
        try:
            reply = await connection.send(request)
        except BaseException:
            connection.close()
            self._close_idle()  # Whatever broke this one has most likely broken them too.
            raise
        finally:
            timeout.cancel()
        self._release(connection)
        return reply

    def close(self) -> None:
        """The requests that are in flight still get their replies."""
        self._is_closed = True
        self._close_idle()

    def _take_idle(self) -> HttpConnection | None:
        """The newest, so that the spare ones expire."""
        while self._idle:
            connection, _ = self._idle.pop()
            if connection.is_open:
                return connection
        return None

    async def _connect(self) -> HttpConnection:
        """Like aiohttp, it tries each address, also if one accepts TCP and then fails."""
        loop, url = asyncio.get_running_loop(), self._url
        try:
            async with asyncio.timeout(TIMEOUT):
                addresses = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
            while len(addresses) > 1:
                with suppress(OSError):
                    return await self._connect_to(addresses)
                del addresses[0]
            return await self._connect_to(addresses)
        except (TimeoutError, BrokenError):
            raise
        except OSError as error:
            raise ConnectError from error

    async def _connect_to(self, addresses: Sequence[AddrInfoType]) -> HttpConnection:
        is_tls = self._url.scheme == "https"
        name = (self.access.server_name or self._url.raw_host or "").rstrip(".")
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: HttpConnection(self._max_bytes),
                sock=await start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS_AFTER),
                ssl=self.access.tls if is_tls else None,
                server_hostname=name if is_tls else None,
            )
        if not connection.is_open:
            raise BrokenError
        return connection

    def _release(self, connection: HttpConnection) -> None:
        if self._is_closed or not connection.is_open:
            connection.close()
            return
        self._idle.append((connection, time.monotonic()))
        if self._expiry is None:
            self._expire()

    def _expire(self) -> None:
        self._expiry = None
        while self._idle:
            left = self._idle[0][1] + IDLE_TIMEOUT - time.monotonic()
            if left > 0.01:
                self._expiry = asyncio.get_running_loop().call_later(left, self._expire)
                return
            self._idle.popleft()[0].close()

    def _close_idle(self) -> None:
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None
        while self._idle:
            self._idle.pop()[0].close()


def _time_out(connection: HttpConnection) -> None:
    connection.close(TimeoutError())
