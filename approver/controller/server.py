"""/metrics, /healthz and /readyz."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from approver.controller.review import Reviewer
from approver.errors import UserError


def build_app(
    registry: CollectorRegistry, unready: Callable[[], list[str]], reviewer: Reviewer | None
) -> web.Application:
    async def metrics(request: web.Request) -> web.Response:
        if reviewer is not None:
            status = await reviewer.review(request.headers.get("Authorization", ""), "/metrics")
            if status is not HTTPStatus.OK:
                return web.Response(status=status, text=f"{status.phrase}\n")
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def healthz(_: web.Request) -> web.Response:
        # A restart cures no outage, and any task of ours that dies takes the process with it.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if problems := unready():
            return web.Response(status=503, text="".join(f"{each}\n" for each in problems))
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes(web.get(f"/{each.__name__}", each) for each in (metrics, healthz, readyz))
    return app


@asynccontextmanager
async def serving(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    async with _running(app) as runner:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {host}:{port}: {error.strerror}; choose another address with "
                "--metrics-bind-address or METRICS_PORT"
            ) from None
        yield


@asynccontextmanager
async def serving_locally(app: web.Application, path: Path) -> AsyncIterator[None]:
    """Needs no port, so two replicas can share a host's network."""
    async with _running(app) as runner:
        try:
            await web.UnixSite(runner, str(path)).start()
        except OSError as error:
            raise UserError(f"--probe-socket: cannot listen on {path}: {error}") from None
        yield


@asynccontextmanager
async def _running(app: web.Application) -> AsyncIterator[web.AppRunner]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()
