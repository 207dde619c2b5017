"""Facts that no cache holds. A rule asks for one, and the decision returns the question."""

from enum import StrEnum
from typing import Generic, TypeVar

from msgspec import Struct

from approver.model.egress import Ranges
from approver.model.host import Host
from approver.model.node import Node
from approver.model.pkcs10 import Names

PROBE_INTERVAL = 10

Answer = TypeVar("Answer")


class Question(Struct, Generic[Answer], frozen=True):
    pass


class LiveRead(Question[Answer], frozen=True):
    """A consistent read from the API server. An approval that uses it must be sent within 2 s.

    So a worker waits for it. Every other kind of question is answered in the background.
    """


class LiveNode(LiveRead[Node], frozen=True):
    name: str


class LiveLease(LiveRead[float], frozen=True):
    """The same read as NodeLease, but repeated just before the approval."""

    name: str


class LiveHost(LiveRead[Host], frozen=True):
    kind: str
    api_version: str
    namespace: str
    name: str

    @classmethod
    def of(cls, host: Host) -> "LiveHost":
        return cls(host.kind, host.api_version, host.namespace, host.name)


class NodeLease(Question[float], frozen=True):
    """When the Node's Lease was last renewed. Absent if we may not read it."""

    name: str


class JoinToken(Question[str], frozen=True):
    """The ID of the join token in a KubeadmConfig, which is empty if it has none."""

    kind: str
    namespace: str
    config: str


class TokenHolders(Struct, frozen=True):
    by_id: dict[str, dict[str, str]]  # The uids and names of the Machines that have the token.
    configs: frozenset[tuple[str, str]]  # Those that were read, each with its Machine's uid.
    read_until: float  # On the monotonic clock.


class AllJoinTokens(Question[TokenHolders], frozen=True):
    """Those of all the cluster's Machines, live or not. One answer serves a whole burst."""

    kind: str


class CaughtUp(Question[None], frozen=True):
    """Answered once a new watch has brought every earlier request into the cache."""


class TcpProbe(Question[float], frozen=True):
    """Since when, on the monotonic clock, the port has accepted each of our TCP connections."""

    ip: str
    port: int

    def __str__(self) -> str:
        return f"{self.ip} port {self.port}"


class Handshake(StrEnum):
    """How a TLS handshake ended. Each value completes a sentence about the host."""

    NO_ANSWER = "does not answer"
    INTERNAL_ERROR = "answers as a kubelet without a certificate"  # With that TLS alert.
    OTHER_FAILURE = "accepts the connection, but does not answer as a new kubelet does"
    NODE_CERTIFICATE = "shows a node's certificate"
    OTHER_CERTIFICATE = "shows a certificate that is not a node's"


class Handshakes(Struct, frozen=True):
    """The times are on the monotonic clock."""

    last: Handshake
    since: float  # Since when each of our handshakes has ended in that way.
    showed_certificate_at: float  # Minus infinity if it has not, since we began to probe.


class TlsProbe(Question[Handshakes], frozen=True):
    ip: str
    port: int
    node: str  # The node that is joining.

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
    node: str = ""  # The node that asks for the name.


class MatchNames(Question[frozenset[str]], frozen=True):
    """Those of the names that match one of the patterns, by Python's `re`."""

    patterns: tuple[str, ...]
    names: tuple[str, ...]
    node: str  # The node that asks for the names.
