"""Whether lowering a set's replicas would remove the named Machines, and no others."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial

from msgspec import Struct

from approver.machinesets.machineset import RETIRING, MachineSet
from approver.machinesets.replica import DELETE_MARKS, Replica
from approver.model.duration import HOUR
from approver.model.machine_apis import MACHINE_API

# Under `Oldest`, older Machine API controllers round the priority of a Machine up to that of a
# marked one at about 374 days.
TIES_WHEN_OLDER = 365 * 24 * HOUR

_DELETE_IT = "Use kubectl delete instead."


class RetireResult(StrEnum):
    RETIRE = "retire"  # Only in a plan.
    RETIRED = "retired"
    DONE = "done"
    REFUSED = "refused"
    FAILED = "failed"


class RetireReason(StrEnum):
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


class RetireVerdict(Struct, frozen=True):
    outcome: RetireResult
    reason: RetireReason | None
    detail: str

    @property
    def is_temporary(self) -> bool:
        """Whether another run, or the set's controller, may be about to end this refusal."""
        return self.reason in (RetireReason.BUSY, RetireReason.UNSETTLED)


_done = partial(RetireVerdict, RetireResult.DONE)
_refuse = partial(RetireVerdict, RetireResult.REFUSED)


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
        if (machine_set := self.machine_set) is None:
            return []
        return [
            each
            for each in self.machines.values()
            if not each.deleting
            and each.owner.uid in (machine_set.uid, "")
            and not machine_set.selector.misses(each.labels)
        ]

    def is_about_to_go(self, machine: Replica) -> bool:
        """Whether the set was scaled down for this Machine, which is not being deleted yet."""
        machine_set = self.machine_set
        if machine_set is None or machine.uid not in machine_set.retired:
            return False
        return machine.is_marked and len(self.members) > (machine_set.replicas or 0)


def judge(uids: Set[str], state: SetState) -> dict[str, RetireVerdict]:
    """The Machines that pass their own checks are retired together, or refused together."""
    verdicts = {uid: verdict for uid in uids if (verdict := _check_machine(uid, state))}
    if state.machine_set and (rest := uids - verdicts.keys()):
        verdicts |= dict.fromkeys(rest, _check_set(state.machine_set, rest, state))
    return verdicts


def _check_machine(uid: str, state: SetState) -> RetireVerdict | None:
    machine, machine_set = state.machines.get(uid), state.machine_set
    if machine is None:
        return _done(RetireReason.GONE, "The Machine no longer exists.")
    if machine.deleting:
        return _done(RetireReason.DELETING, "The Machine is being deleted.")
    if machine.control_plane:
        return _refuse(RetireReason.CONTROL_PLANE, "Control plane Machines cannot be retired.")
    if machine_set is None or machine.owner.uid != machine_set.uid:
        return _refuse(
            RetireReason.NO_MACHINE_SET, f"No MachineSet controls the Machine. {_DELETE_IT}"
        )
    if state.is_about_to_go(machine):
        return _done(RetireReason.RECORDED, "The MachineSet was already scaled down for it.")
    if uid in machine_set.retired:
        return _refuse(
            RetireReason.NOT_TAKEN,
            "The MachineSet was scaled down for this Machine before. Since then it has grown or "
            f"lost another Machine, or the delete annotation was removed. {_DELETE_IT}",
        )
    if miss := machine_set.selector.misses(machine.labels):
        return _refuse(
            RetireReason.STRAY, f"The MachineSet does not select the Machine ({miss}). {_DELETE_IT}"
        )
    if machine.other_mark:
        return _refuse(
            RetireReason.ALREADY_MARKED,
            f"Someone else set {machine.other_mark} on the Machine, and may also scale the "
            "MachineSet down. If they will not, remove that annotation and run this again.",
        )
    return None


def _check_set(machine_set: MachineSet, uids: Set[str], state: SetState) -> RetireVerdict:
    if machine_set.deployment:
        return _refuse(
            RetireReason.MACHINE_DEPLOYMENT,
            f"MachineDeployment {machine_set.deployment} controls the size of the MachineSet. "
            f"Annotate the Machine with {DELETE_MARKS[machine_set.group][0]}=yes, then scale the "
            "MachineDeployment down.",
        )
    if machine_set.deleting:
        return _refuse(RetireReason.SET_INACTIVE, f"MachineSet {machine_set} is being deleted.")
    if machine_set.paused:
        return _refuse(
            RetireReason.SET_INACTIVE,
            f"MachineSet {machine_set} or its Cluster is paused, so no Machine would be deleted.",
        )
    if machine_set.replicas is None:
        return _refuse(RetireReason.SET_INACTIVE, f"MachineSet {machine_set} has no spec.replicas.")
    if others := (machine_set.retiring & state.live) - uids:
        names = ", ".join(sorted(state.machines[uid].name for uid in others))
        return _refuse(
            RetireReason.BUSY,
            f"Another run is retiring {names}. If that run was killed, repeat it, or remove the "
            f"MachineSet's annotation {RETIRING} and the delete annotations of those Machines.",
        )
    # Cluster API counts deleting Machines too, but deletes them first, with the same result.
    if len(state.members) != machine_set.replicas:
        return _refuse(
            RetireReason.UNSETTLED,
            f"The MachineSet has spec.replicas {machine_set.replicas}, but {len(state.members)} "
            "Machines that are not being deleted. Run this again when it has finished scaling.",
        )
    remaining = machine_set.replicas - len(uids)
    if machine_set.minimum and not _is_at_least(remaining, machine_set.minimum):
        return _refuse(
            RetireReason.BELOW_MINIMUM,
            f"The MachineSet would have {remaining} replicas, but the autoscaler's minimum is "
            f"{machine_set.minimum[:32]}. Lower that minimum first.",
        )
    if other := next(_other_candidates(machine_set, uids, state), None):
        return _refuse(
            RetireReason.OTHER_VICTIM,
            f"The MachineSet might delete another Machine instead, because {other}.",
        )
    return RetireVerdict(
        RetireResult.RETIRE, None, f"replicas {machine_set.replicas} -> {remaining}"
    )


def _other_candidates(machine_set: MachineSet, uids: Set[str], state: SetState) -> Iterator[str]:
    """Every other Machine that ranks as high as a marked one."""
    for other in state.members:
        if other.uid in uids:
            continue
        if other.is_marked:
            yield f"{other.name} has a delete annotation"
        if machine_set.group == MACHINE_API:
            if other.errored:
                yield f"{other.name} has an error in its status"
            is_old = state.now - other.created > TIES_WHEN_OLDER
            if is_old and machine_set.delete_policy == "Oldest":
                yield f"{other.name} is over a year old, and deletePolicy is Oldest"


def _is_at_least(count: int, minimum: str) -> bool:
    try:
        return count >= int(minimum)
    except ValueError:  # An unreadable minimum might forbid it.
        return False
