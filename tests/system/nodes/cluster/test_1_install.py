"""The preset `kubernetes` with its defaults, on kubelets that have just started."""

import json
from datetime import datetime

import pytest

from tests.system.nodes.cluster import steps
from tests.system.nodes.cluster.release import NAME
from tests.system.nodes.guest import HOST_IP
from tests.system.nodes.shell import CommandError, note, until

pytestmark = pytest.mark.xdist_group("cluster")

WORKERS = "w1", "w2"


def test_without_an_approver_kubectl_logs_fails(kubeadm, release):
    until("both workers ask", lambda: len(steps.pending(kubeadm)) == 2)
    kubeadm.kubectl("rollout", "status", "-n=kube-system", "daemonset/kube-proxy", "--timeout=4m")

    with pytest.raises(CommandError, match="remote error: tls: internal error"):
        steps.kubelet_logs(kubeadm, "w1")
    assert release.waiting().keys() == {(node, "serving") for node in WORKERS}
    assert release.doctor()["leader"] == "fail"
    assert "no Deployment found" in release.text("explain", "w1")

    def preview():
        return release.follow("install/kubernetes.md", "machine-approver status")

    until("each node and the total are Approvable", lambda: preview().count("Approvable") == 3)


def test_after_the_install_it_works(kubeadm, release):
    release.install()

    for node in WORKERS:
        steps.wait_for_logs(kubeadm, node)
        assert {each["reason"] for each in release.json("explain", node)["requests"]} == {"Issued"}
    expected = [("client", "kube-controller-manager"), ("serving", "policy")]
    until("the history has both", lambda: release.certificates("w1") == expected)
    assert release.waiting() == {}
    # Any token can join, and without an inventory the approver recovers no node.
    assert release.doctor() == {"tokens": "warn", "recovery": "warn"}


def test_a_pod_is_ready_within_seconds_of_being_so(kubeadm, release):
    for pod in release.get("pods"):
        [ready] = (each for each in pod["status"]["conditions"] if each["type"] == "Ready")
        lines = release.kubectl("logs", pod["metadata"]["name"]).splitlines()
        at_work = next(x.split()[0] for x in lines if x.split()[2] in ("leading", "following"))

        late = datetime.fromisoformat(ready["lastTransitionTime"]) - datetime.fromisoformat(at_work)
        note(f"the pod on {pod['spec']['nodeName']} was Ready {late.total_seconds():.0f} s later")
        assert late.total_seconds() < 25  # Two probes take some of that on an emulated CPU.


def test_the_checks_of_the_installation_pass(kubeadm, release):
    assert "0 failures" in release.follow(
        "install/README.md", "kubectl -n machine-approver rollout"
    )
    assert "machine_approver_leader" in release.metrics()
    in_a_pod = "exec", f"deployment/{NAME}", "--", NAME, "doctor"
    assert "0 failures" in until("doctor passes in a pod", lambda: release.kubectl(*in_a_pod))


def test_a_worker_gets_no_certificate_for_the_apis_address_or_a_neighbours(kubeadm, release):
    liar, held = kubeadm.w2, []
    before = liar.certificate("server")

    def report(*ips):
        node = kubeadm.get("node", "w2")
        del node["metadata"]["resourceVersion"]
        node["status"]["addresses"] = [
            *({"type": "InternalIP", "address": ip} for ip in (liar.ip, *ips)),
            {"type": "Hostname", "address": "w2"},
        ]
        replace = "replace --raw /api/v1/nodes/w2/status -f -"
        liar.run(
            f"kubectl --kubeconfig=/etc/kubernetes/kubelet.conf {replace}", input=json.dumps(node)
        )

    steps.restart_kubelet(liar, "--cloud-provider=external")  # It asks for what its Node has.
    for ip, reason in ((HOST_IP, "Reserved"), (kubeadm.w1.ip, "AddressTaken")):
        report(ip)
        release.wait_for_reason("w2", "serving", reason)
        until("the leader holds it", lambda r=reason: release.logged(r))
        assert ip in release.text("explain", "w2")
        held = [each["metadata"]["name"] for each in steps.pending(kubeadm)]

    assert len(held) >= 2
    assert liar.certificate("server") == before
    report()
    steps.restart_kubelet(liar)
    kubeadm.kubectl("delete", "csr", *held)
    steps.wait_for_logs(kubeadm, "w2")
    assert release.waiting() == {}
