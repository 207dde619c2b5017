"""Matches names with Python's `re` in a child process, since a thread could not be stopped."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from weakref import WeakValueDictionary

from cachetools import TTLCache

from approver.engine import matcher_child
from approver.model.duration import HOUR
from approver.model.facts import Known, Unknown
from approver.model.pattern import FLAGS
from approver.rules.questions import MatchNames

TIMEOUT = 10  # For a node's turn, and for a child that gets no CPU. It limits its own CPU time.
END_WHEN_IDLE_FOR = 60  # A fleet has a matcher for each cluster.


class _TooCostlyError(Exception):
    pass


class Matcher:
    """Nodes take turns, a pattern at a time, so one that asks a lot cannot starve the others."""

    def __init__(self) -> None:
        self._child: Process | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._child_in_use = asyncio.Lock()
        self._reapers: set[asyncio.Task[None]] = set()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # By node.
        # A held node asks again every few seconds. Keyed by hash, since names can be large.
        self._too_costly: TTLCache[int, Unknown] = TTLCache(10_000, ttl=HOUR)

    async def match(self, question: MatchNames) -> Known[frozenset[str]] | Unknown:
        turn = self._turns.setdefault(question.node, asyncio.Lock())
        try:
            async with asyncio.timeout(TIMEOUT) as waiting, turn:
                waiting.reschedule(None)
                return self._too_costly.get(hash(question)) or await self._match(question)
        except TimeoutError:
            return Unknown("the node's other requests are still being matched")

    async def aclose(self) -> None:
        """Ends the child process."""
        if self._idle_timer:
            self._idle_timer.cancel()
        reapers = list(self._reapers)
        await asyncio.sleep(0)  # A task that is cancelled before it starts does not clean up.
        for reaper in reapers:
            reaper.cancel()
        await asyncio.gather(*reapers, return_exceptions=True)

    async def _match(self, question: MatchNames) -> Known[frozenset[str]] | Unknown:
        left = list(question.names)
        for pattern in question.patterns:
            try:
                async with self._child_in_use:
                    matched = await self._ask_child(pattern, left)
            except _TooCostlyError:
                unknown = self._too_costly[hash(question)] = Unknown(
                    f"the pattern '{pattern}' needs over {matcher_child.CPU_SECONDS}s or too much "
                    "memory for these names. Rewrite it without nested repeats such as (a+)+, or "
                    "without look-arounds and back-references"
                )
                return unknown
            except OSError as error:
                cause = str(error) or f"no answer in {TIMEOUT}s"
                return Unknown(f"the process that matches the pattern '{pattern}' failed: {cause}")
            left = [name for name, is_match in zip(left, matched, strict=True) if not is_match]
            if not left:
                break
        return Known(frozenset(question.names).difference(left))

    async def _ask_child(self, pattern: str, names: list[str]) -> list[bool]:
        child, self._child = self._child, None  # Used again only once it has answered.
        if self._idle_timer:
            self._idle_timer.cancel()
        if child is None or child.returncode is not None:
            child = await self._start_child()
        assert child.stdin
        assert child.stdout
        try:
            async with asyncio.timeout(TIMEOUT):
                child.stdin.write(json.dumps([pattern, FLAGS, names]).encode() + b"\n")
                if line := await child.stdout.readline():
                    self._child, loop = child, asyncio.get_running_loop()
                    self._idle_timer = loop.call_later(END_WHEN_IDLE_FOR, self._end_idle_child)
                    return list(json.loads(line))
                if await child.wait() == -signal.SIGPROF:
                    raise _TooCostlyError
                raise ChildProcessError(f"exit code {child.returncode}")
        finally:
            if self._child is None:
                _kill(child)

    def _end_idle_child(self) -> None:
        if self._child:
            _kill(self._child)
        self._child = None

    async def _start_child(self) -> Process:
        command = (sys.executable, "-P", "-S", matcher_child.__file__)
        child = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        reaper = asyncio.create_task(_reap(child), name="matcher")
        self._reapers.add(reaper)
        reaper.add_done_callback(self._reapers.discard)
        return child


async def _reap(child: Process) -> None:
    """Ends the child when this task is cancelled."""
    try:
        await child.wait()
    finally:
        _kill(child)
        await child.wait()


def _kill(child: Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
