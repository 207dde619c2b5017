"""Whether every MachineSet can find its own Machines."""

import shlex
import time
from collections import defaultdict
from collections.abc import AsyncIterator

from approver.commands.context import CommandContext
from approver.commands.doctor.finding import Finding, Result, ok, unknown
from approver.machinesets.informer import machine_sets_of
from approver.machinesets.machineset import PAUSED, MachineSet
from approver.model.owner import Labels
from approver.rules.checks import a_few


async def check_strays(context: CommandContext) -> AsyncIterator[Finding]:
    findings = []
    for resource, store in context.machines.by_api.items():
        by_set = defaultdict[str, dict[str, Labels]](dict)
        for machine in store.all():
            if machine.membership and not machine.deleting:
                by_set[machine.membership.set_uid][machine.name] = machine.membership.labels
        if stale := store.stale_reason(time.monotonic()):
            findings.append(unknown(stale))
        elif by_set:
            sets = machine_sets_of(resource, context.clients.management)
            await sets.load()
            findings += filter(None, (_of_set(each, by_set[each.uid]) for each in sets.store.all()))
    for finding in findings or [ok("no MachineSet misses a Machine of its own")]:
        yield finding


def _of_set(home: MachineSet, machines: dict[str, Labels]) -> Finding | None:
    strays = sorted(name for name, labels in machines.items() if home.selector.misses(labels))
    if not strays:
        return None
    summary = (
        f"MachineSet {home} does not select {len(strays):,} of its Machines ({a_few(strays)}): "
        f"{home.selector.misses(machines[strays[0]])}"
    )
    namespace, selected = f"--namespace={home.namespace}", len(machines) - len(strays)
    delete = shlex.join(["kubectl", "delete", namespace, f"machines.{home.group}", *strays])
    if selected >= (home.replicas or 0):
        step = "It makes no more for now. To delete the strays:"
        return Finding(Result.WARN, summary, step, (delete,))

    target = [namespace, f"machinesets.{home.group}/{home.name}"]
    if home.deployment:  # It would scale the set back up, and its other sets may be sound.
        stop = shlex.join(["kubectl", "annotate", *target, f"{PAUSED}=true"])
    else:  # Down to those that it selects, so that stopping it deletes none of them.
        stop = shlex.join(["kubectl", "scale", *target, f"--replicas={selected}"])
    step = (
        "It may be making Machines without end. Stop it, delete the strays, and run doctor again "
        "for any made since. Then replace it with one that has the right labels:"
    )
    return Finding(Result.FAIL, summary, step, (stop, delete))
