"""Events on CSRs, for `kubectl describe csr`. They are a courtesy: no approval waits for one."""

import asyncio
import time
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple, NoReturn

import structlog
from cachetools import TTLCache
from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter

from approver.cluster.permit import OffDutyError, Permit
from approver.controller.messages import as_message
from approver.kube.client import Client
from approver.kube.errors import FORBIDDEN_BACKOFF, KubeError, has_code
from approver.kube.resource import Resource
from approver.model.duration import MINUTE
from approver.model.fields import Json, format_time
from approver.model.request import Request
from approver.rules.reasons import Reason

# The API server takes Events about a cluster-scoped object in no namespace of ours.
EVENTS = Resource("events", "", "v1", "default")

INTERVAL = 0.5  # Between any two.
MAX_QUEUED = 1000  # Of those that matter, and as many of the rest.
MAX_IN_A_ROW, REST = 5, 5 * MINUTE  # For each node.
REPEAT_AFTER = 50 * MINUTE  # The API server drops an Event after an hour.
REST_AFTER_ERROR = 5.0
MAX_MESSAGE = 1024
_REMEMBERED = 20_000
_APPROVALS = (Reason.APPROVED, Reason.SECOND_KEY)
_NORMAL = (Reason.APPROVED, Reason.SETTLING)

log = structlog.get_logger()


class Note(Struct, frozen=True):
    request: Request
    reason: Reason
    message: str
    matters: bool

    @property
    def gist(self) -> int:
        return hash((self.reason, self.message))


class _Queued(NamedTuple):
    note: Note
    due: float


class Outbox:
    """Which Event is next. What finds no room is offered again by its node's next decision."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # By whether they matter, then by the request's uid. Only the latest verdict is kept.
        self._queued: dict[bool, dict[str, _Queued]] = {True: {}, False: {}}
        self._written = TTLCache[str, int](_REMEMBERED, REPEAT_AFTER, clock)
        self._in_a_row = TTLCache[tuple[str, bool], int](_REMEMBERED, REST, clock)

    def offer(self, note: Note, delay: float = 0.0) -> None:
        uid, queued = note.request.uid, self._queued[note.matters]
        if uid in queued and queued[uid].note.gist == note.gist:
            return
        self._remove(note.request)
        if self._written.get(uid) == note.gist:
            return
        if len(queued) < MAX_QUEUED:
            queued[uid] = _Queued(note, self._clock() + delay)

    def withdraw_wait(self, request: Request) -> None:
        """A wait that is over is no news any more. An approval still is."""
        queued = self._queued[True].get(request.uid)
        if queued is None or queued.note.reason not in _APPROVALS:
            self._remove(request)

    def has_told_of(self, request: Request) -> bool:
        return request.uid in self._written

    def take(self) -> Note | None:
        now = self._clock()
        for note, due in chain(self._queued[True].values(), self._queued[False].values()):
            if due <= now and self._in_a_row.get(_speaker(note), 0) < MAX_IN_A_ROW:
                self._remove(note.request)
                return note
        return None

    def mark_written(self, note: Note) -> None:
        self._written[note.request.uid] = note.gist
        again = self._queued[note.matters].get(note.request.uid)
        if again and again.note.gist == note.gist:  # Its node was decided during the write.
            self._remove(note.request)
        self._in_a_row[_speaker(note)] = self._in_a_row.get(_speaker(note), 0) + 1

    def clear(self) -> None:
        for queued in self._queued.values():
            queued.clear()

    def _remove(self, request: Request) -> None:
        for queued in self._queued.values():
            queued.pop(request.uid, None)


def _speaker(note: Note) -> tuple[str, bool]:
    """A stranger who uses a node's name must not use up that node's Events."""
    return note.request.node, note.matters


class Recorder:
    def __init__(self, outbox: Outbox, permit: Permit, registry: CollectorRegistry) -> None:
        self._outbox, self._permit = outbox, permit
        self._was_forbidden, self._refusals = False, 0
        events = Counter(
            "machine_approver_events",
            "Events on CSRs, by whether the API server took them.",
            ["outcome"],
            registry=registry,
        )
        self._written, self._failed = events.labels("written"), events.labels("failed")

    async def run(self, workload: Client) -> NoReturn:
        async with workload.apart() as client:  # They take no turn from an approval.
            while True:
                await asyncio.sleep(INTERVAL)
                if note := self._outbox.take():
                    await self._record(client, note, workload.clock.now())

    async def _record(self, client: Client, note: Note, now: float) -> None:
        try:
            await client.write("POST", EVENTS.path(), _event(note, now), self._permit.require_lead)
        except OffDutyError:
            pass
        except KubeError as error:
            self._failed.inc()
            await asyncio.sleep(self._rest_after(error))
        else:
            self._refusals = 0
            self._written.inc()
            self._outbox.mark_written(note)

    def _rest_after(self, error: KubeError) -> float:
        if not has_code(error, 403):
            log.debug("event not written", problem=str(error))
            return max(REST_AFTER_ERROR, error.retry_after)
        if not self._was_forbidden:
            self._was_forbidden = True
            log.warning("missing right", create="default/events", so="CSRs get no Events")
        self._refusals += 1
        return FORBIDDEN_BACKOFF.delay(self._refusals)


def _event(note: Note, now: float) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": "machine-approver-"},  # A CSR's name may be no name for it.
        "involvedObject": {
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "name": note.request.name,
            "uid": note.request.uid,
        },
        "type": "Normal" if note.reason in _NORMAL else "Warning",
        "reason": note.reason.value,
        "message": as_message(note.message, MAX_MESSAGE),
        "source": {"component": "machine-approver"},
        "firstTimestamp": format_time(now),
        "lastTimestamp": format_time(now),
        "count": 1,
    }
