"""What must hold for the approver's pods after every step."""

from tests.system.nodes.cluster.release import AGENT
from tests.system.nodes.shell import note

MIB = 2**20
NEVER = "9999"
# The working set is what the kubelet compares with the request when it evicts.
_MEMORY = """
cd /sys/fs/cgroup/kubepods.slice/*/*pod{uid}.slice
echo $(($(cat memory.current) - $(sed -n 's/^inactive_file //p' memory.stat)))
for pid in $(cat */cgroup.procs); do sed -n 's/^VmHWM://p' /proc/$pid/status || true; done
"""


def check(cluster, release):
    failures = _failed_probes(release.get("events"))
    assert not failures, failures
    for pod in release.pods():
        guest = cluster.guests.get(pod["spec"].get("nodeName"))
        if guest and guest.is_on and "deletionTimestamp" not in pod["metadata"]:
            [container] = pod["status"]["containerStatuses"]
            assert container["restartCount"] == 0, container
            _check_memory(guest, pod)


def _failed_probes(events):
    """A kubelet also probes a container that it is stopping, which does not count.

    Nor does a startup probe, which only times the emulated CPU. If it keeps failing, the container
    restarts.
    """
    stops = (each for each in events if each["message"].startswith("Stopping container"))
    stopped = {each["involvedObject"]["uid"]: each["firstTimestamp"] for each in stops}
    return [
        each["message"]
        for each in events
        if each["reason"] == "Unhealthy"
        and not each["message"].startswith("Startup probe")
        and not each["involvedObject"]["name"].startswith(AGENT)  # Unready until it has a token.
        and each["firstTimestamp"] < stopped.get(each["involvedObject"]["uid"], NEVER)
    ]


def memory(guest, pod):
    """The pod's working set, and the peak resident size of its largest process, in MiB."""
    uid, name = pod["metadata"]["uid"].replace("-", "_"), pod["metadata"]["name"]
    working_set, *peaks = guest.run(_MEMORY.format(uid=uid)).splitlines()
    used = int(working_set) / MIB, max(int(each.split()[0]) for each in peaks) * 1024 / MIB
    note(f"{name} has a working set of {used[0]:.1f} MiB, peak RSS {used[1]:.1f}")
    return used


def _check_memory(guest, pod):
    used = memory(guest, pod)
    [container] = pod["spec"]["containers"]
    request = container["resources"]["requests"]["memory"]
    assert max(used) < int(request.removesuffix("Mi")), f"{used} MiB are over {request}"
