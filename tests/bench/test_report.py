"""Verdicts and tables follow from the results alone."""

from pathlib import Path

import pytest

from bench.contenders import Contender
from bench.report import splice
from bench.results import LIMIT, OURS, Measurement, Outcome, Spread, Turn, read_results
from bench.tables import tables
from bench.targets import targets

DOCS = Path(__file__).parents[2] / "docs"


def burst(ours, limit, *, scale=1, problem=""):
    turns = [Turn(OURS, Outcome.FINISHED, {"per_s": rate}, problem) for rate in ours]
    turns += [Turn(LIMIT, Outcome.FINISHED, {"per_s": rate}) for rate in limit]
    return Measurement("2026-01-01", "a host", scale, 1, turns)


def test_the_share_of_the_limit_is_taken_round_by_round():
    assert burst([500, 900, 600], [1000, 1000, 600]).share_of_limit() == Spread(0.9, 0.5, 1)


@pytest.mark.parametrize(
    ("measurement", "is_met"),
    [
        (burst([800], [1000]), True),
        (burst([799], [1000]), False),
        (burst([800], [1000], scale=0.5), None),
        (burst([800], [1000], problem="approved 1 that it should have left"), None),
    ],
)
def test_a_target_is_met_only_by_a_sound_run_at_full_size(measurement, is_met):
    first, *others = targets({"burst-750": measurement})

    assert (first.what, first.is_met) == ("Share of the limit: 750 joins", is_met)
    assert {other.is_met for other in others} == {None}


def test_a_peer_keeps_the_flags_that_it_sets():
    command = Contender("peer", ["approver", "--max-concurrent-reconciles=99"]).command

    assert [word for word in command if "reconciles" in word] == ["--max-concurrent-reconciles=99"]
    assert "--leader-elect=true" in command


def test_splicing_replaces_only_what_is_between_markers():
    page = "before\n<!-- bench: idle -->\nold\n<!-- /bench -->\nafter\n"

    assert splice(page, {"idle": r"new \1"}) == page.replace("old", "\nnew \\1\n")


def test_the_manual_shows_what_was_measured():
    page = (DOCS / "performance.md").read_text()

    assert splice(page, tables(read_results(DOCS / "performance" / "results.json"))) == page
