"""Facts that no store holds. A rule asks for one by returning the question."""

from typing import Generic, TypeVar

from msgspec import Struct

from approver.model.egress import Ranges
from approver.model.node import Node
from approver.model.pkcs10 import Names

Answer = TypeVar("Answer")


class Question(Struct, Generic[Answer], frozen=True):
    pass


class LiveNode(Question[Node], frozen=True):
    """The Node, by a consistent read."""

    name: str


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
