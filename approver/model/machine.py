"""A Machine, of either Machine API or Cluster API."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import product

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from approver.model.address import (
    DNS_TYPES,
    HOSTNAME,
    INTERNAL_DNS,
    IP_TYPES,
    Address,
    read_addresses,
    values,
)
from approver.model.fields import Json, dig, short_text, text, timestamp
from approver.model.machineset import Membership, read_membership
from approver.model.pkcs10 import Names

MACHINE_API = "machine.openshift.io"
CLUSTER_API = "cluster.x-k8s.io"

CLUSTER_LABELS = {
    MACHINE_API: "machine.openshift.io/cluster-api-cluster",
    CLUSTER_API: "cluster.x-k8s.io/cluster-name",
}
_FAILURE_FIELDS = (("errorReason",), ("failureReason",), ("deprecated", "v1beta1", "failureReason"))


class Machine(Struct, frozen=True, gc=False, kw_only=True):
    api_version: str
    namespace: str
    name: str
    uid: str
    version: str
    created: float
    addresses: tuple[Address, ...] = ()
    # One name at most, unless two copies of the Machine disagree.
    node_refs: tuple[str, ...] = ()
    provider_id: str = ""
    deleting: bool = False
    failed: bool = False
    membership: Membership | None = None
    # Which field is oddly typed, if one is: what we cannot read might have said no.
    defect: str = ""
    copies: tuple["Machine", ...] = ()  # What it was merged from, if it was.

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def is_live(self) -> bool:
        return not (self.deleting or self.failed)

    @property
    def mentions(self) -> list[str]:
        """Every name and address under which a decision may look for it."""
        return [*self.node_refs, *(address.value for address in self.addresses)]

    def has_name(self, name: str) -> bool:
        return name in values(self.addresses, INTERNAL_DNS, HOSTNAME)

    def lacks(self, names: Names) -> Names:
        """The SANs that are not among its addresses of a fitting type."""
        dns, ips = set(values(self.addresses, *DNS_TYPES)), set(values(self.addresses, *IP_TYPES))
        return replace(
            names,
            dns=tuple(name for name in names.dns if name not in dns),
            ips=tuple(ip for ip in names.ips if ip not in ips),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_machine(obj: Json) -> Machine:
    metadata, status = obj["metadata"], obj.get("status")
    node_ref = short_text(status, "nodeRef", "name")
    return Machine(
        api_version=sys.intern(text(obj, "apiVersion")),
        namespace=sys.intern(text(metadata, "namespace")),
        name=text(metadata, "name"),
        uid=text(metadata, "uid"),
        version=text(metadata, "resourceVersion"),
        created=timestamp(metadata, "creationTimestamp") or 0.0,
        addresses=read_addresses(obj),
        node_refs=(node_ref,) if node_ref else (),
        provider_id=short_text(obj, "spec", "providerID"),
        deleting=dig(metadata, "deletionTimestamp") is not None,
        failed=text(status, "phase") == "Failed"
        or any(dig(status, *path) for path in _FAILURE_FIELDS),
        membership=read_membership(obj),
        defect=_defect(obj),
    )


def cluster_of(obj: Json, group: str) -> str:
    label = text(obj, "metadata", "labels", CLUSTER_LABELS[group])
    return text(obj, "spec", "clusterName") or label


def merge_mirrors(machines: Iterable[Machine]) -> tuple[Machine, ...]:
    """Makes one Machine of those in different APIs that have the same providerID."""
    instances: defaultdict[str, defaultdict[str, list[Machine]]]
    instances = defaultdict(lambda: defaultdict(list))
    merged = []
    for machine in machines:
        if machine.provider_id:
            instances[machine.provider_id][machine.group].append(machine)
        else:
            merged.append(machine)
    for by_api in instances.values():
        # Two in one API stay two, and each takes on what its mirror says.
        merged += [reduce(_merge, copies) for copies in product(*by_api.values())]
    return tuple(merged)


def _merge(one: Machine, other: Machine) -> Machine:
    return replace(
        min(one, other, key=lambda copy: (copy.created, copy.uid)),
        copies=(one, other),
        addresses=tuple(dict.fromkeys(one.addresses + other.addresses)),
        node_refs=tuple(dict.fromkeys(one.node_refs + other.node_refs)),
        deleting=one.deleting or other.deleting,
        failed=one.failed or other.failed,
        defect=one.defect or other.defect,
    )


class _NodeRef(Struct):
    name: str

    def __post_init__(self) -> None:
        if not self.name:
            raise ValueError("Expected a name")


class _Status(Struct, rename="camel"):
    phase: str | None = None
    node_ref: _NodeRef | None = None


class _Spec(Struct, rename={"provider_id": "providerID"}):
    provider_id: str | None = None


class _Shape(Struct):
    spec: _Spec | None = None
    status: _Status | None = None


def _defect(obj: Json) -> str:
    try:
        msgspec.convert(obj, _Shape)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
