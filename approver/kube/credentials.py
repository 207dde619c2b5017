"""Where the API server is and who we are, read again whenever the files behind that change."""

import asyncio
import os
import ssl
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import structlog
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from yarl import URL

from approver.errors import UserError
from approver.kube.proxy import proxy_for
from approver.runtime.files import Stamp, stamp

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CHECK_EVERY = 1.0
LOAD_TIMEOUT = 30  # An exec plug-in may hang.
MAX_KUBECONFIG_BYTES = 16 * 2**20

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    headers: dict[str, str]
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


class Source(ABC):
    fix: str
    label = "the pod's service account"

    @abstractmethod
    async def load(self, into: Configuration) -> None: ...

    @abstractmethod
    def files(self) -> list[Path]:
        """What the last `load` read, other than the TLS files that it named."""


class InCluster(Source):
    fix = "outside a pod, pass --kubeconfig or set KUBECONFIG"

    def __init__(self, folder: Path = SERVICE_ACCOUNT) -> None:
        self._token, self._ca = folder / "token", folder / "ca.crt"

    def __str__(self) -> str:
        return "the pod's service account"

    async def load(self, into: Configuration) -> None:
        InClusterConfigLoader(str(self._token), str(self._ca), False).load_and_set(into)

    def files(self) -> list[Path]:
        return [self._token]


class Kubeconfig(Source):
    fix = "correct the file, or name another"

    def __init__(self, paths: str, context: str | None = None) -> None:
        self._written, self._context = paths, context
        self._paths = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
        self._token_files: list[Path] = []

    def __str__(self) -> str:
        return f"kubeconfig {self._written}"

    async def load(self, into: Configuration) -> None:
        sizes = [path.stat().st_size for path in self._paths if path.exists()]
        if not any(sizes):
            raise ValueError("it is empty" if sizes else "no such file")
        if max(sizes) > MAX_KUBECONFIG_BYTES:
            raise ValueError(f"it is over {MAX_KUBECONFIG_BYTES >> 20} MiB")
        merged = KubeConfigMerger(self._written)
        loader = KubeConfigLoader(merged.config, self._context, config_base_path=None)
        await loader.load_and_set(into)
        self.label = f"context {loader.current_context['name']!r}"  # type: ignore[index]
        self._token_files = [
            Path(path).parent / user["user"]["tokenFile"]
            for path, config in merged.config_files.items()
            for user in config.get("users") or ()
            if "tokenFile" in (user.get("user") or ())
        ]

    def files(self) -> list[Path]:
        return self._paths + self._token_files


def find_source(kubeconfig: str | None, context: str | None = None) -> Source:
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if context and not paths:
        raise UserError("--context needs --kubeconfig or KUBECONFIG")
    return Kubeconfig(paths, context) if paths else InCluster()


class Credentials:
    """Keeps the last good `Access`: a half-written file must not cut us off."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._access: Access | None = None
        self._tls_files: list[Path] = []
        self._stamp: Stamp = ()
        self._checked_at = self._loaded_at = -CHECK_EVERY
        self._last_failure = ""
        self._loading = asyncio.Lock()

    @property
    def target(self) -> str:
        assert self._access, "nothing has been loaded"
        return f"{URL(self._access.server).with_user(None)} ({self._source.label})"

    async def current(self) -> Access:
        """Raises UserError only while nothing has ever been loaded."""
        if self._access is not None:
            if time.monotonic() - self._checked_at < CHECK_EVERY:
                return self._access
            self._checked_at = time.monotonic()
            if self._read_stamp() == self._stamp:
                return self._access
        return await self._reload(self._access)

    async def after_rejection(self, rejected: Access) -> Access:
        """After a 401. Returns `rejected` itself if there is nothing newer to try."""
        unchanged = self._read_stamp() == self._stamp
        if unchanged and time.monotonic() - self._loaded_at < CHECK_EVERY:
            return await self.current()
        return await self._reload(rejected)

    async def _reload(self, outdated: Access | None) -> Access:
        async with self._loading:
            if self._access is not None and self._access is not outdated:
                return self._access
            # Stamped before reading, so that a change during the read is noticed next time.
            self._stamp, self._loaded_at = self._read_stamp(), time.monotonic()
            try:
                self._access, self._last_failure = await self._load(), ""
            except UserError as error:
                if self._access is None:
                    raise
                if str(error) != self._last_failure:
                    log.warning("keeping the last good credentials", problem=str(error))
                self._last_failure = str(error)
            return self._access

    async def _load(self) -> Access:
        loaded = Configuration()
        try:
            async with asyncio.timeout(LOAD_TIMEOUT):
                await self._source.load(loaded)
            access = _access(loaded)
        except Exception as error:  # The loaders let through whatever a bad file trips over.
            # They also quote whole entries, tokens and all.
            cause = " ".join(str(error).partition("/{")[0].split()).rstrip(".") or repr(error)
            raise UserError(f"cannot use {self._source}: {cause}; {self._source.fix}") from None
        named = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
        self._tls_files = [Path(path) for path in named if path]
        return access

    def _read_stamp(self) -> Stamp:
        return stamp(self._source.files() + self._tls_files)


def _access(loaded: Configuration) -> Access:
    tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # It refuses chains that Go accepts.
    if not loaded.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if loaded.cert_file:
        tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    server = loaded.host or ""
    if not server.startswith(("https://", "http://")):
        raise ValueError(f"server {server!r} is not an https:// URL")
    headers = {"User-Agent": "machine-approver", "Content-Type": "application/json"}
    if token := loaded.api_key.get("BearerToken", "").strip():
        if not token.isprintable():
            raise ValueError("the token has a line break or control character in it")
        headers["Authorization"] = token
    return Access(server, headers, tls, loaded.tls_server_name, loaded.proxy or proxy_for(server))
