import sys
from pathlib import Path

import pytest

from tests.system.differential.cases import CHANGES
from tests.system.differential.compare import compare

TESTS = Path(__file__).parents[2]


def test_every_expected_difference_is_in_the_manual_under_its_heading():
    page = (TESTS.parent / "docs" / "install/migrating.md").read_text()
    _, holds, approves, _ = page.split("\n## ")
    for *_, we_may_hold, we_may_approve in CHANGES.values():
        assert (we_may_hold or "") in holds
        assert (we_may_approve or "") in approves


@pytest.mark.slow
async def test_a_peer_that_approves_anything_differs_in_ways_that_are_not_listed(cluster):
    blind = [sys.executable, str(TESTS / "support" / "blind_approver.py")]
    total, both, differences = await compare(cluster, 0, blind, quiet=3)
    assert 0 < both < both + len(differences) <= total
    assert all(each.changes and not each.we_approve for each in differences)
    assert any(not each.rows for each in differences)
