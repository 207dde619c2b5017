"""Honours HTTPS_PROXY and NO_PROXY as Go does, where Python's own rules would not."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(server: str) -> str | None:
    url, proxies = urlsplit(server), getproxies()
    proxy, host = proxies.get(url.scheme), url.hostname or ""
    # OpenShift exempts the API server's address by range.
    ranges = ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]
    if not proxy or host == "localhost" or proxy_bypass(url.netloc) or _within(host, ranges):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _within(host: str, ranges: list[str]) -> bool:
    for written in ranges:
        with suppress(ValueError):  # One or the other is a name.
            if ip_address(host) in ip_network(written.strip(), strict=False):
                return True
    return False
