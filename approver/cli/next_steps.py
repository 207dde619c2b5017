"""Groups the next steps of many nodes, so that each piece of advice is printed once."""

from collections import defaultdict
from collections.abc import Iterable

from approver.commands.recovery_plan import CHECK_THE_KUBELET
from approver.rules.next_steps import common_step


def next_step_fields(reasons_and_steps: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Steps that differ only in the names that were filled in are shown with placeholders."""
    groups = defaultdict[tuple[str, str], list[str]](list)
    for reason, step in reasons_and_steps:
        if step:
            is_from_reason = reason and step != CHECK_THE_KUBELET
            groups[reason, "" if is_from_reason else step].append(step)
    return [
        ("Next", ": ".join(filter(None, (reason, common_step(steps)))))
        for (reason, _), steps in groups.items()
    ]
