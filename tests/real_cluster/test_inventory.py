"""Without kubeadm's own auto-approval, the inventory decides who joins."""

import pytest

from approver.sandbox import objects
from tests.real_cluster.cluster import ADDRESSES
from tests.real_cluster.prerequisites import CommandError
from tests.real_cluster.test_outage import BOOTSTRAPPERS, approvals, healthz

pytestmark = pytest.mark.timeout(2400)

VALUES = {
    "replicas": 1,
    "logFormat": "json",
    "config": {"nodeClientCert": {"requesters": [BOOTSTRAPPERS]}, "nodeRecovery": {"settle": "1m"}},
    "inventory": {
        "hosts": [{"name": each, "addresses": [ADDRESSES[each]]} for each in ("cp", "w1")]
    },
}


def test_a_listed_host_joins(kubeadm, release):
    release.install(VALUES)
    kubeadm.kubectl("delete", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap")

    kubeadm.join(kubeadm.boot("w1"))

    kubeadm.until("w1 serves", lambda: healthz(kubeadm, "w1") == "ok")
    assert [each["rule"] for each in approvals(kubeadm, "w1")] == ["inventory-join", "inventory"]


def test_an_unlisted_host_does_not(kubeadm):
    host = kubeadm.boot("w2")

    with pytest.raises(CommandError):  # After five minutes.
        kubeadm.join(host)

    assert host.certificate("client") is None
    assert "NotInInventory" in kubeadm.machine_approver("explain", "w2")
    assert any(not objects.conditions(each) for each in kubeadm.get("csr"))
    assert {node["metadata"]["name"] for node in kubeadm.get("nodes")} == {"cp", "w1"}
