"""The results as SVG charts."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.results import BY_INVENTORY, LIMIT, OURS, Outcome, Results
from bench.scenarios import BURSTS, SCENARIOS
from bench.tables import number, title_of

_OWN_COLOURS = {OURS: "#0b6fbf", BY_INVENTORY: "#6db3ea", LIMIT: "#b4b9c0"}
_PEER_COLOURS = ("#d9622b", "#e8b02e", "#8e5fb0", "#3f9c6d")
_LEGEND = {LIMIT: "the limit: a client that checks nothing"}
# Text stays text, and the same figures give the same file.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "bench"}


def draw_charts(results: Results, folder: Path) -> None:
    for name, figure in charts(results).items():
        with matplotlib.rc_context(_SVG):  # type: ignore[arg-type]
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})


def charts(results: Results) -> dict[str, Figure]:
    # In a fleet, a peer's process serves one cluster and ours serves them all.
    alike = [name for name in SCENARIOS if name != "fleet"]
    drawn = {
        "rate": _bars(results, list(BURSTS), "per_s", "Approvals a second", with_limit=True),
        "memory": _bars(results, alike, "peak_mib", "Peak memory, MiB", with_limit=False),
    }
    return {name: figure for name, figure in drawn.items() if figure}


def _bars(
    results: Results, scenarios: Sequence[str], figure: str, title: str, *, with_limit: bool
) -> Figure | None:
    """A group of bars for each scenario: the median, with a line from the least to the most."""
    groups = {
        name: [each for each in results[name].contenders() if with_limit or each != LIMIT]
        for name in scenarios
        if name in results
    }
    if not groups:
        return None
    colours = _colours(results)
    height = sum(len(contenders) + 1 for contenders in groups.values())
    chart = Figure(figsize=(8.5, 1.2 + 0.17 * height), layout="constrained")
    axes, row, middles = chart.subplots(), 0, []
    for name, contenders in groups.items():
        middles.append(row + (len(contenders) - 1) / 2)
        for contender in contenders:
            spread, end = results[name].spread(figure, contender), 0.0
            notes = [number(spread.median)] if spread else []
            if spread:
                axes.barh(row, spread.median, height=0.85, color=colours[contender])
                axes.hlines(row, spread.low, end := spread.high, color="#222222", linewidth=0.8)
            outcomes = {turn.outcome for turn in results[name].turns_of(contender)}
            notes += sorted(outcomes - {Outcome.FINISHED})
            # A peer's bar may be too short to show its colour.
            who = "" if contender in _OWN_COLOURS else f" ({contender})"
            axes.text(end, row, f"  {', '.join(notes)}{who}", va="center", fontsize=8)
            row += 1
        row += 1
    axes.set_yticks(middles, [title_of(name, results[name]) for name in groups], fontsize=9)
    axes.set(xlim=(0, axes.get_xlim()[1] * (1.1 if with_limit else 1.5)), ylim=(row - 1, -1))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title, loc="left", fontweight="bold")
    shown = [each for each in colours if any(each in group for group in groups.values())]
    keys = [Patch(color=colours[each], label=_LEGEND.get(each, each)) for each in shown]
    chart.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return chart


def _colours(results: Results) -> dict[str, str]:
    everyone = dict.fromkeys(each for result in results.values() for each in result.contenders())
    peers = [each for each in everyone if each not in _OWN_COLOURS]
    return _OWN_COLOURS | {
        peer: _PEER_COLOURS[index % len(_PEER_COLOURS)] for index, peer in enumerate(peers)
    }
