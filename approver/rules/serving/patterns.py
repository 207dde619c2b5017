"""Which names match a list of patterns. Expensive patterns are matched in the background."""

import math
from collections.abc import Collection

from approver.model.facts import Known, Unknown
from approver.model.pattern import Pattern
from approver.rules.context import RuleContext
from approver.rules.questions import MatchNames

# The CPU budget for matching one list of patterns on the event loop, over all of a node's requests.
MAX_STEPS = 5_000_000


def find_unmatched(
    context: RuleContext, patterns: tuple[Pattern, ...], names: Collection[str]
) -> list[str] | Unknown:
    """The names that match none of the patterns, in the order given."""
    left, slow = list(names), []
    steps = MAX_STEPS // len(context.view.requests)
    for pattern in patterns:
        cost = pattern.cost(len(left), sum(map(len, left)))
        if cost > steps:
            slow.append(pattern.text)
            continue
        steps -= cost
        answers = {name: pattern.matches(name) for name in left}
        left = [name for name in left if not answers[name]]
        if None in answers.values():
            slow.append(pattern.text)
    if not (left and slow):
        return left
    answer = context.ask(MatchNames(tuple(slow), tuple(left), context.view.name), max_age=math.inf)
    if isinstance(answer, Unknown):
        return answer
    return [name for name in left if not (isinstance(answer, Known) and name in answer.value)]
