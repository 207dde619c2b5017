"""The performance targets, and whether a run meets them."""

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench.results import (
    BY_INVENTORY,
    JOINING,
    KUBECTL,
    LIMIT,
    OURS,
    RELEASES,
    SECOND_RELEASE,
    WITHOUT_HISTORY,
    Results,
)
from bench.scenarios import BURSTS, SCENARIOS
from bench.scenarios.commands import DUMPED

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
}
_SHARES = {name: 0.85 for name in BURSTS if name != "burst-50"}
_SHARES |= {"beside-5000": 0.65, "distance": 0.8, "own-core": 0.95}
_EQUAL_WITHIN_NOISE = 0.95  # Single rounds of the same program differ by a tenth or more.
_MEMORY = {
    "burst-750": 75,
    "late-addresses": 120,
    "latency-750": 120,
    "flood": 150,
    "burst-7500": 120,
    "beside-5000": 200,
    "backlog": 200,
}


class Target(NamedTuple):
    what: str
    measured: float | None
    comparison: str
    bound: float
    unit: str = ""
    is_main: bool = False  # The manual's page shows it even if it is met.

    @property
    def is_met(self) -> bool | None:
        if self.measured is None:
            return None
        return _COMPARISONS[self.comparison](self.measured, self.bound)


def targets(all_results: Results) -> Iterator[Target]:
    """A scenario that was scaled, or in which we failed, proves nothing."""
    results = {
        name: each for name, each in all_results.items() if each.scale == 1 and not each.faults()
    }

    def median(scenario: str, figure: str, contender: str = OURS) -> float | None:
        spread = results[scenario].spread(figure, contender) if scenario in results else None
        return spread.median if spread else None

    def worst(scenario: str, figure: str) -> float | None:
        spread = results[scenario].spread(figure) if scenario in results else None
        return spread.high if spread else None

    for name, bound in _SHARES.items():
        share = results[name].share_of_limit() if name in results else None
        what = f"Share of the limit: {SCENARIOS[name].title}"
        yield Target(what, share.median if share else None, "at least", bound, is_main=True)

    for peer in results["burst-750"].contenders() if "burst-750" in results else ():
        if peer not in (OURS, LIMIT, *RELEASES):
            rate, memory = (
                _ratio(median("burst-750", figure), median("burst-750", figure, peer))
                for figure in ("per_s", "peak_mib")
            )
            yield Target(f"Our rate over that of {peer}: 750 joins", rate, "at least", 80)
            yield Target(f"Our memory over that of {peer}: 750 joins", memory, "under", 1)

    burst = results.get("burst-750")
    verified = burst.rate_over(OURS, SECOND_RELEASE) if burst else None
    what = "Our rate over the second release's, which verifies no host: 750 joins"
    yield Target(what, verified.median if verified else None, "at least", 0.8)

    for name in _SHARES:
        what = f"CPU per approval: {SCENARIOS[name].title}"
        yield Target(what, median(name, "cpu_ms"), "at most", 1, " ms")
    growth = _ratio(median("burst-7500", "cpu_ms"), median("burst-750", "cpu_ms"))
    yield Target("CPU per approval, 7,500 joins over 750", growth, "at most", 1.3)

    cost = _ratio(median("burst-750", "cpu_ms"), median("burst-750", "cpu_ms", LIMIT))
    yield Target("CPU per approval over the limit's: 750 joins", cost, "at most", 1.5)
    start = _ratio(median("burst-7500", "start_s"), median("burst-7500", "lists_s"))
    what = "Start to first approval over the bare lists: 7,500 joins"
    yield Target(what, start, "at most", 1.25, is_main=True)

    for kind, cause in (("request", "new request"), ("address", "late address")):
        small, large = (median(f"latency-{size}", f"{kind}_median_ms") for size in (750, 5000))
        yield Target(f"Median wait, {cause}: 750 Nodes", small, "under", 30, " ms")
        yield Target(f"Median wait, {cause}: 5,000 Nodes", large, "under", 30, " ms")
        yield Target(f"Median wait, {cause}: 5,000 over 750", _ratio(large, small), "at most", 1.3)

    yield Target("Longest wait in the flood", worst("flood", "worst_ms"), "under", 2000, " ms")
    yield Target("Backlog, start to last approval", median("backlog", "done_s"), "under", 20, " s")
    for name in ("listed-10000", "recovery-10000"):
        what = f"Hosts admitted: {SCENARIOS[name].title}"
        yield Target(what, median(name, "approved"), "at least", 10_000)
    for name, limit in _MEMORY.items():
        what = f"Peak memory: {SCENARIOS[name].title}"
        yield Target(what, worst(name, "peak_mib"), "at most", limit, " MiB")
    at_rest = median("latency-750", "rest_mib")
    yield Target("Memory at rest beside 750 Nodes", at_rest, "at most", 65, " MiB")
    others = worst("idle", "other_requests")
    yield Target("Idle: requests a minute, besides watches and the Lease", others, "at most", 20)
    yield Target("Idle: share of a core", median("idle", "core_percent"), "under", 3, "%")

    tokens = results.get("token-recovery-5000")
    pace = tokens.rate_over(OURS, JOINING) if tokens else None
    what = "Rate of recoveries by token, under a thief, over that of joins: 5,000 nodes"
    yield Target(what, pace.median if pace else None, "at least", 0.7)
    yield Target("The agent's memory", worst("writing-5000", "agent_mib"), "under", 20, " MiB")

    sources = results.get("inventory-5000")
    gain = sources.rate_over(BY_INVENTORY, OURS) if sources else None
    what = "Rate by inventory over that by Machines: 5,000 serving requests"
    yield Target(what, gain.median if gain else None, "at least", 1)
    # Against the usual wait, because one slow write in a quiet period would excuse any delay.
    longest = worst("inventory-change", "reload_worst_ms")
    usual = median("inventory-change", "quiet_median_ms")
    delay = longest - usual if longest and usual else None
    yield Target("Longest delay by a change to 1 host of 20,000", delay, "at most", 100, " ms")

    yield Target(
        "500 clusters: start to all served", worst("fleet", "served_s"), "at most", 60, " s"
    )
    for name, count, mib, percent in (("fleet", 500, 280, 8), ("fleet-2000", 2000, 1024, 35)):
        what = f"{count:,} idle clusters"
        memory, used = worst(name, "idle_mib"), median(name, "core_percent")
        yield Target(f"{what}: memory", memory, "under", mib, " MiB", is_main=True)
        yield Target(f"{what}: share of a core", used, "under", percent, "%", is_main=True)
    served = median("fleet-2000", "served")
    yield Target("2,000 clusters: served", served, "at least", 2000, is_main=True)
    what = "A start beside 400 clusters that hang, less its CPU time"
    yield Target(what, median("fleet-restart", "waited_s"), "at most", 3, " s", is_main=True)
    what, wait = "50 clusters hang and one is flooded", median("fleet", "median_ms")
    yield Target(f"{what}: median wait elsewhere", wait, "under", 100, " ms", is_main=True)
    yield Target(f"{what}: failed readiness probes", worst("fleet", "failed_probes"), "at most", 0)

    for command in ("history", "expiry"):
        took = median("fleet-commands", f"{command}_s")
        yield Target(f"`{command} --fleet`: 500 clusters, 50 hanging", took, "under", 30, " s")

    history = results.get("history-750")
    kept = history.rate_over(OURS, WITHOUT_HISTORY) if history else None
    what = "Rate with history over that without: 750 joins"
    yield Target(what, kept.median if kept else None, "at least", _EQUAL_WITHIN_NOISE)
    recorded = worst("history-750", "recorded_s")
    yield Target("Last approval to last record: 750 joins", recorded, "at most", 120, " s")
    yield Target("`expiry`: 5,000 Nodes", median("expiry-5000", "expiry_s"), "under", 5, " s")
    yield from _of_commands(median)


