"""Real kubelets lose their certificates in an outage, in real time, and are recovered."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from approver.sandbox import objects
from approver.sandbox.resources import MACHINES, NAMESPACES, definition, manifest
from tests.real_cluster.cluster import ADDRESSES
from tests.real_cluster.prerequisites import CommandError
from tests.real_cluster.release import NAME

pytestmark = pytest.mark.timeout(2400)

# A kubelet renews after 70 % of a lifetime that is backdated by 5 minutes: here, after 50 s at the
# soonest. A renewal left Pending by the outage would keep it waiting for 15 minutes more.
LIFETIME = 200
SETTLE = 60
BOOTSTRAPPERS = {"username": "system:bootstrap:*", "groups": ["system:bootstrappers"]}
VALUES = {
    "replicas": 1,
    "logFormat": "json",
    "config": {
        "nodeClientCert": {"requesters": [BOOTSTRAPPERS]},
        "nodeRecovery": {"settle": f"{SETTLE}s", "minSilence": "5m"},
    },
}
# w1 keeps a bootstrap kubeconfig, as on OpenShift. On w2, kubeadm has deleted it.
WORKERS = "w1", "w2"


def has_valid(host, kind):
    certificate = host.certificate(kind)
    return certificate is not None and certificate.not_valid_after_utc > datetime.now(UTC)


def apply_machine(cluster, name, **options):
    addresses = objects.host_addresses(name, ADDRESSES[name])
    cluster.apply(objects.machine(name, addresses, **options))


def write_bootstrap_kubeconfig(cluster, host):
    token = cluster.hosts["cp"].kubeadm("token", "create").strip()
    server = {
        "server": f"https://{ADDRESSES['cp']}:6443",
        "certificate-authority": "/etc/kubernetes/pki/ca.crt",
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": server}],
        "users": [{"name": "bootstrap", "user": {"token": token}}],
        "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "bootstrap"}}],
        "current-context": "bootstrap",
    }
    host.run("tee", "/etc/kubernetes/bootstrap-kubelet.conf", input=json.dumps(kubeconfig))


def healthz(cluster, node):
    """The API server verifies the kubelet's serving certificate for this."""
    return cluster.kubectl("get", f"--raw=/api/v1/nodes/{node}/proxy/healthz")


def approvals(cluster, node):
    """Every run of the approver's container has a log file of its own."""
    logs = sorted(cluster.hosts["cp"].path("/var/log/pods").glob(f"{NAME}_*/*/*.log"))
    lines = re.findall(r"(?m)^\S+ stderr F (\{.*)", "".join(log.read_text() for log in logs))
    records = map(json.loads, lines)
    return [each for each in records if each["event"] == "approved" and each["node"] == node]


def client_requests(cluster):
    requests = cluster.get("csr", f"--field-selector=spec.signerName={objects.CLIENT_SIGNER}")
    return [each for each in requests if not each["status"]]


def wait_until_back(cluster, host):
    name = host.name
    cluster.until(f"{name} has a client certificate", lambda: has_valid(host, "client"), 300)
    cluster.until(f"{name} is Ready", lambda: cluster.readiness(name) == "True")
    cluster.until(f"{name} has a serving certificate", lambda: has_valid(host, "server"))
    cluster.until(f"the API server reaches {name}", lambda: healthz(cluster, name))
    *_, recovery, serving = approvals(cluster, name)
    assert (recovery["rule"], serving["rule"]) == ("recovery", "machine")
    assert "last renewed its Lease at" in recovery["evidence"]


def test_workers_join_by_their_machines(kubeadm, release):
    control_plane = kubeadm.hosts["cp"]
    kubeadm.kubectl("delete", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap")
    kubeadm.apply(definition([MACHINES]))
    kubeadm.apply(manifest(NAMESPACES, objects.MACHINE_NAMESPACE))
    release.install(VALUES)
    kubeadm.until("cp has a serving certificate", lambda: has_valid(control_plane, "server"))
    hosts = [kubeadm.boot(name) for name in WORKERS]
    control_plane.stop("kube-controller-manager")
    control_plane.start("kube-controller-manager", f"--cluster-signing-duration={LIFETIME}s")

    for host in hosts:
        apply_machine(kubeadm, host.name)
        kubeadm.join(host)
        apply_machine(kubeadm, host.name, node_ref=host.name)

    for name in WORKERS:
        kubeadm.until(f"the API server reaches {name}", lambda name=name: healthz(kubeadm, name))
        assert [each["rule"] for each in approvals(kubeadm, name)][:2] == ["join", "machine"]


def test_their_certificates_expire_while_the_control_plane_is_down(kubeadm):
    control_plane, *workers = kubeadm.hosts.values()
    write_bootstrap_kubeconfig(kubeadm, workers[0])
    kubeadm.until("no renewal is pending", lambda: not client_requests(kubeadm))
    control_plane.stop("kube-apiserver")
    control_plane.stop("kube-controller-manager")
    # As most have, it now starts with a valid certificate, and sets the bootstrap one aside.
    workers[0].stop("kubelet")

    def all_expired():
        return not any(has_valid(host, kind) for host in workers for kind in ("client", "server"))

    kubeadm.until("the workers' certificates have expired", all_expired, LIFETIME + 60)
    kubeadm.start_api_server()
    control_plane.start("kube-controller-manager")

    for name in WORKERS:
        kubeadm.until(f"{name} is Unknown", lambda name=name: kubeadm.readiness(name) == "Unknown")
        with pytest.raises(CommandError, match="tls: internal error"):
            healthz(kubeadm, name)


def test_a_kubelet_with_a_bootstrap_kubeconfig_is_recovered(kubeadm):
    [request] = kubeadm.until("w1 asks again", lambda: client_requests(kubeadm), 600)
    asked = time.monotonic()

    assert request["spec"]["username"].startswith("system:bootstrap:")
    wait_until_back(kubeadm, kubeadm.hosts["w1"])
    assert time.monotonic() - asked > SETTLE - 5


def test_a_kubeadm_kubelet_files_nothing_until_it_gets_a_bootstrap_kubeconfig(kubeadm):
    host = kubeadm.hosts["w2"]
    kubeadm.until("w2's kubelet has exited", lambda: "the kubelet exited" in host.log("boot"), 600)
    assert client_requests(kubeadm) == []
    advice = kubeadm.machine_approver("explain", "w2")
    print(advice)
    assert "/etc/kubernetes/bootstrap-kubelet.conf" in advice

    write_bootstrap_kubeconfig(kubeadm, host)

    wait_until_back(kubeadm, host)
