"""Removes the named Machines, and shrinks each set by just that many, however often it runs."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence, Set
from dataclasses import dataclass, replace
from typing import TypeVar

from msgspec import Struct, structs

from approver.errors import UserError
from approver.hosts.machines import MachineScope
from approver.kube.client import Client
from approver.kube.errors import KubeError, UnreachableError, has_code
from approver.kube.resource import Resource
from approver.machinesets.replica import Replica, read_replica
from approver.machinesets.retirement import RetireResult, Ruling, Why, judge
from approver.machinesets.set_editor import SetChangedError, SetEditor, Snapshot
from approver.model.machine import cluster_of

MAX_MACHINES = 1000  # Their UIDs must fit into an annotation.
ATTEMPTS = 12
LONGEST_PAUSE = 0.5

T = TypeVar("T")


class RetireStep(Struct, frozen=True, kw_only=True, rename="camel"):
    machine: str
    uid: str = ""
    api_group: str = ""
    machine_set: str = ""
    outcome: RetireResult
    reason: Why | None = None
    detail: str = ""

    def after(self, ruling: Ruling) -> "RetireStep":
        return structs.replace(self, **structs.asdict(ruling))


@dataclass(frozen=True)
class Plan:
    unmatched: list[RetireStep]
    by_set: dict[SetEditor, list[RetireStep]]

    @property
    def steps(self) -> list[RetireStep]:
        return _in_order(self.unmatched, *self.by_set.values())


async def make_plan(
    client: Client, scope: MachineScope, names: Sequence[str], patience: float
) -> Plan:
    """Only reads. It pins each name to a UID, and waits that long for a set that is busy."""
    unmatched: list[RetireStep] = []
    targets = defaultdict[SetEditor, dict[str, Replica]](dict)
    for name, matches in (await _find(client, scope, names)).items():
        if len(matches) == 1:
            [(api, machine)] = matches
            targets[SetEditor(client, api, machine.owner)][machine.uid] = machine
        else:
            unmatched.append(_unmatched(name, matches, scope))

    by_set = {}
    for editor, machines in targets.items():
        _, rulings = await _rule(editor, set(machines), time.monotonic() + patience)
        by_set[editor] = [_step(editor, each, rulings[uid]) for uid, each in machines.items()]
    return Plan(unmatched, by_set)


async def carry_out(plan: Plan, patience: float) -> list[RetireStep]:
    """Judges again before it writes, and never retires what the plan did not."""
    done = [await _carry_out(editor, steps, patience) for editor, steps in plan.by_set.items()]
    return _in_order(plan.unmatched, *done)


async def _carry_out(
    editor: SetEditor, steps: list[RetireStep], patience: float
) -> list[RetireStep]:
    agreed = {step.uid for step in steps if step.outcome is RetireResult.RETIRE}
    deadline = time.monotonic() + patience

    async def shrink() -> dict[str, Ruling]:
        snapshot, rulings = await _rule(editor, agreed, deadline)
        going = {uid for uid, ruling in rulings.items() if ruling.outcome is RetireResult.RETIRE}
        if going:
            await editor.shrink(snapshot, going)
        return rulings | {
            uid: structs.replace(rulings[uid], outcome=RetireResult.RETIRED) for uid in going
        }

    async def withdraw() -> None:
        await editor.withdraw(await editor.read(left), left)

    try:
        rulings = await _retrying(shrink) if agreed else {}
    except KubeError as error:
        rulings = dict.fromkeys(agreed, Ruling(RetireResult.FAILED, None, str(error)))
    steps = [step.after(rulings[step.uid]) if step.uid in rulings else step for step in steps]

    if left := {
        step.uid for step in steps if step.outcome in (RetireResult.REFUSED, RetireResult.FAILED)
    }:
        try:
            await _retrying(withdraw)
        except KubeError as error:
            return [_maybe_marked(step, error) if step.uid in left else step for step in steps]
    return steps


async def _rule(
    editor: SetEditor, uids: Set[str], deadline: float
) -> tuple[Snapshot, dict[str, Ruling]]:
    while True:
        snapshot = await _retrying(lambda: editor.read(uids))
        rulings = judge(uids, snapshot.state)
        if time.monotonic() >= deadline or not any(each.may_pass for each in rulings.values()):
            return snapshot, rulings
        await asyncio.sleep(LONGEST_PAUSE)


async def _retrying(attempt: Callable[[], Awaitable[T]]) -> T:
    """Every attempt starts from a new read, so a write whose reply was lost is not made twice."""
    for _ in range(ATTEMPTS - 1):
        try:
            return await attempt()
        except (SetChangedError, UnreachableError):
            pause = 0.0
        except KubeError as error:
            if not has_code(error, 404, 409, 429, 500, 502, 503, 504):
                raise
            pause = error.retry_after
        # Random, so that two runs stop tripping each other up.
        await asyncio.sleep(pause + random.uniform(0, LONGEST_PAUSE))
    return await attempt()


async def _find(
    client: Client, scope: MachineScope, names: Sequence[str]
) -> dict[str, list[tuple[Resource, Replica]]]:
    _check(names, scope)
    found: dict[str, dict[str, tuple[Resource, Replica]]] = {name: {} for name in names}
    for api in await _served(client, scope):
        async for page in client.pages(api.path()):
            for obj in page["items"]:
                if scope.cluster_name in ("", cluster_of(obj, api.group)):
                    machine = read_replica(obj)
                    home = replace(api, namespace=machine.namespace)
                    for name in found.keys() & {machine.name, str(machine)}:
                        found[name].setdefault(machine.uid, (home, machine))
    return {name: list(matches.values()) for name, matches in found.items()}


def _check(names: Sequence[str], scope: MachineScope) -> None:
    if len(names) > MAX_MACHINES:
        raise UserError(f"name at most {MAX_MACHINES} Machines at a time")
    for name in names:
        namespace = name.rpartition("/")[0]
        if namespace and scope.namespace not in ("", namespace):
            raise UserError(f"{name} is outside --machine-namespace={scope.namespace}")


async def _served(client: Client, scope: MachineScope) -> list[Resource]:
    served = [
        replace(api, version=path.split("/")[3])
        for api in scope.resources()
        if (path := await api.locate(client))
    ]
    if not served:  # Or every name would count as gone.
        raise UserError(
            f"this cluster serves no Machines of {_groups(scope)}: check --api-group-version "
            "and --management-cluster-kubeconfig"
        )
    return served


def _step(editor: SetEditor, machine: Replica, ruling: Ruling) -> RetireStep:
    return RetireStep(
        machine=str(machine),
        uid=machine.uid,
        api_group=editor.machines.group,
        machine_set=machine.owner.name if machine.owner.kind == "MachineSet" else "",
        **structs.asdict(ruling),
    )


def _unmatched(
    name: str, matches: list[tuple[Resource, Replica]], scope: MachineScope
) -> RetireStep:
    if not matches:
        detail = f"it is gone, or was never among the Machines of {_groups(scope)}"
        return RetireStep(machine=name, outcome=RetireResult.DONE, reason=Why.GONE, detail=detail)
    which = " or ".join(f"{machine} ({api.group})" for api, machine in matches)
    detail = f"it could be {which}: give NAMESPACE/NAME, or one --api-group-version"
    return RetireStep(
        machine=name, outcome=RetireResult.REFUSED, reason=Why.AMBIGUOUS, detail=detail
    )


def _maybe_marked(step: RetireStep, error: KubeError) -> RetireStep:
    detail = f"{step.detail}; a mark may be left on it, so run this again ({error})"
    return step.after(Ruling(RetireResult.FAILED, step.reason, detail))


def _groups(scope: MachineScope) -> str:
    return " or ".join(dict(scope.apis))


def _in_order(*lists: list[RetireStep]) -> list[RetireStep]:
    return sorted((step for each in lists for step in each), key=lambda step: step.machine)
