"""Keeps OpenShift's ClusterOperator `machine-approver` up to date. An upgrade waits on it."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from msgspec import Struct

from approver.kube.client import Client
from approver.kube.errors import KubeError, has_code
from approver.kube.informer import Informer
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
        self, client: Client, version: str, namespace: str, may_write: Callable[[], bool]
    ) -> None:
        self._client, self._may_write = client, may_write
        self._version, self._namespace = version, namespace
        self._store = Store[_Stored]("clusteroperators.config.openshift.io")
        self.informer = Informer(client, OPERATORS, Mirror(self._store, lambda obj, _: _read(obj)))

    async def run(self, troubles: Troubles) -> NoReturn:
        while True:
            await asyncio.sleep(COMPARE_EVERY)
            if self.informer.path is None or self._store.doubt(time.monotonic()):
                continue
            try:
                await self._publish()
                troubles.clear("clusteroperator")
            except _NotLeadingError:
                troubles.clear("clusteroperator")
            except KubeError as error:
                if not has_code(error, 404, 409):  # The watch will bring what we missed.
                    troubles.report("clusteroperator", str(error))
                    await asyncio.sleep(max(RETRY_AFTER_ERROR, error.retry_after))

    async def _publish(self) -> None:
        self._guard()
        if (stored := self._store.get(NAME)) is not None:
            obj = stored.obj
        else:
            obj = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator"}
            obj |= {"metadata": {"name": NAME}, "spec": {}}
            obj = await self._client.write("POST", OPERATORS.path(), obj, self._guard)
        status = self._status(dig(obj, "status") or {})
        if status != obj.get("status"):
            path = f"{OPERATORS.path_of(NAME)}/status"
            reply = await self._client.write("PUT", path, obj | {"status": status}, self._guard)
            self._store.put_reply(NAME, _read(reply))

    def _guard(self) -> None:
        if not self._may_write():
            raise _NotLeadingError

    def _status(self, current: Json) -> Json:
        conditions = {text(each, "type"): each for each in items(current, "conditions")}
        for wanted in (
            _condition("Available", True, message=f"machine-approver runs at {self._version}"),
            _condition("Degraded", False),
            _condition("Progressing", False),
            _condition("Upgradeable", True),
        ):
            before = conditions.get(wanted["type"])
            unchanged = text(before, "status") == wanted["status"]
            since = text(before, "lastTransitionTime") if unchanged else ""
            wanted["lastTransitionTime"] = since or format_time(self._client.clock.now())
            conditions[wanted["type"]] = wanted
        return current | {
            "conditions": list(conditions.values()),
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


class _NotLeadingError(Exception):
    pass


def _condition(kind: str, holds: bool, reason: str = "AsExpected", message: str = "") -> Json:
    condition = {"type": kind, "status": str(holds), "reason": reason}
    return condition | {"message": message} if message else condition


def _read(obj: Json) -> _Stored:
    return _Stored(text(obj, "metadata", "uid"), text(obj, "metadata", "resourceVersion"), obj)
