"""Whether a node is waiting, and since when."""

from itertools import pairwise

from approver.model.duration import MINUTE
from approver.model.request import State
from approver.rules.reasons import Reason
from approver.rules.requesters import is_stranger
from approver.rules.verdict import Verdict, Wait
from approver.rules.view import Case

# A kubelet asks every 15 minutes and a bit. One that has not for 20 has stopped.
GIVEN_UP_AFTER = 20 * MINUTE
NOT_OURS_GRACE = MINUTE


def find_waits(case: Case, newest_first: list[Verdict]) -> list[Wait]:
    """Of one kind. Strangers wait apart, so that they can neither hide nor fake a node's wait."""
    issued = (each.request.created for each in newest_first if each.request.state is State.ISSUED)
    last_issued = next(issued, 0.0)
    unanswered: dict[bool, list[Verdict]] = {}
    for verdict in newest_first:
        request = verdict.request
        if request.created >= last_issued and request.state not in (State.ISSUED, State.DENIED):
            unanswered.setdefault(is_stranger(request, case.policy), []).append(verdict)
    return [
        Wait(verdicts[0], _since(verdicts), stranger, case.view.is_known and not stranger)
        for stranger, verdicts in unanswered.items()
        if _still_waits(case, verdicts)
    ]


def _still_waits(case: Case, unanswered: list[Verdict]) -> bool:
    newest = unanswered[0]
    if newest.reason is Reason.SUPERSEDED:
        return False
    if newest.reason is Reason.NOT_OURS and case.is_before(_since(unanswered) + NOT_OURS_GRACE):
        return False
    return not newest.request.ages or case.lasts(GIVEN_UP_AFTER - newest.request.age(case.now))


def _since(unanswered: list[Verdict]) -> float:
    for newer, older in pairwise(each.request for each in unanswered):
        if newer.created - older.created > GIVEN_UP_AFTER:
            return newer.created
    return unanswered[-1].request.created
