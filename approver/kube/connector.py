"""Opens aiohttp's connections, which may go through a SOCKS proxy.

This is the only file that uses the internals of a library. They offer no other way to do these
things, so pyproject.toml caps the versions of aiohttp and kubernetes-asyncio.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection
from yarl import URL

from approver.kube.proxy import HTTP_SCHEMES, SOCKS_SCHEMES
from approver.kube.request import Guard

if TYPE_CHECKING:
    from kubernetes_asyncio.config.openid import OpenIDRequestor

SOCKS_PORT = 1080
MAX_REPLIES = 4  # To one request, with those of status 1xx. aiohttp would queue any number.

_guard: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarded_by(guard: Guard | None) -> Iterator[None]:
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


class ProxyFailedError(aiohttp.ClientConnectionError):
    """The proxy gave us no connection to the server."""


class CountingProtocol(ResponseHandler):
    """One connection. It counts what has arrived since its last request."""

    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self.received_bytes = self.received_replies = 0

    def set_response_params(self, **options: Any) -> None:
        self.received_bytes = self.received_replies = 0  # aiohttp calls this for each request.
        super().set_response_params(**options)

    def data_received(self, data: bytes) -> None:
        self.received_bytes += len(data)
        super().data_received(data)

    def feed_data(self, data: Any, size: int = 0) -> None:
        self.received_replies += 1
        if self.received_replies <= MAX_REPLIES:
            super().feed_data(data, size)

    def cut_off(self) -> None:
        self.set_exception(ConnectionAbortedError())
        if self.transport:
            self.transport.abort()


class GuardedConnector(aiohttp.TCPConnector):
    """Runs a request's guard once it has a connection: no wait is left between check and send."""

    server_certificate: bytes | None = None  # In DER, from the connection that was used last.
    keep_spares = 0.0  # If set, idle connections other than the newest close after that long.
    _spares_timer: asyncio.TimerHandle | None = None

    def __init__(
        self, new_protocol: Callable[[], ResponseHandler] | None = None, **options: Any
    ) -> None:
        super().__init__(limit=0, **options)  # The workers bound what is in flight.
        if new_protocol:
            self._factory = partial(new_protocol)

    async def before_new_connection(self) -> None:
        """For a subclass."""

    def after_list(self) -> None:
        """For a subclass."""

    def close_idle_over(self, received_bytes: int) -> None:
        for idle in list(self._conns.values()):
            for each, _ in list(idle):
                if isinstance(each, CountingProtocol) and each.received_bytes > received_bytes:
                    each.abort()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        try:
            if connection.transport and (tls := connection.transport.get_extra_info("ssl_object")):
                self.server_certificate = tls.getpeercert(binary_form=True)
            if guard := _guard.get():
                guard()
        except BaseException:
            connection.release()
            raise
        return connection

    def _release(self, key: ConnectionKey, protocol: ResponseHandler, **options: bool) -> None:
        # Reuse the newest idle connection. aiohttp takes the oldest, so spare ones never expire.
        super()._release(key, protocol, **options)
        if (idle := self._conns.get(key)) and idle[-1][0] is protocol:
            idle.rotate()
            if self.keep_spares and len(idle) > 1:
                if self._spares_timer:
                    self._spares_timer.cancel()
                self._spares_timer = self._loop.call_later(self.keep_spares, self._close_spares)

    def _close_spares(self) -> None:
        for idle in self._conns.values():
            while len(idle) > 1:
                idle.pop()[0].abort()

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        await self.before_new_connection()
        # aiohttp-socks is not used: it ignores tls-server-name, and fixes the proxy for good.
        if req.proxy is None or req.proxy.scheme in HTTP_SCHEMES:
            return await super()._create_connection(req, traces, timeout)
        _, protocol = await self._wrap_existing_connection(
            self._factory,
            sock=await _through_socks(req.proxy, req.url, timeout.sock_connect),
            ssl=self._get_ssl_context(req),
            server_hostname=(req.server_hostname or req.url.raw_host) if req.is_ssl() else None,
            req=req,
            timeout=timeout,
        )
        return protocol


async def _through_socks(proxy: URL, server: URL, timeout: float | None) -> socket.socket:
    from python_socks import ProxyConnectionError, ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy

    if proxy.scheme not in SOCKS_SCHEMES:  # HTTPS_PROXY is not checked in a pod.
        raise ProxyFailedError("only http, https and socks5 proxies are supported")
    socks = Proxy(
        ProxyType.SOCKS5,
        proxy.raw_host or "",
        proxy.port or SOCKS_PORT,
        proxy.user,
        proxy.password,
        rdns=True,
    )
    try:
        return await socks.connect(server.raw_host or "", server.port or 443, timeout)
    except (ProxyConnectionError, ProxyError) as error:
        raise ProxyFailedError(str(error)) from error


def https_only_requestor(
    client_id: str, secret: str, issuer: str, tls: ssl.SSLContext
) -> "OpenIDRequestor":
    """The library's own would follow a token endpoint or a redirect to http://."""
    from kubernetes_asyncio.config.openid import OpenIDRequestor

    class HttpsOnlyRequestor(OpenIDRequestor):
        async def _get(self, *args: Any, **kwargs: Any) -> Any:
            return await super()._get(*args, **kwargs, middlewares=[_require_https])

        async def _post(self, *args: Any, **kwargs: Any) -> Any:
            return await super()._post(*args, **kwargs, middlewares=[_require_https])

    return HttpsOnlyRequestor(client_id, secret, issuer, ssl_ca_cert=tls)


async def _require_https(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    if request.url.scheme != "https":
        raise ValueError(f"{request.url.origin()} is not https://, so it gets no credentials")
    return await send(request)
