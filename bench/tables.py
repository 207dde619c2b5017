"""The results as Markdown. Each table has a name, by which a page asks for it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bench.results import (
    BY_INVENTORY,
    JOINING,
    KUBECTL,
    LIMIT,
    OURS,
    WITHOUT_HISTORY,
    Measurement,
    Outcome,
    Results,
    Spread,
)
from bench.scenarios import BURSTS, SCENARIOS
from bench.scenarios.commands import KUBECTL_LINES, OUR_LINES
from bench.targets import Target, targets

_SHARE = "share"
_OVER_MACHINES = "over machines"
_OVER_NO_HISTORY = "over no history"
_OVER_JOINS = "over joins"
_MEMORY = {"peak_mib": "Peak MiB"}
_TABLES: dict[str, tuple[Sequence[str], dict[str, str]]] = {
    "headline-bursts": (
        ["burst-50", "burst-750", "burst-5000"],
        {"per_s": "Approvals a second", **_MEMORY},
    ),
    "bursts": (
        list(BURSTS),
        {
            "per_s": "Approvals a second",
            _SHARE: "Share of the limit",
            "cpu_ms": "CPU ms each",
            "servers_ms": "Servers' CPU ms each",
            "start_s": "Start to first, s",
            "lists_s": "Bare lists, s",
            **_MEMORY,
        },
    ),
    "late-addresses": (
        ["late-addresses"],
        {
            "joined": "Nodes joined",
            "abandoned_approved": "Abandoned requests approved",
            "median_ms": "Address to approval, median ms",
            "last_ms": "Last address to last approval, ms",
            **_MEMORY,
        },
    ),
    "latency": (
        ["latency-750", "latency-5000"],
        {
            "request_median_ms": "New request, median ms",
            "request_worst_ms": "Longest",
            "address_median_ms": "Late address, median ms",
            "address_worst_ms": "Longest",
            "rest_mib": "MiB at rest",
            **_MEMORY,
        },
    ),
    "flood": (["flood"], {"median_ms": "Real node, median ms", "worst_ms": "Longest", **_MEMORY}),
    "backlog": (
        ["backlog"],
        {"approved": "Approved", "done_s": "Start to last, s", "cpu_s": "CPU s", **_MEMORY},
    ),
    "settle": (
        ["listed-10000", "recovery-10000"],
        {
            "approved": "Approved",
            "first_s": "Start to first, s",
            "median_s": "To median, s",
            "done_s": "To last, s",
            "probe_backlog": "Most probes waiting",
            "cpu_s": "CPU s",
            **_MEMORY,
        },
    ),
    "token-recovery": (
        ["token-recovery-5000"],
        {
            "per_s": "Approvals a second",
            _OVER_JOINS: "Over the rate of joins",
            "thefts": "The thief's requests for other names",
            "thefts_approved": "Of those, approved",
            "kept_out": "Nodes kept out",
            "cpu_ms": "CPU ms each",
            "start_s": "Start to first, s",
            **_MEMORY,
        },
    ),
    "writing": (
        ["writing-5000"],
        {
            "pause_s": "`pause`, s",
            "resume_s": "`resume`, s",
            "token_s": "`token create`, s",
            "ban_s": "`ban`, s",
            "agent_mib": "The agent's peak MiB",
        },
    ),
    "idle": (
        ["idle"],
        {"core_percent": "Percent of a core", "other_requests": "Other requests", **_MEMORY},
    ),
    "inventory-5000": (
        ["inventory-5000"],
        {
            "per_s": "Approvals a second",
            _OVER_MACHINES: "Over the rate by Machines",
            "cpu_ms": "CPU ms each",
            "start_s": "Start to first, s",
            **_MEMORY,
        },
    ),
    "inventory-change": (
        ["inventory-change"],
        {
            "reload_median_ms": "During a reload, median ms",
            "reload_worst_ms": "Longest",
            "quiet_median_ms": "With no change, median ms",
            "quiet_worst_ms": "Longest",
            "apply_median_s": "Change to loaded, median s",
            "apply_worst_s": "Longest",
            "unchanged_mib": "Peak MiB before a change",
            **_MEMORY,
        },
    ),
    "history": (
        ["history-750"],
        {
            "per_s": "Approvals a second",
            _OVER_NO_HISTORY: "Over the rate without",
            "cpu_ms": "CPU ms each",
            "recorded_s": "Last approval to last record, s",
            **_MEMORY,
        },
    ),
    "expiry": (
        ["expiry-5000"],
        {"expiry_s": "`expiry`, s", "listed_s": "The controller's start to its list, s", **_MEMORY},
    ),
    "fleet": (
        ["fleet", "fleet-2000", "fleet-restart"],
        {
            "served": "Clusters served",
            "served_s": "Start to last, s",
            "waited_s": "Less its CPU time",
            "core_percent": "Idle, percent of a core",
            "idle_mib": "Peak MiB",
            "each_mib": "MiB for each cluster",
        },
    ),
    "fleet-commands": (
        ["fleet-commands"],
        {
            "history_s": "`history --fleet`, s",
            "history_clusters": "Healthy clusters covered",
            "expiry_s": "`expiry --fleet`, s",
            "expiry_clusters": "Healthy clusters covered",
        },
    ),
    "fleet-faults": (
        ["fleet"],
        {
            "median_ms": "Join elsewhere, median ms",
            "worst_ms": "Longest",
            "flooded_state": "The flooded cluster",
            "flooded_ms": "Join there, ms",
            "unreachable": "Clusters unreachable",
            "failed_probes": "Failed readiness probes",
            **_MEMORY,
        },
    ),
}
# A scenario, one of our figures in it, and what that figure means.
_HEADLINES = (
    ("latency-5000", "request_median_ms", "Median wait for an approval, ms"),
    ("late-addresses", "median_ms", "Median wait after the address arrives, ms"),
    ("flood", "worst_ms", "Longest wait of a real node, ms"),
    ("backlog", "done_s", "Start to last approval, s"),
    ("recovery-10000", "done_s", "Start to last approval with `settle: 20s`, s"),
    ("idle", "core_percent", "Percent of a core"),
    ("fleet", "served_s", "Start to all served, s"),
)
_HEADLINE_COMMANDS = (*KUBECTL_LINES[:2], "status", "explain NODE", "history")
_WITHOUT_PEERS = {"fleet-faults"}
_VERDICTS = {True: "met", False: "**missed**", None: "not measured"}


def tables(results: Results) -> dict[str, str]:
    figures = {
        name: _figures(results, *layout, with_peers=name not in _WITHOUT_PEERS)
        for name, layout in _TABLES.items()
    }
    judged = list(targets(results))
    return {
        **figures,
        "headlines": _headlines(results),
        "commands": _commands(results, (*KUBECTL_LINES, *OUR_LINES)),
        "headline-commands": _commands(results, _HEADLINE_COMMANDS),
        "targets": _targets(judged, shown=judged),
        "main-targets": _targets(judged, shown=[x for x in judged if x.is_main or not x.is_met]),
        "run": _run(results),
    }


def number(value: float) -> str:
    """Three digits or so: no figure here is good for more."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _headlines(results: Results) -> str:
    rows = (
        [title_of(name, results[name]), meaning, _cell(results[name], OURS, figure)]
        for name, figure, meaning in _HEADLINES
        if name in results
    )
    return _table(["Scenario", "Figure", "Measured"], rows)


