"""The period of a recovery: the host answers, and one key asks, for all of `settle`."""

from approver.model.address import INTERNAL_IP, is_dialable, values
from approver.model.duration import format_duration
from approver.model.facts import Known, Unknown
from approver.model.machine import Machine
from approver.model.request import Request
from approver.rules.contest import check_no_rival
from approver.rules.questions import KNOCK_EVERY, Knock
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, listing, unverified
from approver.rules.view import Case, View

USUAL_KUBELET_PORT = 10250  # For a Node that is gone, where that has been waived.
MAX_ADDRESSES = 16
TIME_TO_ISSUE = 5  # An approval later than this before a key is dropped may come to nothing.


class Settling:
    """Its `checks` pass from `end` on, which is on the monotonic clock."""

    def __init__(self, case: Case, request: Request, machine: Machine | None) -> None:
        self._case, self._request, self._machine = case, request, machine
        self._settle = case.policy.node_recovery.settle
        self._answering: Knock | None = None
        self.end = request.seen + self._settle
        contest = check_no_rival(case, request)
        if (others := case.other_keys(request)) and not contest.waived:
            self._begin_no_sooner_than(case.now.monotonic + others[0].contests_for(case.now))
        if isinstance(case.view.undisturbed_since, Known):
            self._begin_no_sooner_than(case.view.undisturbed_since.value)
        host = case.unless_waived(self._check_host())
        self.checks = [contest, host]
        if contest.passed and host.passed:
            self.checks.append(self._check_period())

    def still_answers_for(self, view: View, machine: Machine | None) -> bool:
        return self._answering is None or self._answering in doors_of(view, machine)

    def _check_host(self) -> Check:
        """Knocking twice keeps out a request that lies in wait for the host to boot."""
        case = self._case
        wanted = "the kubelet's port open at an InternalIP that is the host's alone"
        doors = doors_of(case.view, self._machine)
        if not doors or case.waivers.cover(Reason.HOST_SILENT, case.view.name):
            flaws = filter(None, _candidates(case.view, self._machine).values())
            return Check(False, Reason.HOST_SILENT, wanted, "; ".join(flaws) or "no address to try")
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
        if not self._request.is_live(case.now.server + TIME_TO_ISSUE):
            seen = "a dropped key, or one about to be; the next request will do"
            return Check(False, Reason.SETTLING, wanted, seen)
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


def doors_of(view: View, machine: Machine | None) -> list[Knock]:
    return [door for door, flaw in _candidates(view, machine).items() if not flaw]


def _candidates(view: View, machine: Machine | None) -> dict[Knock, str]:
    """Each with why it is not tried. A Node's own addresses count only if NoMachine is waived."""
    node = view.node.value if isinstance(view.node, Known) else None
    owner, port = machine or node, node.kubelet_port if node else USUAL_KUBELET_PORT
    if owner is None or port is None:
        return {}

    def flaw(ip: str) -> str:
        for holder in view.other_holders(ip, machine):
            return f"{ip}, which {type(holder).__name__} {holder} lists too"
        return "" if is_dialable(ip, view.dial_loopback) else f"{ip}, which we do not dial"

    return {
        Knock(ip, port): flaw(ip) for ip in values(owner.addresses, INTERNAL_IP)[:MAX_ADDRESSES]
    }
