"""The egress IPs that OpenShift's two network plug-ins give to nodes."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network

from msgspec import Struct

from approver.model.address import parse_ip
from approver.model.fields import Json, items, text

SDN = "OpenShiftSDN"
OVN = "OVNKubernetes"

Ranges = tuple[IPv4Network | IPv6Network, ...]


class EgressIP(Struct, frozen=True, gc=False):
    uid: str
    version: str
    assigned: tuple[tuple[str, str], ...]  # Pairs of a node's name and an address.

    def ranges(self, node: str) -> Ranges:
        return _ranges(parse_ip(ip) for holder, ip in self.assigned if holder == node)


def read_egress_ip(obj: Json) -> EgressIP:
    metadata = obj["metadata"]
    assigned = tuple(
        (text(entry, "node"), text(entry, "egressIP")) for entry in items(obj, "status", "items")
    )
    return EgressIP(text(metadata, "uid"), text(metadata, "resourceVersion"), assigned)


def read_host_subnet(obj: Json) -> Ranges:
    ips = [parse_ip(text(ip)) for ip in items(obj, "egressIPs")]
    return _ranges([*ips, *map(text, items(obj, "egressCIDRs"))])


def _ranges(written: Iterable[str | None]) -> Ranges:
    ranges = []
    for each in filter(None, written):
        with suppress(ValueError):  # What cannot be read allows nothing.
            ranges.append(ip_network(each, strict=False))
    return tuple(ranges)
