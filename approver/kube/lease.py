"""Leader election on a Lease, by client-go's protocol, so that Go replicas and ours exclude each
other.

It does not fence: a write that was sent in time can still land late. What it promises is that
`is_leader()` turns false at least `lease_duration - renew_deadline` before anyone else may take
over, as long as monotonic clocks run at about the same rate. Timestamps in the Lease are never
compared with a clock.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NoReturn

from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.decoding import Json
from approver.kube.errors import KubeError, UnreachableError, has_code
from approver.kube.resource import Resource
from approver.runtime.error_tracker import ErrorTracker
from approver.runtime.log import log
from approver.runtime.tasks import set_within

RETRY_AFTER_ERROR = 2.0
RELEASE_TIMEOUT = 5.0


@dataclass(frozen=True, slots=True)
class Election:
    namespace: str
    name: str
    identity: str
    lease_duration: float
    renew_deadline: float
    retry_period: float

    def __post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > 1.2 * self.retry_period > 0:
            raise UserError(
                "--leader-elect-lease-duration must exceed --leader-elect-renew-deadline, which "
                "must exceed 1.2 times a positive --leader-elect-retry-period"
            )


def leases(namespace: str) -> Resource:
    return Resource("leases", "coordination.k8s.io", "v1", namespace)


class Elector:
    def __init__(
        self,
        client: Client,
        election: Election,
        on_change: Callable[[], None],
        annotations: Callable[[], dict[str, str]] = dict,
    ) -> None:
        """Each claim and renewal also writes `annotations` to the Lease."""
        self._client, self._election, self._on_change = client, election, on_change
        self._annotations, self._renewal_wanted = annotations, asyncio.Event()
        self._leases = leases(election.namespace)
        self._path = self._leases.path_of(election.name)
        self._lease: Json = {}  # As last seen.
        self._free_at = -math.inf  # When that one runs out, counted from when we saw it change.
        self._leader_until = -math.inf
        self._announced = False

    def is_leader(self) -> bool:
        return time.monotonic() < self._leader_until

    def renew_now(self) -> None:
        """Publishes changed annotations without waiting for the retry period."""
        if self.is_leader():
            self._renewal_wanted.set()

    async def run(self, errors: ErrorTracker) -> NoReturn:
        while True:
            self._renewal_wanted.clear()
            began, pause = time.monotonic(), self._election.retry_period
            try:
                await self._try_in_time()
                errors.clear("lease")
            except KubeError as error:
                pause = min(pause, RETRY_AFTER_ERROR)
                if not has_code(error, 409):  # Another candidate was quicker.
                    errors.report("lease", self._explain(error))
            self._announce()
            due = self._leader_until if self.is_leader() else self._free_at
            next_try = min(began + pause, due) if due > time.monotonic() else began + pause
            await set_within(self._renewal_wanted, next_try - time.monotonic())

    async def release(self) -> None:
        """Lets a follower take over at once. Call it when `run` and all writes have ended."""
        self._leader_until = -math.inf
        try:
            async with asyncio.timeout(RELEASE_TIMEOUT):
                try:
                    await self._release()
                except KubeError as error:
                    if not has_code(error, 409):  # Our own last renewal may have landed late.
                        raise
                    await self._release()
        except (KubeError, TimeoutError) as error:
            if self._announced:
                log.warning("lease not released: it will run out", problem=str(error))

    async def _release(self) -> None:
        lease = await self._client.find(self._path)
        if lease is not None and _holder(lease) == self._election.identity:
            spec = lease["spec"] | {"holderIdentity": "", "leaseDurationSeconds": 1}
            spec["acquireTime"] = spec["renewTime"] = self._micro_time()
            await self._client.write("PUT", self._path, lease | {"spec": spec})
            log.info("lease released")

    async def _try_in_time(self) -> None:
        try:
            async with asyncio.timeout(self._election.renew_deadline / 2):
                await self._try()
        except TimeoutError:
            raise UnreachableError("the API server is too slow to answer for the Lease") from None

    async def _try(self) -> None:
        if self.is_leader():
            try:
                await self._claim(self._lease)
                return
            except KubeError as error:
                if not has_code(error, 404, 409):
                    raise
        lease = await self._client.find(self._path)
        if lease is not None:
            self._see(lease)
        # The holder of a Lease that was deleted goes on leading, so its time is waited out too.
        if (
            _holder(self._lease) in ("", self._election.identity)
            or time.monotonic() >= self._free_at
        ):
            await self._claim(lease)

    async def _claim(self, lease: Json | None) -> None:
        election, now = self._election, self._micro_time()
        previous = (lease or {}).get("spec") or {}
        renewing = lease is not None and _holder(lease) == election.identity
        takeovers = int(lease is not None and not renewing)
        spec = {
            "holderIdentity": election.identity,
            "leaseDurationSeconds": math.ceil(election.lease_duration),
            "acquireTime": previous.get("acquireTime", now) if renewing else now,
            "renewTime": now,
            "leaseTransitions": previous.get("leaseTransitions", 0) + takeovers,
        }
        metadata: Json = lease["metadata"] if lease else {"name": election.name}
        annotations = (metadata.get("annotations") or {}) | self._annotations()
        body = (lease or {}) | {"metadata": metadata | {"annotations": annotations}, "spec": spec}
        sent = time.monotonic()  # Others count from when they see it, which is later.
        if lease is None:
            self._see(await self._client.write("POST", self._leases.path(), body))
        else:
            self._see(await self._client.write("PUT", self._path, body))
        self._announce()  # If the term lapsed meanwhile, this begins a new one.
        self._leader_until = sent + election.renew_deadline

    def _see(self, lease: Json) -> None:
        spec = lease.get("spec") or {}
        if spec != self._lease.get("spec"):
            # The holder's duration, not ours: it may have been started with other flags.
            self._free_at = time.monotonic() + spec.get("leaseDurationSeconds", 0)
        if _holder(lease) != self._election.identity:
            self._leader_until = -math.inf
            if _holder(lease) not in ("", _holder(self._lease)):
                log.info("following", leader=_holder(lease))
        self._lease = lease

    def _announce(self) -> None:
        if self.is_leader() != self._announced:
            self._announced = not self._announced
            log.info("leading" if self._announced else "not leading", lease=self._election.name)
            self._on_change()

    def _explain(self, error: KubeError) -> str:
        if not has_code(error, 403, 404):
            return str(error)
        # Without the namespace there is no Role in it either, so a 403 may mean the same.
        return (
            f"cannot use a Lease in namespace {self._election.namespace}: set "
            f"--leader-elect-resource-namespace to one that exists, with our Role in it ({error})"
        )

    def _micro_time(self) -> str:
        now = datetime.fromtimestamp(self._client.clock.now(), UTC)
        return now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _holder(lease: Json) -> str:
    return (lease.get("spec") or {}).get("holderIdentity") or ""
