"""Whether one key alone asks for a node, where the Machine's age no longer speaks for any."""

import math

from approver.model.fields import format_time
from approver.model.request import Request
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, listing
from approver.rules.view import Case


def check_no_rival(case: Case, request: Request) -> Check:
    wanted = "no live request with another key"
    rivals = [each for each in case.other_keys(request) if case.lasts(each.contests_for(case.now))]
    if not rivals:
        return Check(True, Reason.CONTESTED, wanted, f"only the key of {request.name}")
    last = rivals[0].rival_until
    until = format_time(last) if last < math.inf else "it is deleted"
    seen = f"{listing(sorted(each.name for each in rivals))}, until {until}"
    contested = Check(False, Reason.CONTESTED, wanted, seen)
    # The newest may be the thief's, so a person must say which one is the kubelet's.
    return case.unless_waived(contested) if request.name in case.waivers.csrs else contested


def check_not_passed_over(case: Case, request: Request) -> list[Check]:
    """Once a person has named one of the node's requests, no other can pass or supersede it."""
    named = case.waivers.csrs
    if (
        named
        and request.name not in named
        and any(each.name in named for each in case.view.requests)
    ):
        return [Check(False, Reason.CONTESTED, "the request that was named", "another")]
    return []
