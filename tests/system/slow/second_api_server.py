"""Another API server on the same etcd, which can lose etcd while the first keeps it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.workspace import LOOPBACK
from tests.system.slow.relay import Relay


@dataclass(frozen=True)
class SecondApiServer:
    """It takes the same credentials as the first, and shows the same certificate."""

    url: str
    etcd_link: Relay
    """While this is cut, the server still serves watches, from a cache that no longer changes."""

    @classmethod
    @asynccontextmanager
    async def start(cls, plane: ControlPlane) -> AsyncIterator["SecondApiServer"]:
        port = plane.workspace.reserve_port()
        async with (
            Relay.start(port, plane.etcd_port) as relay,
            _extra_api_server(plane, f"http://{LOOPBACK}:{port}") as url,
        ):
            yield cls(url, relay)


@asynccontextmanager
async def _extra_api_server(plane: ControlPlane, etcd_url: str) -> AsyncIterator[str]:
    """Run one more API server, which reaches the plane's etcd at `etcd_url`. Yields its own URL."""
    port = plane.workspace.reserve_port()
    name, url = f"kube-apiserver:{port}", f"https://{LOOPBACK}:{port}"
    flags = plane.api_server_flags | {"etcd-servers": etcd_url, "secure-port": port}
    plane.running[name] = plane.workspace.start(plane.programs / "kube-apiserver", flags)
    try:
        await plane.until_ready(url)
        yield url
    finally:
        plane.running.pop(name).kill()