def _of_commands(median: Callable[[str, str, str], float | None]) -> Iterator[Target]:
    def small(figure: str, contender: str = OURS) -> float | None:
        return median("commands-10", figure, contender)

    def large(figure: str, contender: str = OURS) -> float | None:
        return median("commands-5000", figure, contender)

    live, dumped = large("status --from dump.json_mib"), large("dump.json_mib", KUBECTL)
    added = live - base if live and (base := small("status --from dump.json_mib")) else None
    from_yaml = "status --from dump.yaml_s"
    for what, top, bottom, bound in (
        (
            "`status` over kubectl: 10 nodes",
            small("status_s"),
            small("get nodes,csr_s", KUBECTL),
            3,
        ),
        (
            "`status` over kubectl with `-o json`: 5,000 nodes",
            *(large("status_s"), large("get nodes,csr -o json_s", KUBECTL), 0.1),
        ),
        ("`explain`: 5,000 nodes over 10", large("explain NODE_s"), small("explain NODE_s"), 2),
        ("Memory of `status` over `explain`", large("status_mib"), large("explain NODE_mib"), 1.5),
        ("`history` over `status`", large("history_s"), large("status_s"), 1.3),
        ("`history -o yaml` over `history`", large("history -o yaml_s"), large("history_s"), 2.5),
        ("The same, in memory", large("history -o yaml_mib"), large("history_mib"), 1.2),
        ("Memory that a JSON dump adds, over its size", added, dumped, 2),
        (
            "Reading a YAML dump, over the second release",
            *(large(from_yaml), large(from_yaml, SECOND_RELEASE), 0.333),
        ),
        (
            "Reading a YAML dump, over kubectl's writing it",
            *(large(from_yaml), large(f"get {DUMPED} -o yaml_s", KUBECTL), 0.25),
        ),
    ):
        yield Target(what, _ratio(top, bottom), "at most", bound, is_main=True)


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None
