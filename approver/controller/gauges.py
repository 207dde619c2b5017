"""Metrics that are read off the controller at each scrape. No label takes a node's name."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from approver.cluster.live import LiveCluster
from approver.cluster.permit import Permit
from approver.controller.configfile import ConfigFile
from approver.controller.report import Report
from approver.model.duration import HOUR
from approver.model.request import Kind, Request, State
from approver.rules.requesters import BOOTSTRAPPER
from approver.rules.shape import NODES_GROUP
from approver.runtime.queue import WorkQueue
from approver.runtime.store import Store

INCUMBENT_HEADROOM = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Gauges(Collector):
    cluster: LiveCluster
    watched: Sequence[Store[Any]]
    queue: WorkQueue
    report: Report
    permit: Permit
    config: ConfigFile

    def collect(self) -> Iterator[Metric]:
        yield from self._incumbent()
        yield from self._waits()
        yield from self._controller()
        yield from self._api()

    def _incumbent(self) -> Iterator[Metric]:
        state, cutoff = self.cluster.state, self.cluster.now().server - HOUR
        yield GaugeMetricFamily(
            "mapi_current_pending_csr",
            "Node CSRs that are pending and under an hour old.",
            sum(each.created > cutoff and _incumbent_counts(each) for each in state.requests.all()),
        )
        yield GaugeMetricFamily(
            "mapi_max_pending_csr",
            "The larger of Machines and Nodes, plus 100. It limits nothing here.",
            max(sum(map(len, state.machines.values())), len(state.nodes)) + INCUMBENT_HEADROOM,
        )

    def _waits(self) -> Iterator[Metric]:
        counts: Counter[tuple[str, ...]] = Counter()
        oldest: dict[tuple[str, ...], float] = {}
        now = self.cluster.now().server
        for wait in self.report.waits():
            labels = (wait.verdict.request.kind, wait.verdict.reason, str(wait.matters).lower())
            counts[labels] += 1
            oldest[labels] = max(oldest.get(labels, 0), now - wait.since)
        names = ["kind", "reason", "known"]
        yield _gauge("waiting_nodes", "Nodes that wait for a certificate.", names, counts)
        yield _gauge("oldest_wait_seconds", "How long the longest of them has.", names, oldest)

    def _controller(self) -> Iterator[Metric]:
        permit = self.permit
        for name, meaning, value in (
            ("leader", "1 if this replica leads.", permit.leads()),
            ("dry_run", "1 with --dry-run, which never leads.", permit.dry_run),
            ("paused", "1 while the emergency stop is in place.", permit.pause.exists),
            (
                "config_rejected",
                "1 while the config file is not the one in use.",
                self.config.rejected,
            ),
            (
                "audit_log_blocked",
                "1 while the log cannot be written, so that nothing is approved.",
                permit.log_sink.problem() is not None,
            ),
            ("queue_depth", "Nodes that wait for a worker.", len(self.queue)),
            ("tasks", "Tasks on the event loop.", len(asyncio.all_tasks())),
        ):
            yield _gauge(name, meaning, [], {(): value})
        yield CounterMetricFamily(
            "machine_approver_queue_retries", "Nodes put back after an error.", self.queue.retries
        )
        yield CounterMetricFamily(
            "machine_approver_log_lines_dropped",
            "Log lines that found the buffer full. An audit line is never among them.",
            permit.log_sink.dropped,
        )

    def _api(self) -> Iterator[Metric]:
        now = time.monotonic()
        fresh = {(store.name,): store.doubt(now) is None for store in self.watched}
        yield _gauge("watch_fresh", "1 if decisions can rely on the store.", ["resource"], fresh)
        ages = {(each.name,): now - each.confirmed_at for each in self.watched if each.confirmed_at}
        yield _gauge("watch_age_seconds", "The age of the store's last proof.", ["resource"], ages)
        requests = CounterMetricFamily(
            "machine_approver_api_requests",
            "Requests to the API server, by status code, or `error` if no reply came.",
            labels=["cluster", "method", "code"],
        )
        clients = {"workload": self.cluster.workload, "management": self.cluster.management}
        for cluster, client in clients.items():
            for labels, count in client.replies.items():
                requests.add_metric([cluster, *labels], count)
        yield requests


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"machine_approver_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def _incumbent_counts(request: Request) -> bool:
    if request.state is not State.PENDING:
        return False
    if request.kind is Kind.CLIENT:
        return request.requester == BOOTSTRAPPER
    return NODES_GROUP in request.groups
