"""The fields of a kubeconfig. Those that the approver has no use for are listed as `Any`."""

from typing import Any, Literal

from msgspec import Struct, field


class EnvVar(Struct, frozen=True):
    name: str
    value: str = ""


class ExecConfig(Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProviderConfig(Struct, frozen=True):
    name: str = ""
    config: dict[str, Any] = {}


class NamedExtension(Struct, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterEntry(Struct, frozen=True, rename="kebab"):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False  # The client never asks for compression.
    extensions: tuple[NamedExtension, ...] = ()


class UserEntry(Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProviderConfig | None = None
    exec: ExecConfig | None = None
    extensions: Any = None


class ContextEntry(Struct, frozen=True):
    cluster: str
    user: str = ""
    namespace: Any = None  # A command looks for the approver's namespace, or takes it from -n.
    extensions: Any = None


class KubeconfigFile(Struct, frozen=True, rename="kebab"):
    """An entry is checked only when it is used, so a broken one does not block the others."""

    current_context: str = ""
    contexts: tuple[dict[str, Any], ...] = ()
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
