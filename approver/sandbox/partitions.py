"""Many workload clusters on one API server, each of which sees only its own objects.

Hundreds of API servers do not fit on one host. A cluster is named as NAMESPACE/NAME.
"""

import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from approver.sandbox import partition_proxy, pki
from approver.sandbox.api import Api
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.partition_proxy import CONTROLLER, LABEL, ProxySettings
from approver.sandbox.resources import Object
from approver.sandbox.waiting import eventually
from approver.sandbox.workspace import LOOPBACK, Process

START_TIMEOUT = 60


def in_partition(cluster: str, obj: Object) -> Object:
    """`obj`, with the label that shows it to this cluster alone."""
    labels = obj["metadata"].get("labels", {}) | {LABEL: _label_value(cluster)}
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


class Partitions:
    """The proxy has a process of its own, so that its work delays nothing in ours."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._clients_ca = pki.Authority("sandbox-partitions")
        self._port = plane.workspace.reserve_port()
        self.url = f"https://{LOOPBACK}:{self._port}"

    @classmethod
    @asynccontextmanager
    async def on(cls, plane: ControlPlane) -> AsyncIterator["Partitions"]:
        partitions = cls(plane)
        process = partitions._start_proxy()
        try:
            async with partitions._connect_as(CONTROLLER) as api:

                async def is_ready() -> bool:
                    process.check_running()
                    return await api.is_ready()

                await eventually(is_ready, process.name, timeout=START_TIMEOUT)
            yield partitions
            process.check_running()
        finally:
            process.kill()

    def kubeconfig(self, cluster: str) -> Path:
        """As Cluster API writes one: inline, with an administrator's client certificate."""
        return self._plane.kubeconfig(self._credential(_label_value(cluster)), url=self.url)

    def connect(self, cluster: str) -> Api:
        return self._connect_as(_label_value(cluster))

    async def hang(self, clusters: Iterable[str]) -> None:
        """These accept connections but send nothing, even on open watches. All others carry on."""
        async with self._connect_as(CONTROLLER) as api:
            await api.request("PUT", "/", {"hanging": list(map(_label_value, clusters))})

    def _credential(self, name: str) -> pki.Credential:
        return self._clients_ca.issue(pki.subject(name))

    def _connect_as(self, name: str) -> Api:
        tls = self._plane.server_ca.client_context()
        self._credential(name).load_into(tls, self._plane.workspace.path)
        return Api(self.url, tls)

    def _start_proxy(self) -> Process:
        plane, workspace = self._plane, self._plane.workspace
        serving = plane.serving_credential
        credential = workspace.write("proxy.pem", serving.certificate + pki.key_pem(serving.key))
        settings = ProxySettings(
            port=self._port,
            credential=str(credential),
            client_ca=self._clients_ca.certificate.decode(),
            upstream=plane.url,
            upstream_ca=plane.server_ca.certificate.decode(),
            token=plane.admin_token,
        )
        path = workspace.write("proxy.json", msgspec.json.encode(settings))
        command = [sys.executable, "-m", partition_proxy.__name__, str(path)]
        process = Process(command, workspace.environment(), workspace.new_path("proxy.log"))
        process.name = "the proxy of the workload clusters"
        workspace.adopt(process)
        return process


def _label_value(cluster: str) -> str:
    return cluster.replace("/", "_")
