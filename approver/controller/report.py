"""Turns outcomes into log lines, counts and Events, and remembers who is waiting."""

import time
from collections.abc import Callable, Iterator

import structlog
from cachetools import LRUCache
from prometheus_client import CollectorRegistry, Counter, Histogram

from approver.cluster.writer import audit_record
from approver.controller.events import Note, Outbox
from approver.model.fields import format_time
from approver.model.request import Kind, Request
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, Finding, Path, Verdict, Wait, listing

MAX_DETAIL = 2000
EVENT_AFTER = 10.0  # In a scale-up nearly every node waits for a moment, and that is no news.

_UNREMARKABLE = (Reason.APPROVED, Reason.ISSUING, Reason.DRY_RUN)
_DELAY_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 900, 3600)

log = structlog.get_logger()


class Report:
    def __init__(
        self, registry: CollectorRegistry, server_time: Callable[[], float], outbox: Outbox
    ) -> None:
        self._server_time, self._outbox = server_time, outbox
        self._waits: dict[str, list[Wait]] = {}
        self._told: dict[str, set[int]] = {}  # Per node, what its last lines said.
        self._rehearsed = LRUCache[str, bool](maxsize=100_000)
        self._approvals = Counter(
            "machine_approver_approvals",
            "Approvals written, by the rule that allowed them.",
            ["kind", "path"],
            registry=registry,
        )
        self._rehearsals = Counter(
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
            "Decisions that ended in a fault of ours, and not in a verdict.",
            registry=registry,
        )
        self._delay = Histogram(
            "machine_approver_time_to_approval_seconds",
            "From the creation of a request to its approval.",
            ["kind"],
            buckets=_DELAY_BUCKETS,
            registry=registry,
        )
        for path in Path:  # A series that appears at 1 has no increase to alert on.
            self._approvals.labels(path.kind, path)
        for kind in Kind:
            self._delay.labels(kind)

    def waits(self) -> Iterator[Wait]:
        return (wait for waits in self._waits.values() for wait in waits)

    def clear(self) -> None:
        """Only the leader knows who waits."""
        self._waits.clear()
        self._told.clear()
        self._outbox.clear()

    def fault(self, node: str) -> None:
        """Call it while the exception is being handled."""
        self._faults.inc()
        log.exception("cannot decide", node=node)

    def approved(self, verdict: Verdict) -> None:
        request, finding = verdict.request, verdict.finding
        assert finding is not None
        self._approvals.labels(request.kind, finding.path).inc()
        # Timestamps have whole seconds. For a request that we saw arrive, our own clock is finer.
        delay = max(time.monotonic() - request.seen, self._server_time() - request.created - 1)
        self._delay.labels(request.kind).observe(delay)
        if finding.second_keys:
            self._second_keys.inc()
            log.warning(
                "second key",
                node=request.node,
                csr=request.name,
                reason=Reason.SECOND_KEY.value,
                others=[other.name for other in finding.second_keys],
                next_step=Reason.SECOND_KEY.next_step,
            )
        # The CSR's own condition tells of a plain approval, and an Event would double the writes.
        if (
            finding.second_keys
            or finding.path is Path.RECOVERY
            or self._outbox.has_told_of(request)
        ):
            self._outbox.offer(_approval_note(request, finding))

    def withheld(self, verdict: Verdict, objection: Check) -> None:
        request, finding = verdict.request, verdict.finding
        assert finding is not None
        if objection.reason is Reason.DRY_RUN and request.uid not in self._rehearsed:
            self._rehearsed[request.uid] = True
            self._rehearsals.labels(request.kind, finding.path).inc()
            log.info("would approve", **audit_record(verdict))

    def decided(self, node: str, waits: list[Wait], is_final: bool) -> None:
        """Tells what is news. While a decision awaits an answer, the one before it stands."""
        if waits and not is_final:
            self._waits.setdefault(node, waits)
            return
        remarkable = [wait for wait in waits if wait.verdict.reason not in _UNREMARKABLE]
        self._note(self._waits.pop(node, []), remarkable)
        told = self._told.pop(node, set())
        now = {_gist(wait): wait for wait in remarkable}
        for gist, wait in now.items():
            if gist not in told:
                _log_wait(wait)
        if waits:
            self._waits[node], self._told[node] = waits, set(now)

    def _note(self, before: list[Wait], remarkable: list[Wait]) -> None:
        current = {wait.verdict.request.uid for wait in remarkable}
        for wait in before:
            if wait.verdict.request.uid not in current:
                self._outbox.withdraw_wait(wait.verdict.request)
        for wait in remarkable:
            self._outbox.offer(_wait_note(wait), wait.since + EVENT_AFTER - self._server_time())


def _wait_note(wait: Wait) -> Note:
    verdict, request = wait.verdict, wait.verdict.request
    # The next step comes before the detail, which may be cut short.
    message = f"{request.node} waits for a {request.kind} certificate. {verdict.reason.next_step}"
    if detail := verdict.detail[:MAX_DETAIL]:
        message += f" Failed: {detail}"
    return Note(request, verdict.reason, message, wait.matters)


def _approval_note(request: Request, finding: Finding) -> Note:
    message = f"Approved for {request.node} under the {finding.path} rule."
    if not finding.second_keys:
        return Note(request, Reason.APPROVED, f"{message} {finding.evidence}".strip(), matters=True)
    others = listing(other.name for other in finding.second_keys)
    message += f" {Reason.SECOND_KEY.next_step} Also live: {others}"
    return Note(request, Reason.SECOND_KEY, message, matters=True)


def _gist(wait: Wait) -> int:
    verdict = wait.verdict
    return hash((verdict.request.kind, wait.from_stranger, verdict.reason, *verdict.failures))


def _log_wait(wait: Wait) -> None:
    verdict, request = wait.verdict, wait.verdict.request
    (log.warning if wait.matters else log.info)(
        "waiting",
        node=request.node,
        kind=request.kind.value,
        csr=request.name,
        reason=verdict.reason.value,
        since=format_time(wait.since),
        detail=verdict.detail[:MAX_DETAIL],
        next_step=verdict.reason.next_step,
    )
