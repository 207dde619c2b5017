"""The chart and the image on a kubeadm cluster, from the install to an upgrade and a drain."""

import pytest

from tests.real_cluster.prerequisites import CommandError
from tests.real_cluster.release import NAME

pytestmark = pytest.mark.timeout(2400)  # The first test also builds the images.

FIRST_RELEASE_VALUES = {
    "logFormat": "json",
    "podLabels": {"team": "nodes"},
    "config": {"servingPolicy": {"ipRanges": ["192.0.2.0/26"], "names": [r"cp|w\d"]}},
}


def run_pod(cluster, node):
    """Starts a pod that prints a line, and returns its name."""
    name = f"hello-{node}"
    script = "import signal; print('hello', flush=True); signal.pause()"
    image = "localhost/machine-approver:current"
    container = {"name": "hello", "image": image, "command": ["python", "-c", script]}
    spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 0}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    cluster.until("the default ServiceAccount exists", lambda: cluster.get("sa", "default"))
    cluster.apply(pod)
    cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=3m")
    return name


def wait_for_logs(cluster, pod):
    cluster.until(f"kubectl logs {pod} works", lambda: cluster.kubectl("logs", pod) == "hello\n")


def lose_serving_certificate(host):
    host.run("rm", "/var/lib/kubelet/pki/kubelet-server-current.pem")
    host.stop("kubelet")


def check_approvals_work(cluster, node):
    host = cluster.hosts[node]
    lose_serving_certificate(host)
    cluster.until(f"{node} has a new serving certificate", lambda: host.certificate("server"))


def drain(cluster, node):
    cluster.kubectl("drain", node, "--delete-emptydir-data", "--force", "--timeout=4m")
    cluster.note(f"{node} is drained")


def test_kubectl_logs_fails_before_the_install_and_works_after(kubeadm, release):
    pod = run_pod(kubeadm, "cp")
    with pytest.raises(CommandError, match="remote error: tls: internal error"):
        kubeadm.kubectl("logs", pod)
    kubeadm.note("kubectl logs fails")

    release.install()

    wait_for_logs(kubeadm, pod)


def test_the_pods_start_without_a_warning(release):
    events = release.get("events")

    assert "Started" in {event["reason"] for event in events}
    assert [event["message"] for event in events if event["reason"] == "Unhealthy"] == []


def test_doctor_passes_inside_a_pod_and_outside(kubeadm, release):
    inside = release.kubectl("exec", f"deployment/{NAME}", "--", "machine-approver", "doctor")
    outside = kubeadm.machine_approver("doctor")

    print(inside)
    assert "FAIL" not in inside + outside


def test_a_single_node_drains(kubeadm, release):
    drain(kubeadm, "cp")

    kubeadm.kubectl("uncordon", "cp")
    release.wait_for_rollout()


def test_a_worker_joins(kubeadm):
    kubeadm.join(kubeadm.boot("w1"))

    wait_for_logs(kubeadm, run_pod(kubeadm, "w1"))


def test_the_other_replica_takes_over_from_a_deleted_leader(kubeadm, release):
    leader = kubeadm.until("a replica leads", release.leader)

    release.kubectl("delete", "pod", leader)

    kubeadm.until("another replica leads", lambda: release.leader() not in (None, leader))
    check_approvals_work(kubeadm, "w1")


def test_a_pause_holds_a_real_request_until_it_ends(kubeadm):
    host = kubeadm.hosts["w1"]
    kubeadm.machine_approver("pause")
    lose_serving_certificate(host)

    def is_held():
        return "Paused" in kubeadm.machine_approver("explain", "w1", "-o=json")

    kubeadm.until("w1 is held as Paused", is_held)
    assert host.certificate("server") is None
    kubeadm.machine_approver("resume")
    kubeadm.until("w1 has a new serving certificate", lambda: host.certificate("server"))


@pytest.mark.parametrize("flag", ["--reuse-values", "--reset-then-reuse-values"])
def test_the_first_release_is_upgraded(kubeadm, release, parts, flag):
    release.uninstall()
    release.install(FIRST_RELEASE_VALUES, parts / "first-release/manifests/chart", "first-release")

    release.upgrade(flag)

    images = {pod["spec"]["containers"][0]["image"] for pod in release.pods()}
    assert images == {"localhost/machine-approver:current"}
    assert {pod["metadata"]["labels"]["team"] for pod in release.pods()} == {"nodes"}
    check_approvals_work(kubeadm, "w1")


def test_the_leaders_node_drains(kubeadm, release):
    leader = kubeadm.until("a replica leads", release.leader)
    node = release.get("pod", leader)["spec"]["nodeName"]

    drain(kubeadm, node)

    release.wait_for_rollout()
    assert leader not in {pod["metadata"]["name"] for pod in release.pods()}
    check_approvals_work(kubeadm, "w1")
