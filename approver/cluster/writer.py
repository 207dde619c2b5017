"""The one place that changes a CSR. All it can do is add the Approved condition."""

import asyncio
import time
from enum import StrEnum

import orjson
import structlog

from approver.cluster.hearing import Hearing
from approver.cluster.permit import Permit
from approver.cluster.state import CSRS
from approver.kube.client import Client
from approver.kube.errors import KubeError, StatusError
from approver.kube.resource import named
from approver.model.fields import Json, text
from approver.model.pkcs10 import Content
from approver.model.request import Request, carried_by, read_request
from approver.rules.verdict import Action, Check, Finding, Verdict
from approver.runtime.store import Store

APPROVAL_REASON = "NodeCSRApprove"
LONG_WAIT = 0.1

log = structlog.get_logger()


class Written(StrEnum):
    APPROVED = "approved"
    WITHHELD = "withheld"  # The permit or the verdict no longer held. Nothing was sent.
    LOST_RACE = "lost race"  # The request was changed, approved or deleted by someone else.


class _WithheldError(Exception):
    pass


class Writer:
    def __init__(self, client: Client, requests: Store[Request], permit: Permit) -> None:
        self._client, self._requests, self._permit = client, requests, permit
        self._in_flight = 0
        self._idle = asyncio.Event()
        self._idle.set()

    async def approve(self, verdict: Verdict, hearing: Hearing) -> Written | Check:
        """Returns the permit's objection, if it has one. Raises KubeError if a request fails.

        The permit is checked and the node decided once more when nothing but the send is left.
        So no wait for the limiter or a connection comes between a fact and the write it allows.
        """
        began = time.monotonic()
        carried = verdict.request.carried or await self._read_carried(verdict.request)
        if carried is None:
            return Written.LOST_RACE
        await self._client.wait_turn()
        if objection := await self._permit.confirm():
            return objection
        if time.monotonic() - began > LONG_WAIT:
            await hearing.settle(hurried=True)  # Its live read may have aged meanwhile.
            if objection := await self._permit.confirm():
                return objection
        self._in_flight += 1
        self._idle.clear()
        try:
            return await self._send(verdict, hearing, carried)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    async def drain(self) -> None:
        """Waits for the replies to what has been sent. Withdraw the permit first."""
        await self._idle.wait()

    async def _read_carried(self, request: Request) -> str | None:
        """None if the request has changed. It is a list, because the roles grant no `get`."""
        for obj in await self._client.select(CSRS.path(), named(request.name)):
            metadata = obj["metadata"]
            if (metadata["uid"], metadata["resourceVersion"]) == (request.uid, request.version):
                return carried_by(obj)
        return None

    async def _send(self, verdict: Verdict, hearing: Hearing, carried: str) -> Written:
        sends = 0  # aiohttp sends again by itself, if a connection that it reused breaks.

        def guard() -> None:
            nonlocal sends
            if not (self._permit.allows() and hearing.upholds(verdict)):
                raise _WithheldError
            sends += 1

        request = verdict.request
        path = f"{CSRS.path_of(request.name)}/approval"
        try:
            reply = await self._client.write_now("PUT", path, _approval(verdict, carried), guard)
        except (_WithheldError, KubeError, asyncio.CancelledError) as error:
            refusals = 1 if isinstance(error, StatusError) and error.code < 500 else 0
            if sends > refusals:  # One may have landed, and no approval goes unrecorded.
                log.warning("approval unconfirmed", **audit_record(verdict))
            if isinstance(error, _WithheldError):
                return Written.WITHHELD
            if isinstance(error, StatusError) and error.reason in ("Conflict", "NotFound"):
                return Written.LOST_RACE
            raise
        log.info("approved", **audit_record(verdict))
        if text(reply, "metadata", "uid") == request.uid and (
            approved := read_request(reply, request, time.monotonic())
        ):
            self._requests.put_reply(request.name, approved)
        return Written.APPROVED


def audit_record(verdict: Verdict) -> Json:
    """All that is left of an approval once the CSR has been swept."""
    request, finding = verdict.request, verdict.finding
    assert finding is not None
    assert isinstance(request.content, Content)
    return {
        "node": request.node,
        "kind": request.kind.value,
        "csr": request.name,
        "uid": request.uid,
        "requester": request.requester,
        "sans": list(request.content.names.sans),
        "key": f"sha256:{request.key}",
        "machine": str(finding.machine or ""),
        "machine_uid": finding.machine.uid if finding.machine else "",
        "rule": finding.path.value,
    } | _exceptional(finding)


def _exceptional(finding: Finding) -> dict[str, str]:
    notes = {"evidence": finding.evidence, "waived": ", ".join(finding.waived)}
    return {name: note for name, note in notes.items() if note}


def _approval(verdict: Verdict, carried: str) -> Json:
    """The spec is left out: the server takes it from storage. The metadata it takes from us."""
    request, finding = verdict.request, verdict.finding
    assert finding is not None
    assert verdict.action is Action.APPROVE
    metadata, conditions = orjson.loads(carried)
    vouched = f", for Machine {finding.machine}" if finding.machine else ""
    notes = "".join(f". {name.title()}: {note}" for name, note in _exceptional(finding).items())
    approved = {  # Without times, which the server then takes from its own clock.
        "type": "Approved",
        "status": "True",
        "reason": APPROVAL_REASON,
        "message": f"Approved by machine-approver under its {finding.path} rule{vouched}{notes}",
    }
    # These two make it an approval of the very request that was judged, or a conflict.
    metadata |= {"name": request.name, "uid": request.uid, "resourceVersion": request.version}
    return {
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": metadata,
        "status": {"conditions": [*conditions, approved]},
    }
