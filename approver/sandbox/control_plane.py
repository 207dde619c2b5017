"""etcd, kube-apiserver and kube-controller-manager, on loopback ports of their own."""

import base64
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import orjson

from approver.sandbox import pki
from approver.sandbox.api import Api
from approver.sandbox.errors import SandboxError
from approver.sandbox.programs import control_plane_programs
from approver.sandbox.waiting import eventually
from approver.sandbox.workspace import LOOPBACK, Process, Workspace

START_TIMEOUT = 120
CERTIFICATE_LIFETIME = timedelta(days=30)


class ControlPlane:
    """The servers and their secrets. It keeps no connection, so any event loop may use it."""

    def __init__(
        self,
        workspace: Workspace,
        programs: Path,
        api_server_flags: Mapping[str, str],
        single_ca: bool = False,
    ) -> None:
        self.workspace = workspace
        self.server_ca = pki.Authority("sandbox-server-ca")
        self.signer_ca = self.server_ca if single_ca else pki.Authority("sandbox-csr-signer")
        """Signs what is approved. The API server accepts its client certificates."""
        self.serving_credential = self.server_ca.issue(pki.subject("kube-apiserver"), [LOOPBACK])
        self.admin_token = secrets.token_hex(16)
        self._port = workspace.reserve_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.etcd_port = workspace.reserve_port()
        self.etcd_url = f"http://{LOOPBACK}:{self.etcd_port}"
        self.etcd_data = workspace.path / "etcd"
        self._etcd_flags = self._default_etcd_flags()
        self.programs = programs
        self.api_server_flags = self._default_api_server_flags() | dict(api_server_flags)
        self.running: dict[str, Process] = {}
        self._signer_is_standard = False

    @classmethod
    @asynccontextmanager
    async def start(
        cls,
        *,
        signer: bool = True,
        api_server_flags: Mapping[str, str] | None = None,
        progress_notify: bool = True,
        single_ca: bool = False,
    ) -> AsyncIterator["ControlPlane"]:
        """Without `progress_notify`, the bookmarks of a quiet watch do not advance.

        With `single_ca`, one CA signs the API server's certificate and the CSRs, as under kubeadm.
        """
        programs = await control_plane_programs()
        with Workspace() as workspace:
            plane = cls(workspace, programs, api_server_flags or {}, single_ca)
            if progress_notify:  # As kubeadm sets it.
                plane._etcd_flags["experimental-watch-progress-notify-interval"] = "5s"
            plane.start_etcd()
            await plane.start_api_server()
            if signer:
                plane.start_signer()
            yield plane

    def admin(self, *, connections: int = 64) -> Api:
        return self.connect(self.admin_token, connections=connections)

    def connect(self, credential: str | pki.Credential, *, connections: int = 1) -> Api:
        """A client that authenticates with a token or a client certificate."""
        tls = self.server_ca.client_context()
        if isinstance(credential, str):
            return Api(self.url, tls, credential, connections=connections)
        credential.load_into(tls, self.workspace.path)
        return Api(self.url, tls, connections=connections)

    def kubeconfig(
        self,
        credential: str | pki.Credential | None = None,
        *,
        url: str | None = None,
        path: Path | None = None,
    ) -> Path:
        """Write a kubeconfig for a token, a client certificate or, by default, the administrator.

        A file at `path` is replaced atomically, as a mounted Secret would be.
        """
        if isinstance(credential, pki.Credential):
            user = {
                "client-certificate-data": _base64(credential.certificate),
                "client-key-data": _base64(pki.key_pem(credential.key)),
            }
        else:
            user = {"token": self.admin_token if credential is None else credential}
        cluster = {
            "server": url or self.url,
            "certificate-authority-data": _base64(self.server_ca.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
        }
        path = path or self.workspace.new_path("kubeconfig")
        draft = path.with_name(f"{path.name}.new")
        draft.write_bytes(orjson.dumps(config, option=orjson.OPT_INDENT_2))
        return draft.replace(path)

    def check_running(self) -> None:
        """Raise if a server has ended that nobody stopped."""
        for process in self.running.values():
            process.check_running()

    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds() for process in self.running.values())

    async def start_api_server(self) -> None:
        """Start it unless it runs, always on the same port, and wait until it is ready."""
        if "kube-apiserver" not in self.running:
            self._start("kube-apiserver", self.api_server_flags)
        await self.until_ready(self.url)

    def stop_api_server(self) -> None:
        """End it without warning, as an outage would."""
        self._stop("kube-apiserver")

    def start_etcd(self) -> None:
        self._start("etcd", self._etcd_flags)

    def stop_etcd(self) -> None:
        self._stop("etcd")

    def start_signer(
        self,
        *,
        lifetime: timedelta = CERTIFICATE_LIFETIME,
        node_lifecycle: bool = False,
        node_grace: float = 50,
    ) -> None:
        """Start kube-controller-manager, or restart it with other settings.

        With `node_lifecycle` it also marks a Node `Unknown` after `node_grace` seconds of silence.
        """
        write = self.workspace.write
        flags = {
            "kubeconfig": self.kubeconfig(),
            "controllers": "csrsigning,nodelifecycle" if node_lifecycle else "csrsigning",
            "cluster-signing-cert-file": write("signer.crt", self.signer_ca.certificate),
            "cluster-signing-key-file": write("signer.key", pki.key_pem(self.signer_ca.key)),
            "cluster-signing-duration": f"{lifetime.total_seconds():.0f}s",
            "node-monitor-grace-period": f"{node_grace:g}s",
            "node-monitor-period": f"{node_grace / 10:g}s",
            "kube-api-qps": 5000,  # The default allows about 20 certificates a second.
            "kube-api-burst": 5000,
            "leader-elect": "false",
            "secure-port": 0,
        }
        self.stop_signer()
        self._start("kube-controller-manager", flags)
        self._signer_is_standard = lifetime == CERTIFICATE_LIFETIME and not node_lifecycle

    def stop_signer(self) -> None:
        self._stop("kube-controller-manager")

    async def restore(self) -> None:
        """Bring back whatever was stopped or reconfigured."""
        if "kube-apiserver" not in self.running:
            await self.start_api_server()
        if "kube-controller-manager" not in self.running or not self._signer_is_standard:
            self.start_signer()

    async def until_ready(self, url: str) -> None:
        async with Api(url, self.server_ca.client_context(), self.admin_token) as api:

            async def is_ready() -> bool:
                self.check_running()
                return await api.is_ready()

            try:
                await eventually(is_ready, "kube-apiserver to be ready", timeout=START_TIMEOUT)
            except TimeoutError as error:
                raise SandboxError(str(error)) from None

    def _default_etcd_flags(self) -> dict[str, object]:
        peer_url = f"http://{LOOPBACK}:{self.workspace.reserve_port()}"
        return {
            "data-dir": self.etcd_data,
            "listen-client-urls": self.etcd_url,
            "advertise-client-urls": self.etcd_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }

    def _default_api_server_flags(self) -> dict[str, object]:
        write = self.workspace.write
        tokens = f"{self.admin_token},admin,admin,system:masters\n"
        token_key = write("service-accounts.key", pki.key_pem(pki.new_key()))
        return {
            "etcd-servers": self.etcd_url,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "127.255.0.0/24",
            "tls-cert-file": write("server.crt", self.serving_credential.certificate),
            "tls-private-key-file": write("server.key", pki.key_pem(self.serving_credential.key)),
            "client-ca-file": write("client-ca.crt", self.signer_ca.certificate),
            "token-auth-file": write("tokens.csv", tokens.encode()),
            "enable-bootstrap-token-auth": "true",
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            # A node may ask for another's name, as before 1.31. An approver must refuse by itself.
            "feature-gates": "AllowInsecureKubeletCertificateSigningRequests=true",
            "service-account-issuer": self.url,
            "service-account-key-file": token_key,
            "service-account-signing-key-file": token_key,
        }

    def _start(self, program: str, flags: Mapping[str, object]) -> None:
        self.running[program] = self.workspace.start(self.programs / program, flags)

    def _stop(self, program: str) -> None:
        if process := self.running.pop(program, None):
            process.kill()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
