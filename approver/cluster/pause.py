"""The emergency stop: while ConfigMap `machine-approver-pause` exists, nothing is approved.

A watch tells of it at once, and wakes the waiting nodes when it goes. But a watch can be frozen,
so each approval also needs a recent consistent read, which all approvals share.
"""

import asyncio
import math
import time
from typing import NoReturn

from approver.kube.client import Client
from approver.kube.errors import KubeError
from approver.kube.informer import Informer
from approver.kube.mirror import Mirror
from approver.kube.resource import Resource
from approver.model.configmap import ConfigMap, read_configmap
from approver.model.facts import Unknown
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, unverified
from approver.runtime.store import Store

NAME = "machine-approver-pause"

READ_LASTS = 4.5  # From the start of a read. The promise is 5 s.
READ_AGAIN_AFTER = 2.0  # In the background, so that a burst never waits.
WAIT_FOR_READ_AFTER = 4.0  # The rest is for reaching the socket.
FAILURE_LASTS = 1.0

_WANTED = f"no ConfigMap {NAME}"


def pause_in(namespace: str) -> Resource:
    """With no namespace, one in any namespace counts."""
    return Resource("configmaps", "", "v1", namespace, NAME)


class Pause:
    def __init__(self, client: Client, namespace: str) -> None:
        self.store = Store[ConfigMap](f"configmaps/{NAME}")
        mirror = Mirror(self.store, lambda obj, _: read_configmap(obj))
        self.informer = Informer(client, pause_in(namespace), mirror)
        self._client = client
        self._absent_as_of = -math.inf
        self._refusal: Check | None = None  # From the last read, if it found a pause or failed.
        self._refused_until = -math.inf
        self._read_wanted, self._read_ended = asyncio.Event(), asyncio.Event()
        self.store.on_change.append(self._forget_refusal)

    @property
    def exists(self) -> bool:
        return len(self.store) > 0

    def objection(self) -> Check | None:
        """As far as the watch knows."""
        if doubt := self.store.doubt(time.monotonic()):  # A stop we cannot see is still a stop.
            return unverified(_WANTED, Unknown(doubt))
        for found in self.store.all():
            return _paused_by(found)
        return None

    def is_proven_absent(self) -> bool:
        return time.monotonic() - self._absent_as_of < READ_LASTS

    async def confirm_absent(self) -> Check | None:
        """Waits for a consistent read unless there is a recent one, and returns its objection."""
        now = time.monotonic()
        may_read = now >= self._refused_until
        if may_read and now - self._absent_as_of > READ_AGAIN_AFTER:
            self._read_wanted.set()
        if now - self._absent_as_of < WAIT_FOR_READ_AFTER:
            return None
        if may_read:
            await self._read_ended.wait()
        return self._refusal

    async def serve_reads(self) -> NoReturn:
        while True:
            await self._read_wanted.wait()
            try:
                async with asyncio.timeout(READ_LASTS):
                    self._refusal = await self._read()
            except TimeoutError:
                self._refusal = unverified(_WANTED, Unknown(f"no answer in {READ_LASTS}s"))
            except KubeError as error:
                self._refusal = unverified(_WANTED, Unknown(str(error)))
            if self._refusal:
                self._refused_until = time.monotonic() + FAILURE_LASTS
            self._read_wanted.clear()
            ended, self._read_ended = self._read_ended, asyncio.Event()
            ended.set()

    async def _read(self) -> Check | None:
        began, resource = time.monotonic(), self.informer.resource
        # A list, because the roles grant no `get`.
        for found in await self._client.select(resource.path(), resource.query, limited=False):
            self._absent_as_of = -math.inf
            if not self.exists:
                self.informer.compare_soon()
            return _paused_by(read_configmap(found))
        self._absent_as_of = began
        return None

    def _forget_refusal(self, _old: ConfigMap | None, _new: ConfigMap | None) -> None:
        self._refused_until = -math.inf


def _paused_by(found: ConfigMap) -> Check:
    return Check(False, Reason.PAUSED, _WANTED, f"one in namespace {found.namespace}")
