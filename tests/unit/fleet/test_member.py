import asyncio
import math
from types import SimpleNamespace

import pytest

from approver.fleet import member


@pytest.fixture(autouse=True)
def always_busy(monkeypatch):
    monkeypatch.setattr(member, "BUSY_SHARE", 0)
    monkeypatch.setattr(member, "LONGEST_START", math.inf)
    monkeypatch.setattr(member, "LONGEST_SILENT_START", 0)


def starting(server_certificate):
    client = SimpleNamespace(server_certificate=server_certificate)
    return SimpleNamespace(has_listed=False, cluster=SimpleNamespace(client=client))


async def test_in_a_busy_process_only_a_cluster_that_answers_keeps_its_turn_to_start():
    answering = starting(b"DER")
    turn = asyncio.create_task(member.keep_turn_to_start(answering))

    await asyncio.create_task(member.keep_turn_to_start(starting(None)))
    assert not turn.done()

    answering.has_listed = True
    await turn
