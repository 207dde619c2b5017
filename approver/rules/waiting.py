"""Whether a node is waiting, and since when."""

from itertools import pairwise

from approver.model.duration import MINUTE
from approver.model.request import State
from approver.rules.context import RuleContext
from approver.rules.reasons import Reason
from approver.rules.requesters import is_unrecognized
from approver.rules.verdict import Verdict, Wait

# A kubelet asks again after a little over 15 minutes. If it has not after 20, it has stopped.
GIVEN_UP_AFTER = 20 * MINUTE
NOT_OURS_GRACE = MINUTE


def find_waits(context: RuleContext, newest_first: list[Verdict]) -> list[Wait]:
    """For one kind. Unrecognized requesters wait separately, so they cannot hide or fake a wait."""
    issued = (each.request.created for each in newest_first if each.request.state is State.ISSUED)
    last_issued = next(issued, 0.0)
    unanswered: dict[bool, list[Verdict]] = {}
    for verdict in newest_first:
        request = verdict.request
        if request.created >= last_issued and request.state not in (State.ISSUED, State.DENIED):
            unanswered.setdefault(is_unrecognized(request, context.policy), []).append(verdict)
    return [
        Wait(
            verdicts[0], _since(verdicts), unrecognized, context.view.is_known and not unrecognized
        )
        for unrecognized, verdicts in unanswered.items()
        if _still_waits(context, verdicts)
    ]


def _still_waits(context: RuleContext, unanswered: list[Verdict]) -> bool:
    newest = unanswered[0]
    if newest.reason is Reason.SUPERSEDED:
        return False
    if newest.reason is Reason.NOT_OURS and context.requeue_if_before(
        _since(unanswered) + NOT_OURS_GRACE
    ):
        return False
    return not newest.request.key_is_temporary or context.requeue_if_time_left(
        GIVEN_UP_AFTER - newest.request.age(context.now)
    )


def _since(unanswered: list[Verdict]) -> float:
    for newer, older in pairwise(each.request for each in unanswered):
        if newer.created - older.created > GIVEN_UP_AFTER:
            return newer.created
    return unanswered[-1].request.created
