"""Sends with aiohttp what the pool cannot: watches, and requests through a proxy or on a budget.

Importing aiohttp takes as long as the rest of a command's start, so the client does it late.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import aiohttp
from yarl import URL

from approver.kube.access import Access
from approver.kube.budget import Budget
from approver.kube.connector import GuardedConnector, ProxyFailedError, guarded_by
from approver.kube.request import (
    CONNECT_TIMEOUT,
    HEADERS,
    MAX_ERROR_BYTES,
    BrokenError,
    ConnectError,
    HttpRequest,
    OversizeError,
    Reply,
)


class Session:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.connector = budget.new_connector() or GuardedConnector()
        self._session = aiohttp.ClientSession(
            connector=self.connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressed watches arrive late, and compressed lists cost both sides CPU.
            skip_auto_headers=["Accept-Encoding"],
            auto_decompress=False,
        )

    async def send(self, access: Access, request: HttpRequest) -> Reply:
        with _as_os_errors():
            response = await self._open(access, request)
            status, headers = response.status, response.headers
            request.on_head(status, headers.get("Date", ""))
            if status >= 300:
                body = await self._read_up_to(MAX_ERROR_BYTES, response)
                return Reply(status, body, headers.get("Retry-After", ""))
            if request.is_stream:
                return Reply(status, b"", stream=self._stream(response))
            body = await self._read_up_to(request.max_bytes, response)
        if len(body) > request.max_bytes:
            raise OversizeError
        return Reply(status, body)

    async def close(self) -> None:
        await self._session.close()

    async def _open(self, access: Access, request: HttpRequest) -> aiohttp.ClientResponse:
        with guarded_by(request.guard):
            return await self._session.request(
                request.method,
                URL(access.server + request.target, encoded=True),
                data=request.body or None,
                headers=(*HEADERS, *access.headers, ("Accept", request.accept)),
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                timeout=aiohttp.ClientTimeout(
                    request.timeout, sock_connect=CONNECT_TIMEOUT, sock_read=request.max_silence
                ),
                allow_redirects=False,
            )

    async def _read_up_to(self, limit: float, response: aiohttp.ClientResponse) -> bytes:
        """If the body is longer, so is the result, but it is incomplete."""
        chunks, size = [], 0
        async with response:
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit:
                    break
                await self._budget.take_turn()
        return b"".join(chunks)

    async def _stream(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
        with _as_os_errors():
            async with response:
                async for chunk in response.content.iter_any():
                    await self._budget.take_turn()
                    yield chunk
                    del chunk  # See `Client.lines`.


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Raises what the pool would."""
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        raise ConnectError(error.certificate_error) from error
    except aiohttp.ClientProxyConnectionError as error:
        raise ConnectError(error.os_error, "check that the proxy is up") from error
    except aiohttp.ClientHttpProxyError as error:
        fix = "check the proxy's rules and password"
        raise ConnectError(f"it answered {error.status}", fix) from error
    except ProxyFailedError as error:
        raise ConnectError(error, "check the proxy") from error
    except aiohttp.ClientConnectorError as error:
        raise ConnectError(error.os_error) from error
    except TimeoutError:
        raise
    except aiohttp.ClientError as error:
        raise BrokenError from error
