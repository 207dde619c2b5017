"""One HTTP/1.1 connection, with one request at a time. httptools parses the replies."""

import asyncio
import io
import time
from typing import cast

import httptools

from approver.kube.request import MAX_ERROR_BYTES, BrokenError, HttpRequest, OversizeError, Reply

_LENGTH_HEADERS = (b"content-length", b"transfer-encoding")
_KEPT_HEADERS = (b"date", b"retry-after", *_LENGTH_HEADERS)


class HttpConnection(asyncio.Protocol):
    """It closes on anything unexpected, so that no reply can be taken for another request's."""

    def __init__(self) -> None:
        self.is_open = False
        self.server_certificate: bytes | None = None  # In DER.
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._received = self._status = 0
        self._headers: dict[bytes, bytes] = {}
        self._body = io.BytesIO()  # Joining chunks would need twice the memory.
        self._ends_with_close = False

    def send(self, request: HttpRequest, written: bytes, deadline: float) -> asyncio.Future[Reply]:
        """If the future does not get a reply, the caller must `close` the connection."""
        assert self.is_open
        assert self._reply is None
        reply = self._reply = asyncio.get_running_loop().create_future()
        self._request, self._deadline = request, deadline
        self._received, self._heard_at = 0, time.monotonic()
        self._transport.write(written)
        self._watch_the_time()
        return reply

    def close(self, error: Exception | None = None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error or BrokenError())
        self._end_request()
        self._parser = None  # It refers back to us.
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    def _watch_the_time(self) -> None:
        due = self._deadline
        if self._request.max_silence:
            due = min(due, self._heard_at + self._request.max_silence)
        if (left := due - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._watch_the_time)
        else:
            self.close(TimeoutError())

    def _end_request(self) -> None:
        self._reply = None
        if self._timer:
            self._timer.cancel()

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.is_open = cast(asyncio.Transport, transport), True
        if tls := transport.get_extra_info("ssl_object"):
            self.server_certificate = tls.getpeercert(binary_form=True)

    def data_received(self, data: bytes) -> None:
        self._received, self._heard_at = self._received + len(data), time.monotonic()
        if self._reply is None or self._parser is None:
            self.close()
        elif self._received > self._request.max_bytes:
            self.close(OversizeError())
        else:
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserCallbackError as error:  # From the request's own code.
                self.close(cast(Exception, error.__context__))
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
        if self._parser:
            self._status = self._parser.get_status_code()
            self._ends_with_close = self._headers.keys().isdisjoint(_LENGTH_HEADERS)
            if self._status >= 200:  # 1xx is not final.
                self._request.on_head(self._status, self._header(b"date"))
            if self._status == 200:
                self._body = self._request.new_body()

    def on_body(self, body: bytes) -> None:
        self._body.write(body)
        if self._status >= 300 and self._body.tell() > MAX_ERROR_BYTES:
            self.on_message_complete()
            self.close()

    def on_message_complete(self) -> None:
        parser, reply, body = self._parser, self._reply, self._body.getvalue()
        self._body = io.BytesIO()
        self._ends_with_close = False
        if parser is None or reply is None or self._status < 200:
            return
        self._end_request()
        if not reply.done():
            reply.set_result(Reply(self._status, body, self._header(b"retry-after")))
        if not parser.should_keep_alive():
            self.close()

    def _header(self, name: bytes) -> str:
        return self._headers.get(name, b"").decode("ascii", errors="replace").strip()
