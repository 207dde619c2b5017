import asyncio

from approver.cluster.errands import Errands
from approver.model.facts import Unknown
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
