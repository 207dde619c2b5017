"""Chooses a proxy from HTTPS_PROXY and NO_PROXY by Go's rules, which differ from Python's."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL

HTTP_SCHEMES = ("http", "https")
SOCKS_SCHEMES = ("socks5", "socks5h")  # With either, the proxy resolves the server's name.

_NEVER_PROXIED = ("127.0.0.0/8", "::1")


def proxy_for(server: URL) -> URL | None:
    variable = f"{server.scheme.upper()}_PROXY"
    proxy, host = _environment(variable), server.raw_host or ""
    exempt = [*_NEVER_PROXIED, *_environment("NO_PROXY").lower().split(",")]
    if not proxy or host == "localhost":
        return None
    if any(_matches(entry.strip(), host, server.port) for entry in exempt):
        return None
    return parse_url(proxy if "://" in proxy else f"http://{proxy}", variable)


def parse_url(written: str, field: str) -> URL:
    """The error does not quote the URL, which may hold a password."""
    with suppress(ValueError):
        if (url := URL(written)).scheme and url.host:
            return url
    raise ValueError(f"{field} is not a URL such as https://HOST:PORT")


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _matches(entry: str, host: str, port: int | None) -> bool:
    if entry == "*":
        return True
    name, colon, wanted_port = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):  # It has no port, or is bare IPv6.
        name, wanted_port = entry, ""
    if not name or wanted_port not in ("", str(port)):
        return False
    with suppress(ValueError):  # One or the other is a name.
        return ip_address(host) in ip_network(name.strip("[]"), strict=False)
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")
