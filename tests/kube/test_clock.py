import pytest

from approver.kube.clock import ServerClock


def test_the_time_is_the_servers_and_a_bad_date_changes_nothing():
    clock = ServerClock()
    for date in ("Sun, 09 Sep 2001 01:46:40 GMT", "", "soon"):
        clock.observe(date)
        assert clock.now() == pytest.approx(1_000_000_000, abs=60)
