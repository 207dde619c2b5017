"""Round after round on the same two processes, which must not grow."""

import itertools
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

# Whoever leads at the end of a round may have an idle connection for each of its 32 workers.
ALLOWED_GROWTH = {"memory_mib": 4, "tasks": 4, "sockets": 33}
FEWEST_ROUNDS = 4
SOAK_LEASE = 20  # Ten minutes on a busy host bring hiccups that a short Lease would not outlast.


async def soak(trial, seconds):
    """Returns each replica's vital signs after each round."""
    faults, deadline = trial.faults, time.monotonic() + seconds
    # A new process would hide what the old one had leaked.
    lanes = [[each for each in lane if each != faults.leader_killed] for lane in faults.lanes()]
    # The long faults come alone, or another would end them early.
    long_ones = [[faults.machines_cut_off]], [[faults.watch_frozen_for_long]]
    plan = itertools.cycle([each for long in long_ones for each in (lanes, long, lanes)])
    signs, rounds = {}, 0
    while not trial.problems and (time.monotonic() < deadline or rounds < FEWEST_ROUNDS):
        rounds += 1
        await trial.round(next(plan))
        for name, replica in trial.replicas.running.items():
            for sign, value in (await _vital_signs(replica)).items():
                signs.setdefault(name, {}).setdefault(sign, []).append(value)
    if not trial.problems:
        trial.problems += [f"{name}: {each}" for name in signs for each in growth(signs[name])]
    return signs


def growth(signs):
    """Compares the first third of the rounds with the last. The very first only warms up."""
    for sign, (_, *values) in signs.items():
        third = max(1, len(values) // 3)
        early, late = median(values[:third]), median(values[-third:])
        if late - early > ALLOWED_GROWTH[sign]:
            yield f"{sign} grew from {early:g} to {late:g}"


async def _vital_signs(replica):
    sockets = 0
    for descriptor in Path(f"/proc/{replica.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets += descriptor.readlink().name.startswith("socket:")
    return {
        "memory_mib": round(await replica.metric("process_resident_memory_bytes") / 2**20, 1),
        "tasks": int(await replica.metric("machine_approver_tasks")),
        "sockets": sockets,
    }
