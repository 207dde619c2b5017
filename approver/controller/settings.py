"""What the command line tells the controller."""

from dataclasses import dataclass
from pathlib import Path

from approver.cluster.live import Target
from approver.controller.tls import TlsSettings
from approver.kube.lease import Election


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    target: Target
    config: Path | None
    namespace: str  # Of the Lease and of the emergency stop.
    election: Election | None
    dry_run: bool
    dial_loopback: bool
    workers: int
    qps: float
    burst: int
    listen: tuple[str, int] | None  # An empty host is every interface.
    tls: TlsSettings | None
    probe_socket: Path | None
    release_version: str | None  # None leaves the ClusterOperator alone.
