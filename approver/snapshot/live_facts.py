"""The controller's own reads and probes, as a command makes them."""

from collections import defaultdict
from typing import Any

from approver.deployment.connection import Connection
from approver.deployment.effective_config import EffectiveConfig
from approver.engine.evaluation import FactProvider, as_of_now
from approver.history.facts import HistoryFacts
from approver.model.facts import Known, Observation
from approver.rules.questions import CaughtUp, PortState, Probe


class LiveFacts:
    """It has no watch to catch up, and approves nothing, so the CSRs that it listed will do."""

    def __init__(self, facts: FactProvider) -> None:
        # By node. This host may only lack a route to them.
        self.unreached: defaultdict[str, set[str]] = defaultdict(set)
        self._facts = facts

    async def fetch(self, question: Any) -> Observation[Any]:
        if isinstance(question, CaughtUp):
            return as_of_now(Known(None))
        answer = await self._facts.fetch(question)
        if isinstance(question, Probe) and isinstance(answer.fact, Known):
            ips = self.unreached[question.node]
            (ips.add if answer.fact.value.state is PortState.DOWN else ips.discard)(question.ip)
        return answer


def history_facts(
    config: EffectiveConfig, connection: Connection, approves: bool = False
) -> HistoryFacts:
    client = connection.management if config.fleet else connection.workload
    return HistoryFacts(config.history_to_consult, client, approves)
