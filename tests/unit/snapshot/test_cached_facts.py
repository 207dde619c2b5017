"""A command reads a shared answer once, however many nodes ask for it at a time."""

import asyncio

import pytest

from approver.kube.errors import KubeError
from approver.model.facts import Known, Observation, Unknown
from approver.rules import questions as q
from approver.snapshot.cached_facts import CachedFactProvider


class SlowCluster:
    def __init__(self, never=None):
        self.asked, self._never = [], never

    async def fetch(self, question):
        self.asked.append(question)
        await (asyncio.Future() if question == self._never else asyncio.sleep(0))
        return Observation(Known(len(self.asked)), 0, 0)


@pytest.mark.parametrize(
    "question", [q.AllJoinTokens(), q.JoinToken("team", "w1"), q.Bans(), q.ReservedAddresses()]
)
async def test_nodes_that_ask_together_share_one_read(question):
    cluster = SlowCluster()
    facts = CachedFactProvider(state=None, objects=None, live=cluster)

    answers = await asyncio.gather(*(facts.fetch(question) for _ in range(5)))

    assert cluster.asked == [question]
    assert [each.fact for each in answers] == [Known(1)] * 5


async def test_nodes_share_a_failed_read_too():
    class Failing(SlowCluster):
        async def fetch(self, question):
            await super().fetch(question)
            raise KubeError("503")

    cluster = Failing()
    facts = CachedFactProvider(state=None, objects=None, live=cluster)

    answers = await asyncio.gather(*(facts.fetch(q.AllJoinTokens()) for _ in range(5)))

    assert len(cluster.asked) == 1
    assert [each.fact for each in answers] == [Unknown("503")] * 5


async def test_a_slow_read_delays_no_other_question():
    cluster = SlowCluster(never=q.AllJoinTokens())
    facts = CachedFactProvider(state=None, objects=None, live=cluster)
    slow = asyncio.create_task(facts.fetch(q.AllJoinTokens()))
    await asyncio.sleep(0)

    answer = await facts.fetch(q.Bans())

    assert (answer.fact, slow.cancel()) == (Known(2), True)
