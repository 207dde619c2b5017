"""Keeps OpenShift's ClusterOperator `machine-approver` up to date. An upgrade waits on it."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from msgspec import Struct

from approver.cluster.permit import OffDutyError, Permit
from approver.controller.health import WELL, Diagnosis, Health
from approver.kube.client import Client, Guard
from approver.kube.errors import KubeError, has_code
from approver.kube.informer import SLOW_ABSENT_POLL, Informer
from approver.kube.mirror import Mirror
from approver.kube.resource import Resource
from approver.model.fields import Json, dig, format_time, items, text
from approver.runtime.store import Store
from approver.runtime.troubles import Troubles

NAME = "machine-approver"
OPERATORS = Resource("clusteroperators", "config.openshift.io", "v1", only=NAME, custom=True)
COMPARE_EVERY = 1.0  # In memory. A request is made only for a difference.
RETRY_AFTER_ERROR = 5.0


class _Stored(Struct, frozen=True):
    uid: str
    version: str
    obj: Json


class ClusterOperator:
    def __init__(
        self, client: Client, version: str, namespace: str, permit: Permit, health: Health
    ) -> None:
        self._client, self._permit, self._health = client, permit, health
        self._told_of_lockout = False
        self._version, self._namespace = version, namespace
        self._store = Store[_Stored]("clusteroperators.config.openshift.io")
        mirror = Mirror(self._store, lambda obj, _: _read(obj))
        self.informer = Informer(client, OPERATORS, mirror, SLOW_ABSENT_POLL)

    async def run(self, troubles: Troubles) -> NoReturn:
        while True:
            await asyncio.sleep(COMPARE_EVERY)
            if self.informer.path is None or self._store.doubt(time.monotonic()):
                continue
            try:
                await self._publish()
                troubles.clear("clusteroperator")
            except OffDutyError:
                troubles.clear("clusteroperator")
            except KubeError as error:
                if not has_code(error, 404, 409):  # The watch will bring what we missed.
                    troubles.report("clusteroperator", str(error))
                    await asyncio.sleep(max(RETRY_AFTER_ERROR, error.retry_after))

    async def _publish(self) -> None:
        in_touch_for = time.monotonic() - self._store.unbroken_since
        diagnosis = self._health.diagnose(self._client.clock.now(), in_touch_for)
        lockout = self._health.locked_out(in_touch_for)
        if self._permit.leads():
            guard = self._permit.require_lead
            await self._write(lambda current: self._status(current, diagnosis), guard)
        elif lockout and not self._told_of_lockout:
            # The one write made without the Lease. Only once, so that a leader has the last word.
            await self._write(lambda current: self._with(current, [_degraded(lockout)]), None)
        self._told_of_lockout = lockout is not None and not self._permit.leads()

    async def _write(self, revise: Callable[[Json], Json], guard: Guard | None) -> None:
        if (stored := self._store.get(NAME)) is not None:
            obj = stored.obj
        else:
            obj = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator"}
            obj |= {"metadata": {"name": NAME}, "spec": {}}
            obj = await self._client.write("POST", OPERATORS.path(), obj, guard)
        status = revise(dig(obj, "status") or {})
        if status != obj.get("status"):
            path = f"{OPERATORS.path_of(NAME)}/status"
            reply = await self._client.write("PUT", path, obj | {"status": status}, guard)
            self._store.put_reply(NAME, _read(reply))

    def _with(self, current: Json, wanted: list[Json]) -> Json:
        conditions = {text(each, "type"): each for each in items(current, "conditions")}
        for condition in wanted:
            before = conditions.get(condition["type"])
            unchanged = text(before, "status") == condition["status"]
            since = text(before, "lastTransitionTime") if unchanged else ""
            since = since or format_time(self._client.clock.now())
            conditions[condition["type"]] = condition | {"lastTransitionTime": since}
        return current | {"conditions": list(conditions.values())}

    def _status(self, current: Json, diagnosis: Diagnosis | None) -> Json:
        wanted = [
            _condition("Available", True, message=f"machine-approver runs at {self._version}"),
            _condition("Progressing", False),
            _condition("Upgradeable", True),
        ]
        # Until we can tell, the word of the last leader stands.
        if diagnosis or "Degraded" not in (
            text(each, "type") for each in items(current, "conditions")
        ):
            wanted.append(_degraded(diagnosis or WELL))
        return self._with(current, wanted) | {
            "versions": [{"name": "operator", "version": self._version}],
            "relatedObjects": [
                {"group": "", "resource": "namespaces", "name": self._namespace},
                {
                    "group": "certificates.k8s.io",
                    "resource": "certificatesigningrequests",
                    "name": "",
                },
            ],
        }


def _degraded(diagnosis: Diagnosis) -> Json:
    return _condition("Degraded", diagnosis.degraded, diagnosis.reason, diagnosis.message)


def _condition(kind: str, holds: bool, reason: str = "AsExpected", message: str = "") -> Json:
    condition = {"type": kind, "status": str(holds), "reason": reason}
    return condition | {"message": message} if message else condition


def _read(obj: Json) -> _Stored:
    return _Stored(text(obj, "metadata", "uid"), text(obj, "metadata", "resourceVersion"), obj)
