"""One HTTP/1.1 connection, with one request at a time. httptools parses the replies."""

import asyncio
from typing import NamedTuple, cast

import httptools

_KEPT_HEADERS = (b"date", b"retry-after", b"content-length", b"transfer-encoding")


class Reply(NamedTuple):
    status: int
    body: bytes
    date: str
    retry_after: str


class BrokenError(ConnectionError):
    """No whole reply came."""


class OversizeError(Exception):
    pass


class HttpConnection(asyncio.Protocol):
    """It closes on anything unexpected, so that no reply can be taken for another request's."""

    def __init__(self, max_bytes: int) -> None:
        self.is_open = False
        self._max_bytes = max_bytes
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._received = 0
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._ends_with_close = False

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        """If the future does not get a reply, the caller must `close` the connection."""
        assert self.is_open
        assert self._reply is None
        reply = self._reply = asyncio.get_running_loop().create_future()
        self._received = 0
        self._transport.write(request)
        return reply

    def close(self, error: Exception | None = None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error or BrokenError())
        self._reply = self._parser = None  # The parser refers back to us.
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.is_open = cast(asyncio.Transport, transport), True

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._reply is None or self._parser is None:
            self.close()
        elif self._received > self._max_bytes:
            self.close(OversizeError())
        else:
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                self.close()

    def connection_lost(self, error: Exception | None) -> None:
        if self._ends_with_close and error is None:
            self.on_message_complete()
        self.is_open = False
        self.close()

    # httptools calls these.

    def on_message_begin(self) -> None:
        self._headers.clear()
        if self._reply is None:
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _KEPT_HEADERS:
            self._headers[name] = value

    def on_headers_complete(self) -> None:
        self._ends_with_close = self._headers.keys().isdisjoint(_KEPT_HEADERS[2:])

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)

    def on_message_complete(self) -> None:
        parser, reply, body = self._parser, self._reply, b"".join(self._chunks)
        self._chunks.clear()
        self._ends_with_close = False
        if parser is None or reply is None or parser.get_status_code() < 200:  # 1xx is not final.
            return
        self._reply = None
        if not reply.done():
            date, retry_after = (self._headers.get(each, b"") for each in _KEPT_HEADERS[:2])
            status = parser.get_status_code()
            reply.set_result(Reply(status, body, _text(date), _text(retry_after)))
        if not parser.should_keep_alive():
            self.close()


def _text(value: bytes) -> str:
    return value.decode("ascii", errors="replace").strip()
