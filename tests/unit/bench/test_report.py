"""Verdicts and tables follow from the results alone."""

from pathlib import Path

import pytest

from bench.contenders import Contender
from bench.report import full_tables, splice
from bench.results import (
    BY_INVENTORY,
    LIMIT,
    OURS,
    SECOND_RELEASE,
    Measurement,
    Outcome,
    Spread,
    Turn,
    read_results,
)
from bench.scenarios.inventory_change import Period, wait_figures
from bench.tables import tables
from bench.targets import targets
from bench.testbed import Plan

DOCS = Path(__file__).parents[3] / "docs"


def burst(ours, limit, *, scale=1, problem=""):
    turns = [Turn(OURS, Outcome.FINISHED, {"per_s": rate}, problem) for rate in ours]
    turns += [Turn(LIMIT, Outcome.FINISHED, {"per_s": rate}) for rate in limit]
    return Measurement("2026-01-01", "a host", scale, 1, turns)


def test_the_share_of_the_limit_is_taken_round_by_round():
    assert burst([500, 900, 600], [1000, 1000, 600]).share_of_limit() == Spread(0.9, 0.5, 1)


@pytest.mark.parametrize(
    ("measurement", "is_met"),
    [
        (burst([850], [1000]), True),
        (burst([849], [1000]), False),
        (burst([850], [1000], scale=0.5), None),
        (burst([850], [1000], problem="approved 1 that it should have left"), None),
    ],
)
def test_a_target_is_met_only_by_a_sound_run_at_full_size(measurement, is_met):
    first, *others = targets({"burst-750": measurement})

    assert (first.what, first.is_met) == ("Share of the limit: 750 joins", is_met)
    assert {other.is_met for other in others} == {None}


def verdicts(scenario, *turns):
    measurement = Measurement("2026-01-01", "a host", 1, 1, list(turns))
    return [each.is_met for each in targets({scenario: measurement}) if each.is_met is not None]


@pytest.mark.parametrize(
    ("outcome", "rate", "expected"),
    [(Outcome.FINISHED, 500, [True]), (Outcome.FINISHED, 499, [False]), (Outcome.STALLED, 500, [])],
)
def test_an_inventory_must_be_no_slower_than_machines(outcome, rate, expected):
    by_machines = Turn(OURS, Outcome.FINISHED, {"per_s": 500})
    by_inventory = Turn(BY_INVENTORY, outcome, {"per_s": rate})

    assert verdicts("inventory-5000", by_machines, by_inventory) == expected


@pytest.mark.parametrize(("longest", "is_met"), [(110, True), (111, False)])
def test_a_slow_quiet_period_does_not_excuse_a_slow_reload(longest, is_met):
    figures = {"reload_worst_ms": longest, "quiet_median_ms": 10, "quiet_worst_ms": 90}

    assert verdicts("inventory-change", Turn(OURS, Outcome.FINISHED, figures)) == [is_met]


@pytest.mark.parametrize(
    ("figure", "good", "bad"),
    [
        ("served_s", 60, 61),
        ("idle_mib", 279, 280),
        ("core_percent", 7.9, 8),
        ("median_ms", 99, 100),
        ("failed_probes", 0, 1),
    ],
)
def test_a_fleet_is_judged_by_our_own_figures(figure, good, bad):
    for ours, theirs, is_met in ((good, bad, True), (bad, good, False)):
        peer = Turn("peer", Outcome.FINISHED, {figure: theirs})

        assert verdicts("fleet", Turn(OURS, Outcome.FINISHED, {figure: ours}), peer) == [is_met]


@pytest.mark.parametrize(("rate", "is_met"), [(800, True), (799, False)])
def test_verifying_hosts_may_cost_a_fifth_of_the_rate(rate, is_met):
    ours = Turn(OURS, Outcome.FINISHED, {"per_s": rate})
    unverified = Turn(SECOND_RELEASE, Outcome.FINISHED, {"per_s": 1000})

    assert verdicts("burst-750", ours, unverified) == [is_met]


def test_a_release_takes_part_in_every_round_or_in_none():
    release, peer = Contender(SECOND_RELEASE, []), Contender("peer", [])
    plan = Plan([release, peer], rounds=None, peer_rounds=None, scale=1, patience=1)

    assert [each.label for each in plan.order(2, 1)] == [OURS, "peer", OURS]
    labels = [each.label for each in plan.order(2, 0, release)]
    assert labels == [OURS, SECOND_RELEASE, SECOND_RELEASE, OURS]


def test_a_reload_counts_every_request_that_was_pending_during_it():
    waits = [Period(0, 9), Period(9, 11), Period(12, 13), Period(19, 24), Period(21, 40)]

    figures = wait_figures("reload", waits, [Period(10, 20)])

    assert figures == {"reload_samples": 3, "reload_median_ms": 2000, "reload_worst_ms": 5000}


def test_merged_results_keep_their_own_date_and_host():
    older, newer = burst([1], [1]), Measurement("2026-02-02", "another host", 1, 120, [])

    run = tables({"flood": newer, "burst-50": older, "burst-750": older})["run"]

    assert run.split("\n\n") == [
        "Measured on 2026-01-01, in 0 minutes, on a host.",
        "Measured separately (A flood of 10,000) on 2026-02-02, in 2 minutes, on another host.",
    ]


def test_a_peer_keeps_the_flags_that_it_sets():
    command = Contender("peer", ["approver", "--max-concurrent-reconciles=99"]).command

    assert [word for word in command if "reconciles" in word] == ["--max-concurrent-reconciles=99"]
    assert "--leader-elect=true" in command


def test_splicing_replaces_only_what_is_between_markers():
    page = "before\n<!-- bench: idle -->\nold\n<!-- /bench -->\nafter\n"

    assert splice(page, {"idle": r"new \1"}) == page.replace("old", "\nnew \\1\n")


def test_the_manual_shows_what_was_measured():
    page = (DOCS / "performance.md").read_text()
    made = tables(read_results(DOCS / "performance" / "results.json"))

    assert splice(page, made) == page
    assert full_tables(made) == (DOCS / "performance" / "tables.md").read_text()


def test_the_short_table_of_targets_leaves_out_only_those_that_are_met():
    made = tables(read_results(DOCS / "performance" / "results.json"))
    lines = made["targets"].splitlines()

    left_out = set(lines) - set(made["main-targets"].splitlines())
    assert left_out
    assert all("| met |" in each for each in left_out)
