"""/metrics, /healthz and /readyz."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from approver.errors import UserError
from approver.manager.connections import Connections
from approver.manager.metrics_auth import MetricsAuthorizer
from approver.runtime.tasks import owning_tasks

BACKLOG = 1024  # Clients that wait here cost us no file descriptor.


def build_app(
    registry: CollectorRegistry,
    readiness_problems: Callable[[], list[str]],
    authorizer: MetricsAuthorizer | None,
) -> web.Application:
    async def metrics(request: web.Request) -> web.Response:
        if authorizer is not None:
            status = await authorizer.authorize(
                request.headers.get("Authorization", ""), "/metrics"
            )
            if status is not HTTPStatus.OK:
                return web.Response(status=status, text=f"{status.phrase}\n")
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def healthz(_: web.Request) -> web.Response:
        # A restart fixes no outage, and if one of our tasks fails, the process ends by itself.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if problems := readiness_problems():
            return web.Response(status=503, text="".join(f"{each}\n" for each in problems))
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes(web.get(f"/{each.__name__}", each) for each in (metrics, healthz, readyz))
    return app


@asynccontextmanager
async def serving(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    try:
        bound = await loop.create_server(asyncio.Protocol, host or None, port, start_serving=False)
        listeners = _listen(bound)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another address with "
            "--metrics-bind-address or METRICS_PORT"
        ) from None
    with closing(bound):
        async with _running(app, listeners, tls):
            yield


@asynccontextmanager
async def serving_locally(app: web.Application, path: Path) -> AsyncIterator[None]:
    """Needs no port, so two replicas can share a host's network."""
    loop = asyncio.get_running_loop()
    try:
        bound = await loop.create_unix_server(asyncio.Protocol, str(path), start_serving=False)
        listeners = _listen(bound)
    except OSError as error:
        raise UserError(f"--probe-socket: cannot listen on {path}: {error}") from None
    with closing(bound):
        async with _running(app, listeners, tls=None):
            yield


def _listen(bound: asyncio.Server) -> list[socket.socket]:
    """asyncio binds every address of a host, but lends its sockets only as copies."""
    listeners = [each.dup() for each in bound.sockets]
    for listener in listeners:
        listener.setblocking(False)
        listener.listen(BACKLOG)
    return listeners


@asynccontextmanager
async def _running(
    app: web.Application, listeners: list[socket.socket], tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    app.on_response_prepare.append(_close_afterwards)
    # Without cancellation, scrapes whose connections are gone would pile up waiting for a review.
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server
    try:
        async with owning_tasks() as tasks:
            connections = Connections(runner.server, tls, tasks)
            for listener in listeners:
                tasks.create_task(connections.accept(listener), name="HTTP listener")
            yield
    finally:
        for listener in listeners:
            listener.close()
        await runner.cleanup()


async def _close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
    """A client that kept its connection could lose a later request to the connection's deadline."""
    response.force_close()
    response.headers["Connection"] = "close"
