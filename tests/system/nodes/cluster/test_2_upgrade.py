"""The records outlast an upgrade from the earlier release, and an uninstall."""

import pytest

from approver import __version__
from tests.system.nodes.cluster import steps
from tests.system.nodes.images import EARLIER_SOURCE, EARLIER_VERSION, REPOSITORY
from tests.system.nodes.shell import until

pytestmark = pytest.mark.xdist_group("cluster")


def images(release):
    return {pod["spec"]["containers"][0]["image"] for pod in release.get("pods")}


def test_the_earlier_release_starts_without_records(kubeadm, release):
    release.uninstall()
    saved = kubeadm.folder / "histories.yaml"
    release.follow("install/upgrading.md", "kubectl get nodecert", **{"histories.yaml": saved})
    assert "NodeCertificateHistory" in saved.read_text()
    assert release.doctor()["leader"] == "fail"

    release.install(EARLIER_SOURCE / "manifests/chart")

    assert images(release) == {f"{REPOSITORY}:{EARLIER_VERSION}"}
    steps.check_approvals_work(kubeadm, kubeadm.w1)
    until("it has recorded that", lambda: len(release.certificates("w1")) == 3)


def without_uses(histories):
    """An upgrade adds the uses of certificates, from the CSRs."""
    return {uid: each | {"uses": None} for uid, each in histories.items()}


def used(histories):
    return {use["fingerprint"] for each in histories.values() for use in each.get("uses") or ()}


def test_an_upgrade_keeps_the_histories_and_the_pause(kubeadm, release):
    release.text("pause")
    histories = release.histories()

    # As the page says. A busy emulated kubelet can miss a probe.
    until("preview passes", lambda: release.follow("install/upgrading.md", "machine-approver prev"))
    release.follow("install/upgrading.md", "helm upgrade machine-approver")

    release.wait_until_ready()
    assert images(release) == {f"{REPOSITORY}:{__version__}"}
    assert {pod["spec"]["nodeName"] for pod in release.get("pods")} == {"w1", "w2"}
    assert without_uses(release.histories()) == without_uses(histories)
    assert release.json("status")["paused"] is True
    assert release.doctor()["approver"] == "fail"
    steps.lose_serving_certificate(kubeadm.w1)
    release.wait_for_reason("w1", "serving", "Paused")


def test_so_do_an_uninstall_and_a_new_install(kubeadm, release):
    histories = release.histories()

    release.uninstall()
    # Helm takes the pods' permissions first, so the leader may have been unable to give it up.
    until("the Lease has lapsed", lambda: release.doctor().get("leader") == "fail", 60)
    assert "no Deployment found" in release.text("status")
    release.install()

    kept = release.histories()
    assert without_uses(kept) == without_uses(histories)
    assert used(kept) >= used(histories)  # The request that waits may have added one since.
    release.wait_for_reason("w1", "serving", "Paused")
    assert kubeadm.w1.certificate("server") is None
    release.text("resume")
    steps.wait_for_logs(kubeadm, "w1")
    until("the history goes on", lambda: len(release.certificates("w1")) == 4)
    assert release.waiting() == {}
    assert release.doctor() == {"tokens": "warn", "recovery": "warn"}
