"""The period of a recovery: the host answers, and one key asks, for all of `settle`."""

import math

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.duration import format_duration
from approver.model.facts import Known, Unknown
from approver.model.fields import format_time
from approver.model.machine import Machine
from approver.model.request import Request
from approver.rules.questions import KNOCK_EVERY, Knock
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, listing, unverified
from approver.rules.view import Case, View

USUAL_KUBELET_PORT = 10250  # For a Node that is gone, where that has been waived.
MAX_ADDRESSES = 16


class Settling:
    """Its `checks` pass from `end` on, which is on the monotonic clock."""

    def __init__(self, case: Case, request: Request, machine: Machine | None) -> None:
        self._case, self._request, self._machine = case, request, machine
        self._settle = case.policy.node_recovery.settle
        self._answering: Knock | None = None
        self.end = request.seen + self._settle
        contest = self._check_no_rival()
        if isinstance(case.view.undisturbed_since, Known):
            self._begin_no_sooner_than(case.view.undisturbed_since.value)
        host = case.unless_waived(self._check_host())
        self.checks = [contest, host]
        if contest.passed and host.passed:
            self.checks.append(self._check_period())

    def still_answers_for(self, view: View, machine: Machine | None) -> bool:
        return self._answering is None or self._answering in _doors(view, machine)

    def _check_no_rival(self) -> Check:
        case, request = self._case, self._request
        others = case.other_keys(request)
        rivals = sorted(other.name for other in others if case.is_before(other.rival_until))
        last = others[0].rival_until if others else -math.inf
        wanted = "no live request with another key"
        if not rivals:
            self._begin_no_sooner_than(case.now.monotonic - (case.now.server - last))
            return Check(True, Reason.CONTESTED, wanted, f"only the key of {request.name}")
        until = format_time(last) if last < math.inf else "it is deleted"
        contested = Check(False, Reason.CONTESTED, wanted, f"{listing(rivals)}, until {until}")
        # The newest may be the thief's, so a person must say which one is the kubelet's.
        return case.unless_waived(contested) if request.name in case.waivers.csrs else contested

    def _check_host(self) -> Check:
        """Knocking twice keeps out a request that lies in wait for the host to boot."""
        case, wanted = (
            self._case,
            "the kubelet's port open at an InternalIP that is the host's alone",
        )
        doors = _doors(case.view, self._machine)
        if Reason.HOST_SILENT in case.waivers.reasons or not doors:
            return Check(False, Reason.HOST_SILENT, wanted, "no address to try")
        case.look_again_in(KNOCK_EVERY)
        answers = {door: case.ask(door, KNOCK_EVERY) for door in doors}
        open_since = {door: each.value for door, each in answers.items() if isinstance(each, Known)}
        if not open_since:
            for answer in answers.values():
                if isinstance(answer, Unknown):
                    return unverified(wanted, answer)
            return Check(False, Reason.HOST_SILENT, wanted, f"no answer at {listing(doors)}")

        door = self._answering = min(open_since, key=open_since.__getitem__)
        self._begin_no_sooner_than(open_since[door])
        if self.end <= case.now.monotonic:
            last = case.ask(door, KNOCK_EVERY, since=self.end)
            if isinstance(last, Unknown):
                return unverified(wanted, last)
        return Check(True, Reason.HOST_SILENT, wanted, f"{door} open")

    def _check_period(self) -> Check:
        case, length = self._case, format_duration(self._settle)
        wanted = f"all this, and this request live, for {length} (nodeRecovery.settle)"
        if not self._request.is_live(case.now.server):
            return Check(False, Reason.SETTLING, wanted, "a dropped key; the next request will do")
        if isinstance(case.view.undisturbed_since, Unknown):
            return unverified(wanted, case.view.undisturbed_since)
        left = self.end - case.now.monotonic
        seen = "less so far" if left > 0 else f"all this for {length}"
        check = case.unless_waived(Check(left <= 0, Reason.SETTLING, wanted, seen))
        if check.waived:
            self.end = self._request.seen
        elif left > 0:
            case.look_again_in(left)
        return check

    def _begin_no_sooner_than(self, monotonic: float) -> None:
        self.end = max(self.end, monotonic + self._settle)


def _doors(view: View, machine: Machine | None) -> list[Knock]:
    """At the Machine's addresses. Those that the Node reports count only if NoMachine is waived."""
    node = view.node.value if isinstance(view.node, Known) else None
    owner, port = machine or node, node.kubelet_port if node else USUAL_KUBELET_PORT
    if owner is None or port is None:
        return []
    return [
        Knock(ip, port)
        for ip in dict.fromkeys(values(owner.addresses, INTERNAL_IP)[:MAX_ADDRESSES])
        if is_dialable(ip) and not view.other_holders(ip, machine)
    ]
