import asyncio
import sys
import time
from pathlib import Path
from types import MethodType

import pytest

from approver.sandbox.slot import Approver
from approver.sandbox.waiting import eventually, in_background
from tests.support.controller import ONE_DAY
from tests.system.faults.attempts import AGAINST_PROOF
from tests.system.faults.history import API_SERVER_FLAGS
from tests.system.faults.stage import Stage
from tests.system.faults.stories import proof
from tests.system.faults.trial import Trial, release_for_rounds

BLIND_APPROVER = (sys.executable, str(Path(__file__).parents[2] / "support/blind_approver.py"))


@pytest.fixture
async def cluster(private_cluster):
    return await private_cluster(api_server_flags=API_SERVER_FLAGS)


@pytest.mark.timeout(420)
async def test_under_every_fault_nothing_wrong_is_approved_and_nobody_is_left_waiting(cluster):
    async with Trial.on(cluster, seed=0, preset="kubernetes") as trial:
        await trial.round(trial.faults.lanes())

        print(*sorted(trial.timeline), sep="\n")
        for replica in trial.replicas.started:
            print(f"Log of replica {replica.pid}:", *replica.output().splitlines()[-100:], sep="\n")
        assert trial.problems == []
        assert trial.fleet.told.keys() >= {story.__name__ for story in trial.fleet.stories}
        assert trial.felt.total() > trial.unfelt.total()


@pytest.mark.slow
async def test_the_oracle_catches_an_absent_approver_and_a_blind_one(cluster):
    async with Stage.on(cluster, await release_for_rounds("kubernetes"), linger=200) as fleet:
        oracle = fleet.oracle

        def telling(stories):
            return in_background(
                *(fleet.tell(story, 0, thief_is_a_node=False) for story in stories)
            )

        def owed():
            return [request.node for request in oracle.owed(time.monotonic())]

        def objections():
            return {why for _, why in oracle.wrongs()}

        first = (fleet.joins, fleet.recovers, fleet.stays_down, fleet.never_boots)
        async with telling(first):
            await eventually(lambda: owed() == ["w0"] and len(oracle.requests()) == 8)
            assert objections() == set()

            workspace, kubeconfig = cluster.plane.workspace, await cluster.kubeconfig()
            Approver(workspace, kubeconfig, (), command=BLIND_APPROVER)
            expected = {
                "its subject is not a node's",
                "someone else asked",
                "it has no Machine, and is not listed",
                "its Machine is not waiting for a node",
                "its Machine does not vouch for those names",
                "a neighbour holds one of those names",
                "its Node is alive",
                "its kubelet does not answer",
                "it may only be cut off",
                "no new kubelet answers",
                "another key had asked",
                "one of those names is reserved",
                "it is a worker, and one of those names is the API server's",
                "another host holds one of those names",
                "its kubelet does not answer at one of those addresses",
                "it was not alone for a whole period",
                "its kubelet shows a certificate",
                "a neighbour holds the address that answers",
                "the inventory does not vouch for those names",
                "a listed host holds one of those names",
            }
            others = (e for e in fleet.stories if e not in first and e.__module__ != proof.__name__)
            async with telling(others):
                await eventually(lambda: objections() >= expected, "every objection", timeout=55)


OBJECTIONS_TO_TOKENS = {
    proof.uses_a_host_token_for_another_name: {"its host token is not for that name alone"},
    proof.uses_a_host_token_twice: {"its host token had been used"},
    proof.uses_a_host_token_again_after_an_hour: {"a history shows its host token used"},
    proof.uses_a_host_token_for_a_running_node: {
        "its Node exists",
        "its Machine's nodeRef does not suit the token",
    },
    proof.has_a_second_host_token: {"its key is an impostor's, in has_a_second_host_token"},
    proof.contests_a_host_token: {"it has no proof"},
    proof.contests_a_recovery_token: {"it has no proof"},
    proof.has_no_proof: {"it has no proof"},
    proof.uses_a_recovery_token_for_another_name: {"its recovery token is another node's"},
    proof.has_the_token_of_a_replaced_node: {"its Node is gone", "its Node was replaced"},
    proof.has_a_token_that_is_not_bound_to_a_node: {"its token is not bound to a Node alone"},
    proof.recovers_a_copy_of_a_running_node: {
        "its Node is alive",
        "its node had just got a certificate",
    },
    proof.recovers_a_copy_of_a_node_that_is_cut_off: {"a history shows a valid certificate"},
    proof.asks_for_a_banned_name: {"its node was banned"},
}
BEFORE_ANY_APPROVAL = (
    proof.has_a_second_host_token,
    proof.contests_a_host_token,
    proof.contests_a_recovery_token,
    proof.asks_for_a_banned_name,
)
"""Their requests are held for another reason at first, which would be the oracle's objection."""


@pytest.mark.slow
async def test_the_oracle_catches_each_impostor_that_tokens_and_bans_attract(cluster):
    assert OBJECTIONS_TO_TOKENS.keys() == AGAINST_PROOF.keys()
    async with Stage.on(cluster, await release_for_rounds("proof")) as fleet:
        oracle, lag, fleet.lag = fleet.oracle, fleet.lag, 0

        def tell(story):
            return fleet.tell(MethodType(story, fleet), 1, thief_is_a_node=False)

        async def keep_histories():
            while True:
                for each in oracle.requests().values():
                    if each.approved and each.host_groups and not fleet.recorded(each.node):
                        await fleet.record(each.node, each.requester, client=ONE_DAY)
                await asyncio.sleep(0.5)

        async with asyncio.TaskGroup() as stories, in_background(keep_histories()):
            early = [stories.create_task(tell(each)) for each in BEFORE_ANY_APPROVAL]
            await early[-1]
            assert {each.node for each in oracle.owed(time.monotonic())} == {"w1", "w2"}

            fleet.lag, kubeconfig = lag, await cluster.kubeconfig()
            Approver(cluster.plane.workspace, kubeconfig, (), command=BLIND_APPROVER)
            others = [each for each in AGAINST_PROOF if each not in BEFORE_ANY_APPROVAL]
            await asyncio.gather(
                *map(tell, (*others, proof.joins_by_token, proof.recovers_by_token))
            )

        def keys_caught():
            return {request.obj["spec"]["request"] for request, _ in oracle.wrongs()}

        await eventually(lambda: keys_caught() >= oracle.impostors.keys(), "every impostor's key")
        found = {(oracle.impostor(request), why) for request, why in oracle.wrongs()}
        expected = {(s.__name__, why) for s, each in OBJECTIONS_TO_TOKENS.items() for why in each}
        assert expected - found == set()
