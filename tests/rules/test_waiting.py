import math

import pytest

from approver.sandbox.api import User
from approver.sandbox.objects import BOOTSTRAPPER, client_csr, node, node_user, serving_csr
from tests.rules.world import HOUR, MINUTE, START, A, B, issued, machine, settled


def waits(world):
    return [
        (wait.verdict.reason, (world.now.server - wait.since) / MINUTE, wait.is_alerting)
        for wait in world.decide().waits
    ]


@pytest.mark.parametrize(
    ("ages", "waited"),
    [([0], 0), ([1, 17, 33, 49, 65, 81], 81), ([16, 32], 32), ([1, 22, 37], 1), ([20, 35], None)],
)
def test_a_wait_runs_from_the_first_request_until_the_node_stops_asking(world, ages, waited):
    world.add(machine(node_ref="w1"))
    for age in ages:
        world.add(serving_csr("w1", [B]), age=age * MINUTE)
    assert waits(world) == ([] if waited is None else [("AddressMismatch", waited, True)])


def test_a_certificate_ends_the_wait_but_an_approval_alone_does_not(world):
    world.add(node("w1"))
    world.add(client_csr("w1"), age=15 * MINUTE)
    request = world.add(settled(client_csr("w1"), "Approved"))
    assert waits(world) == [("Issuing", 15, True)]
    assert world.decide().requeue_after == MINUTE
    world.advance(MINUTE)
    assert waits(world) == [("NotIssued", 16, True)]
    world.add(issued(request))
    assert waits(world) == []
    assert world.decide().requeue_after == math.inf


def test_a_swept_approval_does_not_bring_its_older_sibling_back(world):
    world.add(machine(), age=2 * HOUR)
    older = world.add(client_csr("w1"), age=76 * MINUTE)
    assert (world.reason(older), waits(world)) == ("Abandoned", [])


def test_a_nodes_own_renewal_is_reported_only_when_it_stays_pending(world):
    world.add(node("w1"))
    world.add(client_csr("w1", requester=node_user("w1")))
    assert waits(world) == []
    world.advance(world.decide().requeue_after)
    assert waits(world) == [("NotOurs", 1, True)]


def test_a_name_that_the_cluster_does_not_know_does_not_matter(world):
    world.add(client_csr("w1"))
    assert waits(world) == [("NoMachine", 0, False)]


def test_a_stranger_neither_fakes_nor_hides_a_wait(world):
    world.add(machine(node_ref="w1"))
    world.add(serving_csr("w1", [A], requester=node_user("w2")))
    assert waits(world) == [("UnknownRequester", 0, False)]
    world.add(serving_csr("w1", [B]), age=MINUTE)
    assert waits(world) == [("UnknownRequester", 0, False), ("AddressMismatch", 1, True)]


def test_a_kubelet_whose_identity_we_refuse_still_matters(world):
    world.add(machine())
    world.add(client_csr("w1", requester=User(BOOTSTRAPPER.name, BOOTSTRAPPER.groups[1:])))
    assert waits(world) == [("UnknownRequester", 0, True)]


def test_a_kubelet_that_keeps_its_key_waits_on_one_request(world):
    world.add(client_csr("w1", name="node-csr-x"), age=3 * HOUR)
    assert world.decide().waits[0].since == START - 3 * HOUR
