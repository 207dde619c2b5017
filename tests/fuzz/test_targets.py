"""Keeps the fuzzer's targets working. The fuzzing itself is not for CI."""

from tests.fuzz.agreement import check_on
from tests.fuzz.targets import TARGETS, csr


async def test_the_inputs_to_start_from_pass_and_the_signer_agrees(cluster):
    accepted = [data for target, starts in TARGETS.items() for data in starts if target(data)]
    assert accepted == TARGETS[csr][:2]
    assert await check_on(cluster, accepted) == {"issued as judged": 2}
