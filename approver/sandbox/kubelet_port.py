"""What answers on a kubelet's port. Each listener yields its port, by default a free one."""

import asyncio
import ipaddress
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from approver.sandbox.errors import SandboxError
from approver.sandbox.pki import Credential

KUBELET_PORT = 10250

# asyncio closes a connection whose handshake failed without sending the alert, so we send it.
_INTERNAL_ERROR_ALERT = bytes.fromhex("15030300020250")


def unused_ips() -> Iterator[str]:
    """Addresses for hosts that listen on KUBELET_PORT, from a block that no other run is using."""
    first = ipaddress.IPv4Address("127.64.0.1") + secrets.randbelow(2**13) * 2**10
    return (str(first + offset) for offset in range(2**10))


@asynccontextmanager
async def serving_tls(
    ip: str, credential: Callable[[], Credential | None], scratch: Path, port: int = 0
) -> AsyncIterator[int]:
    """Present the current `credential`. With none, or an expired one, abort the handshake."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        current = credential()
        if current is None or current.seconds_left <= 0:
            header = await reader.readexactly(5)
            await reader.readexactly(int.from_bytes(header[3:]))
            writer.write(_INTERNAL_ERROR_ALERT)
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        current.load_into(context, scratch)
        await writer.start_tls(context)
        await reader.read()

    async with _listening(ip, port, answer) as bound:
        yield bound


@asynccontextmanager
async def saying_nothing(ip: str, port: int = 0) -> AsyncIterator[int]:
    """Accept connections, and never send a byte."""
    async with _listening(ip, port, lambda reader, _: reader.read()) as bound:
        yield bound


@asynccontextmanager
async def _listening(
    ip: str,
    port: int,
    answer: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[object]],
) -> AsyncIterator[int]:
    if not ipaddress.ip_address(ip).is_loopback:
        raise SandboxError(f"a simulated kubelet listens on loopback only, not on {ip}")
    connections: set[asyncio.Task[None]] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            await answer(reader, writer)

    def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(connections.discard)

    server = await asyncio.start_server(on_connection, ip, port)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)
