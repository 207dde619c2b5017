"""A TCP relay that adds network latency. It does not terminate TLS, so it costs little."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from yarl import URL

from approver.sandbox.workspace import LOOPBACK


@asynccontextmanager
async def delayed(url: str, round_trip: float) -> AsyncIterator[str]:
    """Yields another URL for the same server, `round_trip` seconds further away."""
    near = URL(url)
    relays: list[asyncio.Task[None]] = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(near.host, near.port)
        await asyncio.gather(
            _carry(reader, far_writer, round_trip / 2), _carry(far_reader, writer, round_trip / 2)
        )

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.append(asyncio.create_task(relay(reader, writer)))

    async with await asyncio.start_server(accept, LOOPBACK, 0) as server:
        try:
            yield str(near.with_port(server.sockets[0].getsockname()[1]))
        finally:
            for task in relays:
                task.cancel()


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    under_way: list[bytes] = []

    def deliver() -> None:
        chunk = under_way.pop(0)  # Timers that are due together may fire in any order.
        if not sink.is_closing():
            sink.write(chunk)

    try:
        with suppress(ConnectionError):
            while chunk := await source.read(2**16):
                under_way.append(chunk)
                asyncio.get_running_loop().call_later(delay, deliver)
        await asyncio.sleep(2 * delay)  # The end of the stream must not overtake its last bytes.
    finally:
        sink.close()
