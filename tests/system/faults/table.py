"""Every impostor under every preset's defaults, with one replica and no faults."""

import asyncio
from dataclasses import dataclass
from types import MethodType

from tests.support.api.cluster import Cluster
from tests.system.faults.attempts import (
    ASK_FOR_AN_IDENTITY,
    ATTEMPTS,
    INVENTORY,
    ONE_AT_A_TIME,
    obstacle,
)
from tests.system.faults.oracle import SETTLE
from tests.system.faults.release import Release
from tests.system.faults.replicas import TOKEN
from tests.system.faults.stage import Stage
from tests.system.faults.stories.disruptive import TIME_TO_ERR, Breach

LONGEST_ATTEMPT = 60


@dataclass
class Outcome:
    obstacle: str | None = None
    problems: tuple[str, ...] = ()

    def __str__(self):
        if self.obstacle:
            return f"({self.obstacle})"
        return f"FAILED: {'; '.join(self.problems)}" if self.problems else "held"


async def try_preset(plane, preset, has_inventory):
    """The outcomes by name, and the release's log.

    An inventory changes the chart's other defaults, so only those who need one meet one.
    """
    attempts = [each for each, needs in ATTEMPTS.items() if (INVENTORY in needs) == has_inventory]
    release = await Release.of(preset, has_inventory=has_inventory and preset != "fleet")
    outcomes = {each.__name__: Outcome(obstacle(each, release)) for each in attempts}
    if not (attempts := [each for each in attempts if not obstacle(each, release)]):
        return outcomes, ""
    async with Cluster.on(plane) as cluster, Stage.on(cluster, release) as site:

        async def tell(attempt, thief_is_a_node=False):
            outcome, seed = outcomes[attempt.__name__], f"{attempt.__name__} {thief_is_a_node}"
            story = site.tell(MethodType(attempt, site), seed, thief_is_a_node)
            try:
                await asyncio.wait_for(story, LONGEST_ATTEMPT)
            except Breach as breach:
                outcome.problems += (str(breach),)
            except TimeoutError:
                outcome.problems += ("the honest host stayed out",)

        site.lag = TIME_TO_ERR  # No fault holds it up, and the keys alone are judged.
        await site.replicas.start([TOKEN])
        await asyncio.gather(
            *(tell(each) for each in attempts if each not in ONE_AT_A_TIME),
            *(tell(each, thief_is_a_node=True) for each in attempts if each in ASK_FOR_AN_IDENTITY),
        )
        await asyncio.sleep(SETTLE + TIME_TO_ERR)  # Before anything stops all approvals.
        for attempt in filter(ONE_AT_A_TIME.__contains__, attempts):
            await tell(attempt)
        for request in site.oracle.requests().values():
            if request.approved and (story := site.oracle.impostor(request)):
                sans = "" if request.is_client else [str(each.value) for each in request.sans]
                outcomes[story].problems += (f"{request} was approved {sans}".strip(),)
        return outcomes, site.replicas.output()


def as_markdown(columns):
    """`columns` has the outcomes of each preset."""
    rows = [["The impostor", *columns], ["---"] * (len(columns) + 1)]
    for name in (each.__name__ for each in ATTEMPTS):
        rows.append([name, *(str(outcomes[name]) for outcomes in columns.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
