"""The history follows real kubelets' renewals, and warns before their certificates expire."""

import re

import pytest

from tests.real_cluster import expiry
from tests.real_cluster.release import NAME

pytestmark = pytest.mark.timeout(2400)

# The signer backdates by 5 minutes, so a kubelet renews after 50 to 150 s, and is late for 50 s.
LIFETIME = 200
WORKERS = "w1", "w2"
PROBE_SOCKET = "--probe-socket=/var/run/machine-approver/tmp/probe.sock"


def workers(cluster):
    return {name: cluster.hosts[name] for name in WORKERS}


def expiry_agrees(cluster):
    return expiry.agrees(cluster.machine_approver("expiry", "-o=json"), workers(cluster))


def overdue(release, kind):
    probe = "machine-approver", "probe", "metrics", PROBE_SOCKET
    page = release.kubectl("exec", f"deployment/{NAME}", "--", *probe)
    return sum(map(float, re.findall(rf'(?m)^{expiry.OVERDUE}{{kind="{kind}"}} (\S+)', page)))


def test_expiry_agrees_with_the_kubelets_files_after_a_renewal(kubeadm, release):
    control_plane = kubeadm.hosts["cp"]
    release.install({"replicas": 1})
    # `kubectl exec` needs this one, so it gets the usual lifetime.
    kubeadm.until("cp has a serving certificate", lambda: control_plane.certificate("server"))
    hosts = {name: kubeadm.boot(name) for name in WORKERS}
    control_plane.stop("kube-controller-manager")
    control_plane.start("kube-controller-manager", f"--cluster-signing-duration={LIFETIME}s")
    for host in hosts.values():
        kubeadm.join(host)
    first = kubeadm.until("the workers have certificates", lambda: expiry.certificates(hosts))

    kubeadm.until("all are renewed", lambda: expiry.all_renewed(hosts, first), LIFETIME)

    kubeadm.until("expiry agrees with the files", lambda: expiry_agrees(kubeadm), 30)
    print(kubeadm.machine_approver("expiry"))


def test_with_the_signer_stopped_they_are_overdue_before_they_expire(kubeadm, release):
    kubeadm.hosts["cp"].stop("kube-controller-manager")
    kubeadm.until("expiry agrees with the files", lambda: expiry_agrees(kubeadm), 30)

    for kind, certificate in expiry.first_to_expire(workers(kubeadm)).items():
        kubeadm.until(f"a {kind} one is overdue", lambda k=kind: overdue(release, k), LIFETIME)
        assert 0.9 <= expiry.share_of_life_used(certificate) < 1
