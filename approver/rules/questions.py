"""Facts that no store holds. A rule asks for one by returning the question."""

from typing import Generic, TypeVar

from msgspec import Struct

from approver.model.egress import Ranges
from approver.model.machine import Machine
from approver.model.node import Node
from approver.model.pkcs10 import Names

KNOCK_EVERY = 10

Answer = TypeVar("Answer")


class Question(Struct, Generic[Answer], frozen=True):
    pass


class LiveRead(Question[Answer], frozen=True):
    """A consistent read, on which a write may rest for two seconds."""


class LiveNode(LiveRead[Node], frozen=True):
    name: str


class LiveLease(LiveRead[float], frozen=True):
    """As NodeLease."""

    name: str


class LiveMachine(LiveRead[Machine], frozen=True):
    api_version: str
    namespace: str
    name: str


class NodeLease(Question[float], frozen=True):
    """When the Node's Lease was last renewed. Absent if we may not read it."""

    name: str


class CaughtUp(Question[None], frozen=True):
    """Answered once the store has every request filed before, by way of a new connection."""


class Knock(Question[float], frozen=True):
    """Since when, on the monotonic clock, the port has accepted each of our TCP connections."""

    ip: str
    port: int

    def __str__(self) -> str:
        return f"{self.ip} port {self.port}"


class Certificate(Struct, frozen=True):
    names: Names
    expires: float


class ServedCertificate(Question[Certificate], frozen=True):
    """What the kubelet presents, provided that it is valid for `ip` and chains to the bundle."""

    ip: str
    port: int
    ca_bundle: str


class NetworkType(Question[str], frozen=True):
    """`status.networkType` of Network `cluster`."""


class HostSubnet(Question[Ranges], frozen=True):
    """The `egressIPs` and `egressCIDRs` of the HostSubnet named after the node."""

    name: str


class ApiServiceIPs(Question[frozenset[str]], frozen=True):
    """The addresses of Service `default/kubernetes`. Absent if we may not read it."""


class Resolve(Question[frozenset[str]], frozen=True):
    """The addresses that DNS gives for the name."""

    name: str
    node: str = ""  # Whose request has the name.


class MatchNames(Question[frozenset[str]], frozen=True):
    """Those of the names that match one of the patterns, by Python's `re`."""

    patterns: tuple[str, ...]
    names: tuple[str, ...]
    node: str  # Whose request has the names.
