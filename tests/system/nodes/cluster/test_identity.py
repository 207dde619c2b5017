"""In a cluster of its own, w8 joins by token, outlives its certificates, is cloned and is banned.

The approver runs on w7.
"""

import time
from datetime import UTC, datetime

import pytest

from tests.system.nodes.cluster import pod_health, steps
from tests.system.nodes.cluster.proof import (
    BOOTSTRAP,
    TOKEN,
    agent_on,
    install,
    join_command,
    wait_for_agent,
)
from tests.system.nodes.guest import is_valid
from tests.system.nodes.shell import CommandError, note, until

pytestmark = pytest.mark.xdist_group("identity")

LIFETIME = 180
A_MINUTE = 60


def wait_for_renewal(host):
    before = host.certificate("client")
    until(f"{host.name} has renewed", lambda: host.certificate("client") != before, LIFETIME + 60)


def test_the_guide_installs_the_agent_and_takes_over_joins(kubeadm, release):
    install(kubeadm, release, kubeadm.w7)

    assert "fail" not in release.doctor().values()


def test_a_host_joins_with_the_printed_command_and_no_settle_time(kubeadm, release):
    host = kubeadm.w8
    kubeadm.start_server("kube-controller-manager", f"--cluster-signing-duration={LIFETIME}s")
    host.boot()
    command = join_command(release, "w8")
    thief = steps.ask_as_thief(kubeadm, "w8")

    kubeadm.begin_join(host, command)

    kubeadm.finish_join(host)
    steps.wait_for_logs(kubeadm, "w8")
    expected = [("client", "token-join"), ("serving", "policy")]
    until("the history has both", lambda: release.certificates("w8")[:2] == expected)
    request = kubeadm.get("csr", release.json("history", "w8")["certificates"][0]["csr"])
    asked = datetime.fromisoformat(request["metadata"]["creationTimestamp"])
    approved = datetime.fromisoformat(request["status"]["conditions"][0]["lastUpdateTime"])
    note(f"the join was approved after {(approved - asked).total_seconds():.0f} s")
    assert (approved - asked).total_seconds() < 20  # The settle time is 2 minutes.
    assert "host-token" in release.text("history", "w8")
    assert steps.is_pending(kubeadm, thief)
    kubeadm.kubectl("delete", "csr", thief)


def test_the_agent_is_small_and_gets_a_deleted_kubeconfig_back(kubeadm, release):
    host = kubeadm.w8
    wait_for_agent(release, host)

    host.run(f"rm {BOOTSTRAP}")

    wait_for_agent(release, host)
    working_set, _ = pod_health.memory(host, agent_on(release, "w8"))
    assert working_set < 20
    assert host.run(f"stat -c %a {BOOTSTRAP} {TOKEN}").split() == ["600"] * 2


@pytest.mark.parametrize("outage", [1, 2])
def test_a_worker_whose_certificates_expired_comes_back_by_itself(kubeadm, release, outage):
    host = kubeadm.w8
    wait_for_agent(release, host)
    steps.outlive_certificates(kubeadm, release, host, LIFETIME)
    thief = steps.ask_as_thief(kubeadm, "w8")
    host.boot()
    kubeadm.wait_for_node("w8", "True")
    steps.wait_for_logs(kubeadm, "w8")

    show = "systemctl show --value --property=ExecMainStartTimestampMonotonic,NRestarts kubelet"
    back = time.monotonic()
    *numbers, uptime = host.run(f"{show}; cut -d' ' -f1 /proc/uptime").split()
    restarts, started = sorted(map(int, numbers))
    took = float(uptime) - started / 1e6 - (time.monotonic() - back)
    note(f"w8 was back {took:.0f} s after its kubelet started")
    assert (restarts, took < A_MINUTE) == (0, True)
    recovered = ("client", "token-recovery")
    until("the history has it", lambda: release.certificates("w8").count(recovered) == outage)
    assert steps.is_pending(kubeadm, thief)
    kubeadm.kubectl("delete", "csr", thief)


def test_a_copy_of_its_disk_is_reported_once_both_have_renewed(kubeadm, release):
    def reports():
        return kubeadm.get("events", "--all-namespaces", "--field-selector=reason=ClonedIdentity")

    wait_for_renewal(kubeadm.w8)
    assert reports() == []
    clone = kubeadm.guests["w9"] = kubeadm.w8.clone(9)

    clone.boot()

    [event, *_] = until("the clone is reported", reports, 3 * LIFETIME)
    assert (event["type"], "w8" in event["message"]) == ("Warning", True)
    metrics = release.metrics()
    [count] = (x for x in metrics.splitlines() if x.startswith("machine_approver_cloned_ident"))
    assert float(count.split()[-1]) >= 1
    clone.cut_power()


def test_a_banned_worker_cannot_renew_or_recover(kubeadm, release):
    host = kubeadm.w8

    release.text("ban", "w8", "--note=Its disk was copied.", "--yes")

    assert "Its disk was copied." in release.text("status")
    until("no request is under way", lambda: not steps.pending(kubeadm))
    until(
        "its certificate expires", lambda: not is_valid(host.certificate("client")), LIFETIME + 60
    )
    host.run("systemctl restart kubelet")  # It now asks with its recovery token.
    as_node = f"kubectl --kubeconfig={BOOTSTRAP} create --validate=false --filename=-"
    with pytest.raises(CommandError, match="Node w8 is banned"):
        host.run(as_node, input=steps.client_request("w8"))
    assert "Node w8 is banned" in host.journal()
    assert host.certificate("client").not_valid_after_utc < datetime.now(UTC)
    assert "w8 stays banned" in release.text("unban", "w8", "--yes", codes=(3,))
