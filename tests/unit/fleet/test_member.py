import math

import pytest

from approver.fleet import member


class HangingEngine:
    looks = 0

    @property
    def has_listed(self):
        self.looks += 1
        return False


@pytest.mark.parametrize(("busy_share", "looks"), [(math.inf, 1), (0, member.LOOKS_AT_START)])
async def test_a_cluster_that_hangs_gives_up_its_turn_to_start(monkeypatch, busy_share, looks):
    monkeypatch.setattr(member, "BUSY_SHARE", busy_share)
    monkeypatch.setattr(member, "LOOK_AT_START_EVERY", 0.001)
    engine = HangingEngine()

    await member.keep_turn_to_start(engine)

    assert engine.looks == looks
