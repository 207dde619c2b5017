import asyncio
import sys
from subprocess import DEVNULL, PIPE, CompletedProcess

import pytest

from approver.cli import main
from tests.conftest import NO_SYSTEM_CAS


@pytest.fixture
def command(cluster):
    """Runs machine-approver to its end, by default as the administrator and in a pipe."""

    async def run(*words, kubeconfig=None, stdin=DEVNULL):
        env = cluster.plane.workspace.environment() | NO_SYSTEM_CAS
        env["KUBECONFIG"] = str(kubeconfig or cluster.plane.kubeconfig())
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "approver", *words, env=env, stdin=stdin, stdout=PIPE, stderr=PIPE
        )
        try:
            output = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        return CompletedProcess(words, process.returncode, *(each.decode() for each in output))

    return run


@pytest.fixture
def in_process(cluster, monkeypatch, capsys):
    """Like `command`, but in a thread of this process, which is quicker."""
    monkeypatch.setattr("approver.cli.logs._configure", lambda *_: None)

    async def run(*words, kubeconfig=None):
        kubeconfig = kubeconfig or cluster.plane.kubeconfig()
        monkeypatch.setattr(sys, "argv", ["machine-approver", *words, f"--kubeconfig={kubeconfig}"])
        return CompletedProcess(words, await asyncio.to_thread(main.main), *capsys.readouterr())

    return run


@pytest.fixture
async def deploy(cluster):
    """Makes objects of kinds that outlast a reset of the cluster, and removes them again."""
    made = []

    async def make(objs):
        for each in objs:
            if each["kind"] != "Namespace":
                made.append(await cluster.create(each))

    yield make
    for each in made:
        await cluster.delete(each)
