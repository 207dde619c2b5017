"""What answers on a kubelet's port. Each listener yields its port, by default a free one."""

import asyncio
import ipaddress
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from approver.sandbox.errors import SandboxError
from approver.sandbox.pki import Credential


@asynccontextmanager
async def serving_tls(
    ip: str, credential: Callable[[], Credential | None], scratch: Path, port: int = 0
) -> AsyncIterator[int]:
    """Present the current `credential`. With none, or an expired one, abort the handshake."""

    def choose_certificate(connection: ssl.SSLObject, *_: object) -> int | None:
        current = credential()
        if current is None or current.seconds_left <= 0:
            return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        current.load_into(context, scratch)
        connection.context = context
        return None

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.sni_callback = choose_certificate  # Called even if the client names no server.
    async with _listening(ip, tls, port) as bound:
        yield bound


@asynccontextmanager
async def saying_nothing(ip: str) -> AsyncIterator[int]:
    """Accept connections, and never send a byte."""
    async with _listening(ip, None) as port:
        yield port


@asynccontextmanager
async def _listening(ip: str, tls: ssl.SSLContext | None, port: int = 0) -> AsyncIterator[int]:
    if not ipaddress.ip_address(ip).is_loopback:
        raise SandboxError(f"a simulated kubelet listens on loopback only, not on {ip}")
    connections: set[asyncio.BaseTransport] = set()

    class Mute(asyncio.Protocol):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self._transport = transport
            connections.add(transport)

        def connection_lost(self, error: Exception | None) -> None:
            connections.discard(self._transport)

    server = await asyncio.get_running_loop().create_server(Mute, ip, port, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for connection in list(connections):
            connection.close()
