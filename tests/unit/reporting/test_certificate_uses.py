"""The definition of a clone, and how a history keeps what it needs for that."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approver.history.format import read_summary, with_entries
from approver.history.uses import read_clones, read_uses, with_uses
from approver.model.fields import format_time
from approver.reporting.certificate_uses import MAX_USES, Use
from tests.support.history import DAY, NOW
from tests.support.releases import sample

YEAR = 365 * DAY


def filed(at, using=None, gets=None, life=YEAR):
    """What one CSR shows."""
    at += NOW
    used = [Use(using, first_used=at, last_used=at)] if using else []
    return used + ([Use(gets, at, at + life)] if gets else [])


def record(requests, history=None):
    """Writes each request in turn. Returns the history, and the pairs that were reported."""
    history, reported, now = history or {}, [], 0
    for uses in requests:
        now = max([now, *(each.last_seen for each in uses)])
        history, found = with_uses(history, uses, now)
        reported += ["".join(sorted(each.pair)) for each in found]
        assert len(read_uses(history)) <= MAX_USES
    return history, reported


@pytest.mark.parametrize(
    ("requests", "pairs"),
    [
        pytest.param([(1, "X", "Y"), (2, "Y", "Z"), (3, "Z")], [], id="renewals"),
        pytest.param([(1, "X", "Y"), (2, "X", "Z"), (3, "Z")], [], id="a retry"),
        pytest.param([(1, "X", "Y"), (2, "X", "Z"), (3, "Y")], [], id="it takes the first"),
        pytest.param([(1, "X"), (2, None, "Y"), (3, "Y")], [], id="a reinstall"),
        pytest.param([(1, "X", "Y"), (2, "Y"), (2, "X")], [], id="a tie with the first use"),
        pytest.param([(1, "Y"), (1, "Y", "X"), (2, "X")], [], id="a tie with the request"),
        pytest.param([(1, "X", "Y"), (2, "Y"), (3, "X")], ["XY"], id="the old one again"),
        pytest.param([(1, "X"), (2, "Y"), (3, "X")], ["XY"], id="neither was seen issued"),
        pytest.param([(1, "X", "Y"), (2, "X", "Z"), (3, "Y"), (4, "Z")], ["YZ"], id="both renew"),
        pytest.param([(1, "X"), (2, "Y"), (3, "X"), (4, "Y"), (5, "X")], ["XY"], id="only once"),
    ],
)
def test_what_counts_as_a_clone(requests, pairs):
    assert record(filed(*each) for each in requests)[1] == pairs


@pytest.mark.parametrize(
    ("life", "requests", "pairs"),
    [
        pytest.param(180, [(0, "X", "Y"), (16, "Y"), (78, "X", "Z"), (83, "Z")], [], id="as seen"),
        pytest.param(180, [(0, "X", "Y"), (9, "X", "Z"), (20, "Z"), (290, "X")], [], id="a loop"),
        pytest.param(180, [(0, "X", "Y"), (16, "Y"), (600, "X")], ["XY"], id="much later"),
        pytest.param(600, [(0, "X", "Y"), (16, "Y"), (78, "X")], ["XY"], id="not yet due"),
        pytest.param(180, [(0, "X", "Y"), (1, "X", "Z"), (2, "Y"), (3, "Z")], ["YZ"], id="both"),
    ],
)
def test_a_short_lived_certificate_may_be_renewed_with_the_one_before(life, requests, pairs):
    assert record(filed(*each, life=life) for each in requests)[1] == pairs


STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 1, 900, DAY]),
        st.sampled_from(["serving", "renew", "times out", "reinstall"]),
    ),
    max_size=60,
)


def one_kubelet(steps, life):
    current, now = "first", 0
    for number, (pause, step) in enumerate(steps):
        now, new = now + pause, None if step == "serving" else f"c{number}"
        yield filed(now, None if step == "reinstall" else current, new, life)
        current = new if step in ("renew", "reinstall") else current


@given(STEPS, st.sampled_from([2 * DAY, YEAR]))
def test_one_kubelet_is_innocent_however_it_retries(steps, life):
    assert record(one_kubelet(steps, life))[1] == []


@given(STEPS, st.integers())
def test_one_kubelet_is_innocent_whichever_requests_are_missed_repeated_or_late(steps, seed):
    requests, chance = list(one_kubelet(steps[:20], YEAR)), random.Random(seed)

    assert record(chance.choices(requests, k=len(requests)))[1] == []


@given(st.lists(st.tuples(st.sampled_from("XYZ"), st.sampled_from([None, *"XYZ"])), max_size=10))
def test_requests_of_one_second_are_innocent(requests):
    assert record(filed(1, *each) for each in requests)[1] == []


@given(st.lists(st.booleans(), min_size=4, max_size=16), st.integers(), st.sampled_from([60, YEAR]))
def test_two_holders_are_caught_once_both_have_renewed_twice(turns, seed, life):
    held, requests = {True: "X", False: "X"}, []
    for number, holder in enumerate([*turns, True, False, True, False]):
        requests.append(filed(number, held[holder], gets := chr(ord("a") + number), life))
        held[holder] = gets

    history, reported = record(requests)

    assert reported
    assert len(reported) == len(set(reported))
    again = random.Random(seed).sample(requests, len(requests))  # As a new leader would.
    assert record(again, history) == (history, [])


@pytest.mark.parametrize("life", [600, YEAR])
@pytest.mark.parametrize("uses_them", [True, False])
def test_a_flood_of_renewals_does_not_hide_the_real_host(life, uses_them):
    flood = [filed(1, "X", "0", life)]
    flood += [filed(2 + n, str(n * uses_them), str(n + 1), life) for n in range(100)]

    _, reported = record([*flood, filed(30 * DAY, "thief"), filed(31 * DAY, "X")])

    assert any("X" in pair for pair in reported)


def test_a_flood_of_clones_is_bounded_and_keeps_the_first():
    requests = [filed(n, using) for n in range(400) for using in [str(n) if n % 2 else "X"]]

    history, reported = record(requests)

    assert len(reported) == len(set(reported)) == 199
    assert len(history["clones"]) == 32
    assert read_clones(history)[0].pair == {"X", "1"}


def test_expired_certificates_are_forgotten():
    renewals = [filed(n * DAY, str(n), str(n + 1), life=2 * DAY) for n in range(1, 50)]

    history, _ = record([filed(0, None, "1", 2 * DAY), *renewals])

    assert [each.fingerprint for each in read_uses(history)] == ["47", "48", "49", "50"]


def test_a_released_history_is_kept_whole_when_uses_are_added():
    stored = sample("v2/history.yaml")
    assert (read_uses(stored), read_clones(stored), read_summary(stored).last_used) == (
        [],
        [],
        None,
    )

    history, _ = record([filed(1, "X"), filed(2, "Y"), filed(3, "X")], with_entries(stored, []))

    assert {key: history[key] for key in stored} == stored
    summary = read_summary(history)
    assert summary.last_used == NOW + 3
    assert summary.token_keys == (("system:bootstrap:abcdef", "1" * 64),)


def test_a_later_releases_fields_are_kept():
    history, _ = record([filed(1, "X")])
    history["uses"][0]["from"] = "127.0.0.1"

    assert record([filed(2, "X")], history)[0]["uses"][0]["from"] == "127.0.0.1"


def test_a_flood_does_not_hide_a_certificate_that_the_real_host_has_yet_to_use():
    before = [filed(n, "X", f"Y{n}") for n in range(8)]
    after = [filed(20 + n, "Y0", f"W{n}") for n in range(15)]
    entries = {"certificates": [{"fingerprint": "Z", "approvedAt": format_time(NOW + 10)}]}

    _, pairs = record([*before, filed(10, "X", "Z"), *after, filed(50, "Z")], entries)

    assert pairs == ["Y0Z"]