def _commands(results: Results, lines: Sequence[str]) -> str:
    """kubectl's lines share our columns."""
    columns = [
        (name, contender)
        for name in filter(results.__contains__, ("commands-10", "commands-5000"))
        for contender in results[name].contenders()
        if contender != KUBECTL
    ]

    def cell(line: str, name: str, contender: str) -> str:
        who = KUBECTL if line in KUBECTL_LINES and contender == OURS else contender
        spreads = (results[name].spread(f"{line}_{unit}", who) for unit in ("s", "mib"))
        return ", ".join(_brief(each.median) for each in spreads if each)

    head = (
        title_of(name, results[name]).removeprefix("Commands on ") if who == OURS else who
        for name, who in columns
    )
    rows = (
        [f"`{'kubectl ' * (line in KUBECTL_LINES)}{line}`", *(cell(line, *x) for x in columns)]
        for line in lines
    )
    return _table(["CPU s, peak MiB", *head], rows) if columns else "Not measured."


def _targets(judged: Sequence[Target], shown: Sequence[Target]) -> str:
    counts = Counter(_VERDICTS[target.is_met] for target in judged)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    rows = (
        [
            target.what,
            f"{target.comparison} {target.bound:g}{target.unit}",
            "" if target.measured is None else number(target.measured) + target.unit,
            _VERDICTS[target.is_met],
        ]
        for target in shown
    )
    return f"Of {len(judged)} targets: {summary}.\n\n" + _table(
        ["", "Target", "Measured", ""], rows
    )


