"""Groups the next steps of many nodes, so that each piece of advice is printed once."""

from collections import defaultdict
from collections.abc import Iterable

from approver.commands.recovery_plan import CHECK_THE_KUBELET
from approver.rules.reasons import Reason


def next_step_fields(reasons_and_steps: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Steps that differ only in the names that were filled in are shown with placeholders."""
    groups = defaultdict[tuple[str, str], set[str]](set)
    for reason, step in reasons_and_steps:
        if step:
            is_from_reason = reason and step != CHECK_THE_KUBELET
            groups[reason, Reason(reason).next_step if is_from_reason else step].add(step)
    return [
        ("Next", ": ".join(filter(None, (reason, steps.pop() if len(steps) == 1 else general))))
        for (reason, general), steps in groups.items()
    ]
