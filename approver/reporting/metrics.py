"""The metrics that count outcomes. Those that show the present state are in `gauges.py`."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Histogram

from approver.engine.outcomes import Approved, EvaluationFailed, Outcome, WouldApprove
from approver.model.request import Kind, Request
from approver.rules.verdict import RuleName, RuleResult, Verdict

_DELAY_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 900, 3600)


class OutcomeMetrics:
    def __init__(self, registry: CollectorRegistry, server_time: Callable[[], float]) -> None:
        self._server_time = server_time
        self._approvals = Counter(
            "machine_approver_approvals",
            "Approvals written, by the rule that allowed them.",
            ["kind", "path"],
            registry=registry,
        )
        self._dry_run_approvals = Counter(
            "machine_approver_dry_run_approvals",
            "Approvals that --dry-run would have written.",
            ["kind", "path"],
            registry=registry,
        )
        self._second_keys = Counter(
            "machine_approver_second_keys",
            "Joins approved while another key's request for that node was live.",
            registry=registry,
        )
        self._faults = Counter(
            "machine_approver_decision_faults",
            "Evaluations of a node that ended in a bug of the approver instead of a verdict.",
            registry=registry,
        )
        self._delay = Histogram(
            "machine_approver_time_to_approval_seconds",
            "The time from the creation of a request to its approval.",
            ["kind"],
            buckets=_DELAY_BUCKETS,
            registry=registry,
        )
        for rule in RuleName:  # A series that first appears at 1 has no increase to alert on.
            self._approvals.labels(rule.kind, rule)
        for kind in Kind:
            self._delay.labels(kind)

    def on_outcome(self, outcome: Outcome) -> None:
        match outcome:
            case Approved(Verdict(request=request, result=RuleResult() as result)):
                self._approvals.labels(request.kind, result.rule).inc()
                self._delay.labels(request.kind).observe(self._time_since_creation(request))
                if result.other_key_requests:
                    self._second_keys.inc()
            case WouldApprove(Verdict(request=request, result=RuleResult() as result)):
                self._dry_run_approvals.labels(request.kind, result.rule).inc()
            case EvaluationFailed():
                self._faults.inc()

    def _time_since_creation(self, request: Request) -> float:
        # Timestamps have whole seconds. For a request that arrived by watch, our clock is finer.
        return max(time.monotonic() - request.first_seen, self._server_time() - request.created - 1)
