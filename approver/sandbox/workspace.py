"""Processes, files and ports that do not outlive their owner, however it ends.

Nothing here belongs to an event loop, and clean-up never awaits, so it cannot be cancelled.
"""

import ctypes
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from approver.sandbox.errors import SandboxError
from approver.sandbox.waiting import eventually

LOOPBACK = "127.0.0.1"

_PR_SET_PDEATHSIG = 1
# `read` returns when our end of the pipe closes, which even SIGKILL brings about.
_JANITOR = 'read _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }'


class Process:
    """A child that dies with us. It writes to a file, so it never blocks on its output."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], log_path: Path) -> None:
        self.name = Path(command[0]).name
        self.log_path = log_path
        prctl = ctypes.CDLL(None).prctl
        try:
            with log_path.open("ab") as log:
                self._child = subprocess.Popen(
                    command,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for us to handle.
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
                )
        except OSError as error:
            raise SandboxError(f"cannot start {command[0]}: {error.strerror}") from error
        self.pid = self._child.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs; negative if a signal ended it."""
        return self._child.poll()

    def output(self) -> str:
        return self.log_path.read_text(errors="replace")

    def check_running(self) -> None:
        if self.exit_code is not None:
            last_lines = "\n".join(self.output().splitlines()[-10:])
            raise SandboxError(f"{self.name} exited with code {self.exit_code}:\n{last_lines}")

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    async def exited(self, *, timeout: float = 20) -> int:
        await eventually(lambda: self.exit_code is not None, f"{self.name} to end", timeout=timeout)
        return self._child.wait()

    async def terminate(self, *, timeout: float = 20) -> int:
        self.send_signal(signal.SIGTERM)
        return await self.exited(timeout=timeout)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def peak_memory(self) -> int:
        """The most bytes that it has had resident. Linux forgets this when the process ends."""
        return self._memory("VmHWM")

    def resident_memory(self) -> int:
        return self._memory("VmRSS")

    def _memory(self, field: str) -> int:
        self.check_running()
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        self.check_running()
        after_name = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user, system = after_name[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Workspace:
    """A private temporary directory, with the processes and ports that go with it."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._serial = itertools.count(1)

    def __enter__(self) -> Self:
        self.path = Path(tempfile.mkdtemp(prefix="machine-approver-"))
        janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "janitor", self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._cleanup.enter_context(janitor)
        self._cleanup.callback(shutil.rmtree, self.path, ignore_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def new_path(self, name: str) -> Path:
        return self.path / f"{next(self._serial)}-{name}"

    def write(self, name: str, content: bytes) -> Path:
        path = self.new_path(name)
        path.write_bytes(content)
        return path

    def reserve_port(self) -> int:
        """Return a loopback port that stays ours, even while nothing listens on it.

        Linux hands a bound port to nobody by chance, yet lets a server with SO_REUSEADDR take it.
        """
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        return int(holder.getsockname()[1])

    def environment(self) -> dict[str, str]:
        """Ours, without the variables that could reconfigure a child or point it elsewhere."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("KUBE", "ETCD_")) and not name.lower().endswith("_proxy")
        }
        return inherited | {"TMPDIR": str(self.path)}

    def adopt(self, process: Process) -> None:
        """Have `process` killed before the directory goes."""
        self._cleanup.callback(process.kill)

    def start(self, program: Path, flags: Mapping[str, object]) -> Process:
        command = [str(program), *(f"--{name}={value}" for name, value in flags.items())]
        process = Process(command, self.environment(), self.new_path(f"{program.name}.log"))
        self.adopt(process)
        return process
