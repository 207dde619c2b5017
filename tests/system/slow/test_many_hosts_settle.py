"""The benchmark's scenarios for 10,000 hosts that ask at once, with 3,000."""

import pytest

from bench.results import Outcome
from bench.scenarios.settle import SETTLE
from tests.support.benchmark import small


@pytest.mark.timeout(600)  # It takes 40 s alone, and five times that on a quarter of a core.
@pytest.mark.parametrize("scenario", ["listed-10000", "recovery-10000"])
def test_every_host_gets_in_and_none_before_its_settle_time(tmp_path, scenario):
    [turn] = small(tmp_path, "--scale=0.3", scenario)[scenario].turns

    assert (turn.outcome, turn.figures["approved"]) == (Outcome.FINISHED, 3000)
    assert turn.figures["first_s"] >= SETTLE
    assert "probe_backlog" in turn.figures
