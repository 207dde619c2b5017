"""Names and addresses, normalized so that they can be compared."""

import re
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

from msgspec import Struct

from approver.model.fields import items, text

INTERNAL_DNS = "InternalDNS"
INTERNAL_IP = "InternalIP"
HOSTNAME = "Hostname"
DNS_TYPES = (INTERNAL_DNS, "ExternalDNS", HOSTNAME)
IP_TYPES = (INTERNAL_IP, "ExternalIP")
MAX_ADDRESSES = 256  # The same as the limit on SANs in one request.

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_LONGEST_NAME = 253


class Address(Struct, frozen=True, gc=False):
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


def is_node_name(name: str) -> bool:
    return len(name) <= _LONGEST_NAME and _SUBDOMAIN.fullmatch(name) is not None


def fold_case(name: str) -> str:
    # str.lower() would turn the Kelvin sign into "k"; bytes.lower() knows ASCII only.
    return name.encode(errors="replace").lower().decode()


def canonical_ip(address: IPv4Address | IPv6Address) -> str:
    return str(getattr(address, "ipv4_mapped", None) or address)


def parse_ip(written: str) -> str | None:
    try:
        # A zone means nothing on another host, and Python would take any text for one.
        return None if "%" in written else canonical_ip(ip_address(written))
    except ValueError:
        return None


def is_dialable(ip: str, dial_loopback: bool) -> bool:
    """Whether the address names one host, the same one wherever the approver runs."""
    address = ip_address(ip)
    if address.is_loopback:  # With hostNetwork, the kubelet of the approver's node would answer.
        return dial_loopback
    return not (address.is_link_local or address.is_unspecified or address.is_multicast)


def read_addresses(owner: object) -> tuple[Address, ...]:
    """Reads `status.addresses`. Invalid entries, and those over the limit, are left out."""
    return tuple(_readable(owner))


def _readable(owner: object) -> Iterator[Address]:
    for entry in items(owner, "status", "addresses")[:MAX_ADDRESSES]:
        kind, written = text(entry, "type"), text(entry, "address")
        value = parse_ip(written) if kind in IP_TYPES else fold_case(written.removesuffix("."))
        if kind == HOSTNAME and ":" in written:  # It may be an IPv6 address, in any spelling.
            value = parse_ip(written) or value
        if value and len(value) <= _LONGEST_NAME and kind in DNS_TYPES + IP_TYPES:
            yield Address(sys.intern(kind), value)


def values(addresses: tuple[Address, ...], *types: str) -> list[str]:
    return [address.value for address in addresses if address.type in types]