def _figures(
    results: Results, scenarios: Sequence[str], columns: Mapping[str, str], *, with_peers: bool
) -> str:
    rows = []
    for name in filter(results.__contains__, scenarios):
        measurement = results[name]
        for index, contender in enumerate(measurement.contenders() if with_peers else [OURS]):
            cells = [_cell(measurement, contender, figure) for figure in columns]
            title = "" if index else title_of(name, measurement)
            rows.append([title, contender, _outcomes(measurement, contender), *cells])
    return _table(["", "", "Turns", *columns.values()], rows) if rows else "Not measured."


def title_of(name: str, measurement: Measurement) -> str:
    scaled = "" if measurement.scale == 1 else f", scaled by {measurement.scale:g}"
    return SCENARIOS[name].title + scaled


def _cell(measurement: Measurement, contender: str, figure: str) -> str:
    if figure == _SHARE:
        return "" if contender == LIMIT else _range(measurement.share_of_limit(contender))
    if figure == _OVER_MACHINES:
        return _range(measurement.rate_over(contender, OURS)) if contender == BY_INVENTORY else ""
    if baseline := {_OVER_NO_HISTORY: WITHOUT_HISTORY, _OVER_JOINS: JOINING}.get(figure):
        return _range(measurement.rate_over(OURS, baseline)) if contender == OURS else ""
    turns = measurement.turns_of(contender)
    if notes := [turn.notes[figure] for turn in turns if figure in turn.notes]:
        return ", ".join(dict.fromkeys(notes))
    spread = measurement.spread(figure, contender)
    if spread and figure in ("cpu_ms", "start_s", "peak_mib"):  # These hardly vary.
        return number(spread.median)
    return _range(spread)


def _range(spread: Spread | None) -> str:
    if spread is None:
        return ""
    median, low, high = map(_brief, (spread.median, spread.low, spread.high))
    return median if low == high else f"{median} ({low} to {high})"


def _brief(value: float) -> str:
    return f"{value:.2g}" if value < 1 else number(value)


def _outcomes(measurement: Measurement, contender: str) -> str:
    counts = Counter(
        "approved wrongly" if turn.problem and turn.outcome is Outcome.FINISHED else turn.outcome
        for turn in measurement.turns_of(contender)
    )
    return ", ".join(
        str(count) if outcome is Outcome.FINISHED else f"{count}, {outcome}"
        for outcome, count in counts.items()
    )


def _run(results: Results) -> str:
    """A sentence for each date and host. All but the one with most scenarios name theirs."""
    runs: dict[tuple[str, str], list[str]] = {}
    for name, each in results.items():
        runs.setdefault((each.date, each.host), []).append(name)
    sentences: list[str] = []
    for (date, host), names in sorted(runs.items(), key=lambda run: -len(run[1])):
        titles = "; ".join(SCENARIOS[name].title for name in names)
        what = f"Measured separately ({titles})" if sentences else "Measured"
        minutes = sum(results[name].seconds for name in names) / 60
        sentences.append(f"{what} on {date}, in {minutes:.0f} minutes, on {host}.")
    return "\n\n".join(sentences)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
