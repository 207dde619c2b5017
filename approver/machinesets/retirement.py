"""Whether lowering a set's replicas would remove the named Machines, and no others."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from msgspec import Struct

from approver.machinesets.machineset import RETIRING, MachineSet
from approver.machinesets.replica import Replica
from approver.model.duration import HOUR
from approver.model.machine import MACHINE_API

# Under `Oldest`, older Machine API controllers round the priority of a Machine up to that of a
# marked one at about 374 days.
TIES_WHEN_OLDER = 365 * 24 * HOUR


class RetireResult(StrEnum):
    RETIRE = "retire"  # Only in a plan.
    RETIRED = "retired"
    DONE = "done"
    REFUSED = "refused"
    FAILED = "failed"


class Why(StrEnum):
    GONE = "Gone"
    DELETING = "Deleting"
    RECORDED = "Recorded"

    AMBIGUOUS = "Ambiguous"
    CONTROL_PLANE = "ControlPlane"
    NO_MACHINE_SET = "NoMachineSet"
    STRAY = "Stray"
    ALREADY_MARKED = "AlreadyMarked"
    NOT_TAKEN = "NotTaken"
    MACHINE_DEPLOYMENT = "MachineDeployment"
    SET_INACTIVE = "SetInactive"
    BUSY = "Busy"
    UNSETTLED = "Unsettled"
    BELOW_MINIMUM = "BelowMinimum"
    OTHER_VICTIM = "OtherVictim"


class Ruling(Struct, frozen=True):
    outcome: RetireResult
    reason: Why | None
    detail: str

    @property
    def may_pass(self) -> bool:
        """Whether another run, or the set's controller, may be about to end this refusal."""
        return self.reason in (Why.BUSY, Why.UNSETTLED)


@dataclass(frozen=True)
class SetState:
    machine_set: MachineSet | None
    machines: Mapping[str, Replica]  # All of its namespace, by UID.
    now: float

    @cached_property
    def live(self) -> frozenset[str]:
        return frozenset(uid for uid, each in self.machines.items() if not each.deleting)

    @cached_property
    def members(self) -> list[Replica]:
        """The live Machines that the set counts, which include orphans that it would adopt."""
        if (home := self.machine_set) is None:
            return []
        return [
            each
            for each in self.machines.values()
            if not each.deleting
            and each.owner.uid in (home.uid, "")
            and not home.selector.misses(each.labels)
        ]

    def is_about_to_go(self, machine: Replica) -> bool:
        """The set was lowered for it, and its controller has yet to act."""
        home = self.machine_set
        if home is None or machine.uid not in home.retired:
            return False
        return machine.is_marked and len(self.members) > (home.replicas or 0)


def judge(uids: Set[str], state: SetState) -> dict[str, Ruling]:
    """Those that pass their own checks are retired together, or refused together."""
    rulings = {uid: ruling for uid in uids if (ruling := _of_machine(uid, state))}
    if state.machine_set and (rest := uids - rulings.keys()):
        rulings |= dict.fromkeys(rest, _of_set(state.machine_set, rest, state))
    return rulings


def _of_machine(uid: str, state: SetState) -> Ruling | None:
    machine, home = state.machines.get(uid), state.machine_set
    if machine is None:
        return Ruling(RetireResult.DONE, Why.GONE, "it is gone")
    if machine.deleting:
        return Ruling(RetireResult.DONE, Why.DELETING, "it is being deleted")
    if machine.control_plane:
        return _refuse(Why.CONTROL_PLANE, "it belongs to the control plane")
    if home is None or machine.owner.uid != home.uid:
        return _refuse(Why.NO_MACHINE_SET, "no MachineSet controls it: delete it instead")
    if state.is_about_to_go(machine):
        return Ruling(RetireResult.DONE, Why.RECORDED, "its set has been lowered for it already")
    if uid in home.retired:
        return _refuse(
            Why.NOT_TAKEN,
            "its set was lowered for it once, but has since grown or lost another Machine, or "
            "the mark was removed: delete it instead",
        )
    if miss := home.selector.misses(machine.labels):
        return _refuse(Why.STRAY, f"its set does not count it ({miss}): delete it instead")
    if machine.other_mark:
        return _refuse(
            Why.ALREADY_MARKED,
            f"someone else set {machine.other_mark} on it, and may lower the replicas too",
        )
    return None


def _of_set(home: MachineSet, uids: Set[str], state: SetState) -> Ruling:
    if home.deployment:
        return _refuse(
            Why.MACHINE_DEPLOYMENT, f"MachineDeployment {home.deployment} decides the set's size"
        )
    if home.replicas is None or home.deleting or home.paused:
        problem = "is being deleted" if home.deleting else "is paused, or has no spec.replicas"
        return _refuse(Why.SET_INACTIVE, f"the set {problem}")
    if others := (home.retiring & state.live) - uids:
        names = ", ".join(sorted(state.machines[uid].name for uid in others))
        return _refuse(
            Why.BUSY,
            f"another run is retiring {names}: if it was killed, run it again, or remove the "
            f"set's annotation {RETIRING} and its marks",
        )
    # Cluster API counts deleting Machines too, but also picks them first: it comes to the same.
    if len(state.members) != home.replicas:
        return _refuse(
            Why.UNSETTLED,
            f"the set wants {home.replicas} Machines and has {len(state.members)} that are not "
            "being deleted, so its controller would not remove just these",
        )
    left = home.replicas - len(uids)
    if home.minimum and not _is_at_least(left, home.minimum):
        return _refuse(
            Why.BELOW_MINIMUM,
            f"{left} would be left, and the autoscaler's minimum is {home.minimum[:32]}",
        )
    if rival := next(_rivals(home, uids, state), None):
        return _refuse(Why.OTHER_VICTIM, f"the set's controller might pick another: {rival}")
    return Ruling(RetireResult.RETIRE, None, f"replicas {home.replicas} -> {left}")


def _rivals(home: MachineSet, uids: Set[str], state: SetState) -> Iterator[str]:
    """Every other Machine that ranks as high as a marked one."""
    for other in state.members:
        if other.uid in uids:
            continue
        if other.is_marked:
            yield f"{other.name} has a delete mark"
        if home.group == MACHINE_API:
            if other.errored:
                yield f"{other.name} has an error in its status"
            if home.delete_policy == "Oldest" and state.now - other.created > TIES_WHEN_OLDER:
                yield f"{other.name} is over a year old, and deletePolicy is Oldest"


def _is_at_least(count: int, minimum: str) -> bool:
    try:
        return count >= int(minimum)
    except ValueError:  # What we cannot read might have said no.
        return False


def _refuse(reason: Why, detail: str) -> Ruling:
    return Ruling(RetireResult.REFUSED, reason, detail)
