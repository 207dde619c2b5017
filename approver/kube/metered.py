"""Connections that charge a quota for all that they receive, even what nobody asked for."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp.client_proto import ResponseHandler

from approver.kube.connector import GuardedConnector
from approver.kube.quota import Quota

MAX_REPLIES = 4  # To one request, with those of status 1xx. aiohttp would queue any number.
MAX_DEBT = 30  # Seconds. Only what is sent past the reader's flow control can run up this much.
PIECE = 16 * 2**10
HANDSHAKE_SECONDS = 0.02  # An estimate, since it happens in the event loop's own code.
# Longer than the time between two proofs, each of which would otherwise cost a TLS handshake.
KEEP_IDLE = 40
LARGE_REPLY = 32 * 2**10


class MeteredConnector(GuardedConnector):
    def __init__(self, quota: Quota) -> None:
        super().__init__(limit=0, resolver=quota.resolver, keepalive_timeout=KEEP_IDLE)
        self._quota = quota
        handler: Callable[..., ResponseHandler] = _MeteredHandler
        self._factory = partial(handler, quota, loop=self._loop)

    def close_enlarged(self) -> None:
        """A TLS connection keeps buffers of twice its largest reply, which adds up in a fleet."""
        for idle in list(self._conns.values()):
            for handler, _ in list(idle):
                if isinstance(handler, _MeteredHandler) and handler.received > LARGE_REPLY:
                    handler.abort()

    async def _create_connection(self, *args: Any, **kwargs: Any) -> ResponseHandler:
        await self._quota.take_turn()
        self._quota.charge(HANDSHAKE_SECONDS)
        return await super()._create_connection(*args, **kwargs)


class _MeteredHandler(ResponseHandler):
    def __init__(self, quota: Quota, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._quota, self._replies = quota, 0
        self.received = 0  # Bytes, since the last request.

    def set_response_params(self, **options: Any) -> None:
        self._replies = self.received = 0  # aiohttp calls this once for each request.
        super().set_response_params(**options)

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._quota.charge_read(len(data))
        for start in range(0, len(data) or 1, PIECE):  # aiohttp resumes parsing with no data.
            with self._quota.charging():
                super().data_received(data[start : start + PIECE])
            if self._replies > MAX_REPLIES or self._quota.debt > MAX_DEBT:
                self.set_exception(ConnectionAbortedError())
                if self.transport:
                    self.transport.abort()
                return

    def feed_data(self, data: Any, size: int = 0) -> None:
        self._replies += 1
        if self._replies <= MAX_REPLIES:
            super().feed_data(data, size)
