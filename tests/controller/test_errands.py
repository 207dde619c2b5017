import asyncio

import pytest

from approver.cluster.errands import Errands
from approver.kube.errors import StatusError, UnreachableError
from approver.model.facts import Absent, Observation, Unknown
from approver.rules.questions import NetworkType
from approver.runtime.troubles import Troubles


async def test_an_errand_is_shared_and_even_a_fault_of_ours_is_an_answer():
    class Broken:
        asked = 0

        async def observe(self, _question):
            self.asked += 1
            raise UnicodeError("surprise")

    witness, woken = Broken(), []
    async with asyncio.TaskGroup() as tasks:
        errands = Errands(witness, woken.append, Troubles(), tasks)
        assert all(errands.takes(NetworkType(), node, hurried=False) for node in ("a", "b"))
    assert (witness.asked, sorted(woken)) == (1, ["a", "b"])
    assert errands.recall(NetworkType()).fact == Unknown("surprise")


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("outcome", "kept_for"),
    [
        (UnreachableError("no answer"), 5),
        (StatusError(429, b"Too many requests", "12"), 12),
        (Unknown("no DNS answer"), 5),
        (Absent(), None),
    ],
)
async def test_a_failed_errand_is_soon_forgotten_and_its_asker_woken(outcome, kept_for):
    class Witness:
        async def observe(self, _question):
            if isinstance(outcome, Exception):
                raise outcome
            return Observation(outcome, 0, 0)

    loop, woken = asyncio.get_running_loop(), []
    began = loop.time()
    async with asyncio.TaskGroup() as tasks:
        errands = Errands(Witness(), lambda _: woken.append(loop.time() - began), Troubles(), tasks)
        errands.takes(NetworkType(), "a", hurried=False)
    await asyncio.sleep(20)
    assert woken == pytest.approx([0, kept_for] if kept_for else [0])
    assert (errands.recall(NetworkType()) is None) == bool(kept_for)
