"""Accepts HTTP connections, within limits on their number, age and size.

aiohttp has no cap, and learns of a connection only after its TLS handshake, so we accept them.
"""

import asyncio
import socket
import ssl
from contextlib import suppress
from typing import NoReturn, cast

from aiohttp import web

MAX_CONNECTIONS = 128
MAX_REQUEST_BYTES = 64 * 1024
HANDSHAKE_TIMEOUT = 10
# A connection carries one request, so this one deadline ends those that are idle, send half a
# request or read no reply. It leaves a scrape the time for its two reviews by the API server.
LIFETIME = 30
ACCEPT_AGAIN_AFTER = 0.1


class Connections:
    def __init__(
        self, server: web.Server, tls: ssl.SSLContext | None, tasks: asyncio.TaskGroup
    ) -> None:
        self._server, self._tls, self._tasks = server, tls, tasks
        self._open: dict[asyncio.Task[None], None] = {}  # Oldest first.

    async def accept(self, listener: socket.socket) -> NoReturn:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # The client has left, or we are out of file descriptors.
                await asyncio.sleep(ACCEPT_AGAIN_AFTER)
                continue
            if len(self._open) >= MAX_CONNECTIONS:
                # Refusing the new one instead would let idle clients lock out the probes.
                oldest = next(iter(self._open))
                del self._open[oldest]
                oldest.cancel()
            task = self._tasks.create_task(self._serve(client), name="HTTP connection")
            self._open[task] = None
            task.add_done_callback(lambda done: self._open.pop(done, None))
            await asyncio.sleep(0)  # Accepting does not yield while clients are queued.

    async def _serve(self, client: socket.socket) -> None:
        handler = _Handler(self._server)
        try:
            with suppress(OSError):  # A timeout, a reset or a failed handshake.
                async with asyncio.timeout(LIFETIME):
                    await asyncio.get_running_loop().connect_accepted_socket(
                        lambda: handler,
                        client,
                        ssl=self._tls,
                        ssl_handshake_timeout=HANDSHAKE_TIMEOUT if self._tls else None,
                    )
                    await handler.closed.wait()
        finally:
            handler.abort()


class _Handler(web.RequestHandler):
    def __init__(self, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None, auto_decompress=False)  # type: ignore[arg-type]
        self.closed = asyncio.Event()
        self._received = 0
        # aiohttp forgets its transport on closing it, which can wait for the client for good.
        self._open_transport: asyncio.Transport | None = None

    def abort(self) -> None:
        if self._open_transport:
            self._open_transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._open_transport = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_REQUEST_BYTES:
            self.abort()
        else:
            super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._open_transport = None
        self.closed.set()
        super().connection_lost(exc)
