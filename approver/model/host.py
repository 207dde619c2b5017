"""A record which says that a node with certain names and addresses should exist.

A Machine is such a record. The rules know only this class, so they treat every kind alike.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import product
from typing import ClassVar, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from approver.model.address import (
    DNS_TYPES,
    HOSTNAME,
    INTERNAL_DNS,
    IP_TYPES,
    Address,
    Names,
    values,
)


class Host(Struct, frozen=True, gc=False, kw_only=True):
    kind: ClassVar[str] = "Host"  # What messages call it. Each host source has its own kind.

    name: str
    uid: str
    version: str
    api_version: str = ""
    namespace: str = ""
    # A join must be requested within `nodeClientCert.window` of this time. With None, it never is.
    created: float | None = None
    addresses: tuple[Address, ...] = ()
    unreadable_addresses: tuple[str, ...] = ()  # Only `explain` uses them.
    # The Node that it is linked to. There are two only if its copies disagree.
    node_refs: tuple[str, ...] = ()
    provider_id: str = ""
    # Only for Cluster API. Its own name and its infrastructureRef's, which count as the node's name
    # if joins are bound to tokens, and the KubeadmConfig that has its token.
    object_names: tuple[str, ...] = ()
    bootstrap_config: str = ""
    control_plane: bool = False  # By a Machine's labels, or the inventory's `controlPlane`.
    deleting: bool = False
    failed: bool = False
    # Names a field that cannot be read. Such a host vouches for nothing.
    defect: str = ""
    copies: tuple["Host", ...] = ()  # The objects that it was merged from, if there are several.

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def objects(self) -> tuple["Host", ...]:
        """Its copies, or else itself."""
        return self.copies or (self,)

    @property
    def is_usable(self) -> bool:
        """The manual calls such a Machine live."""
        return not (self.deleting or self.failed)

    @property
    def lookup_keys(self) -> list[str]:
        """Every name and address by which a rule may look it up."""
        return [*self.node_refs, *(address.value for address in self.addresses)]

    def has_name(self, name: str, or_as_object_name: bool = False) -> bool:
        is_listed = name in values(self.addresses, INTERNAL_DNS, HOSTNAME)
        return is_listed or (or_as_object_name and name in self.object_names)

    def has_internal_dns(self, name: str) -> bool:
        return Address(INTERNAL_DNS, name) in self.addresses

    def lacks(self, names: Names) -> Names:
        """The SANs that are not among its addresses of the matching type."""
        dns, ips = set(values(self.addresses, *DNS_TYPES)), set(values(self.addresses, *IP_TYPES))
        return replace(
            names,
            dns=tuple(name for name in names.dns if name not in dns),
            ips=tuple(ip for ip in names.ips if ip not in ips),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


H = TypeVar("H", bound=Host)


def merge_copies(hosts: Iterable[H]) -> tuple[H, ...]:
    """Merges hosts of different APIs that have the same providerID: OpenShift mirrors Machines."""
    instances: defaultdict[str, defaultdict[str, list[H]]]
    instances = defaultdict(lambda: defaultdict(list))
    merged = []
    for host in hosts:
        if host.provider_id:
            instances[host.provider_id][host.group].append(host)
        else:
            merged.append(host)
    for by_api in instances.values():
        # Two hosts of the same API stay two. Each is merged with the copy from the other API.
        merged += [reduce(_merge, copies) for copies in product(*by_api.values())]
    return tuple(merged)


def _merge(one: H, other: H) -> H:
    return replace(
        min(one, other, key=lambda copy: (copy.created or 0, copy.uid)),
        copies=(one, other),
        addresses=tuple(dict.fromkeys(one.addresses + other.addresses)),
        unreadable_addresses=one.unreadable_addresses + other.unreadable_addresses,
        node_refs=tuple(dict.fromkeys(one.node_refs + other.node_refs)),
        object_names=one.object_names + other.object_names,
        control_plane=one.control_plane or other.control_plane,
        deleting=one.deleting or other.deleting,
        failed=one.failed or other.failed,
        defect=one.defect or other.defect,
    )
