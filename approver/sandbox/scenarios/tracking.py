"""Following a scenario as it runs: what was approved, and whether anything still happens."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from approver.sandbox import objects
from approver.sandbox.api import UNAVAILABLE, Api
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.resources import CSRS, Object, name_of
from approver.sandbox.scenarios.script import OnProgress, Progress
from approver.sandbox.slot import Approver

TICK = 0.1


class StalledError(Exception):
    """There is no point in waiting any longer."""


class Tally:
    """What a watch on the CSRs shows."""

    def __init__(self) -> None:
        self.approved_at: dict[str, float] = {}
        self.peak_pending = 0
        self._pending: set[str] = set()

    def on_change(self, request: Object, exists: bool) -> None:
        name, conditions = name_of(request), objects.conditions(request)
        if exists and not conditions:
            self._pending.add(name)
            self.peak_pending = max(self.peak_pending, len(self._pending))
        else:
            self._pending.discard(name)
        if "Approved" in conditions:
            self.approved_at.setdefault(name, time.monotonic())

    async def catch_up(self, api: Api) -> None:
        """The watch may be behind, so a report needs a fresh list."""
        for request in await api.items(CSRS):
            self.on_change(request, True)


@dataclass(frozen=True)
class Tracker:
    plane: ControlPlane
    approver: Approver
    measure: Callable[[], Progress]
    on_progress: OnProgress
    stall_timeout: float

    async def until(self, is_done: Callable[[], bool]) -> None:
        """Report progress until `is_done`, for as long as there is any."""
        latest, changed_at = None, time.monotonic()
        while True:
            done = is_done()  # First, so that the progress that made it so is reported.
            if (progress := self.measure()) != latest:
                latest, changed_at = progress, time.monotonic()
                self.on_progress(progress)
            if done:
                return
            self.plane.check_running()
            self.approver.check_running()
            if time.monotonic() - changed_at > self.stall_timeout:
                raise StalledError(f"nothing happened for {self.stall_timeout:g} s")
            await asyncio.sleep(TICK)


@contextmanager
def replaying(plane: ControlPlane, approver: Approver) -> Iterator[None]:
    """Ends the approver with the block, and names a server that died as the cause of a failure."""
    try:
        yield
    except UNAVAILABLE as error:
        plane.check_running()
        raise SandboxError(f"the replay lost the API server: {error}") from error
    finally:
        approver.kill()
