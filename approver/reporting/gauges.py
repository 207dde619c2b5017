"""The metrics that are computed at each scrape. No label holds a node's name."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from approver.engine.engine import Engine
from approver.kube.client import Client
from approver.model.duration import HOUR
from approver.model.request import Kind, Request, State
from approver.reporting.waiting_nodes import WaitingNodes
from approver.rules.requesters import BOOTSTRAPPER
from approver.rules.shape import NODES_GROUP

MAX_PENDING_HEADROOM = 100


@dataclass(frozen=True, eq=False)
class Gauges(Collector):
    engine: Engine
    waiting: WaitingNodes
    clients: Mapping[str, Client]  # By the value of the label `cluster`.
    is_config_rejected: Callable[[], bool]

    def collect(self) -> Iterator[Metric]:
        yield from self._openshift_gauges()
        yield from self._waits()
        yield from self._controller()
        yield from self._api()

    def _openshift_gauges(self) -> Iterator[Metric]:
        """The two that cluster-machine-approver exports."""
        state, cutoff = self.engine.cluster.state, self.engine.cluster.now().server - HOUR
        yield GaugeMetricFamily(
            "mapi_current_pending_csr",
            "Node CSRs that are pending and under an hour old.",
            sum(
                each.created > cutoff and _counts_as_pending(each) for each in state.requests.all()
            ),
        )
        yield GaugeMetricFamily(
            "mapi_max_pending_csr",
            "The larger of Machines and Nodes, plus 100. It limits nothing here.",
            max(sum(map(len, state.host_stores)), len(state.nodes)) + MAX_PENDING_HEADROOM,
        )

    def _waits(self) -> Iterator[Metric]:
        nodes = defaultdict[tuple[str, ...], set[str]](set)  # One node may ask under many names.
        oldest: dict[tuple[str, ...], float] = {}
        now = self.engine.cluster.now().server
        for wait in self.waiting:
            labels = (wait.verdict.request.kind, wait.verdict.reason, str(wait.is_alerting).lower())
            nodes[labels].add(wait.node)
            oldest[labels] = max(oldest.get(labels, 0), now - wait.since)
        counts = {labels: len(each) for labels, each in nodes.items()}
        names = ["kind", "reason", "known"]
        yield _gauge("waiting_nodes", "Nodes that wait for a certificate.", names, counts)
        yield _gauge("oldest_wait_seconds", "The longest wait among those nodes.", names, oldest)

    def _controller(self) -> Iterator[Metric]:
        gate = self.engine.gate
        for name, meaning, value in (
            ("leader", "1 if this replica is the leader.", gate.may_write()),
            ("dry_run", "1 with --dry-run, which never leads.", gate.dry_run),
            ("paused", "1 while approvals are paused.", self.engine.pause.exists),
            (
                "config_rejected",
                "1 while the config file is not the one in use.",
                self.is_config_rejected(),
            ),
            (
                "audit_log_blocked",
                "1 while the log cannot be written, so that nothing is approved.",
                gate.log_sink.problem() is not None,
            ),
            ("queue_depth", "Nodes that wait for a worker.", len(self.engine.queue)),
            ("tasks", "Tasks on the event loop.", len(asyncio.all_tasks())),
        ):
            yield _gauge(name, meaning, [], {(): value})
        yield CounterMetricFamily(
            "machine_approver_queue_retries",
            "Nodes requeued after an error.",
            self.engine.queue.retries,
        )
        yield CounterMetricFamily(
            "machine_approver_log_lines_dropped",
            "Log lines that found the buffer full. An audit line is never among them.",
            gate.log_sink.dropped,
        )

    def _api(self) -> Iterator[Metric]:
        now, watched = time.monotonic(), self.engine.reported_stores
        fresh = {(store.name,): store.stale_reason(now) is None for store in watched}
        yield _gauge("watch_fresh", "1 if decisions can rely on the store.", ["resource"], fresh)
        ages = {(each.name,): now - each.synced_at for each in watched if each.synced_at}
        yield _gauge("watch_age_seconds", "The age of the store's last proof.", ["resource"], ages)
        requests = CounterMetricFamily(
            "machine_approver_api_requests",
            "Requests to the API server, by status code, or `error` if no reply came.",
            labels=["cluster", "method", "code"],
        )
        for cluster, client in self.clients.items():
            for labels, count in client.replies.items():
                requests.add_metric([cluster, *labels], count)
        yield requests


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"machine_approver_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def _counts_as_pending(request: Request) -> bool:
    if request.state is not State.PENDING:
        return False
    if request.kind is Kind.CLIENT:
        return request.requester == BOOTSTRAPPER
    return NODES_GROUP in request.groups
