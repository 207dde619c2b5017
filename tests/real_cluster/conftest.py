"""`make test-cluster` runs these tests. Those of one file share a cluster, and run in order."""

import asyncio
import os
from pathlib import Path

import pytest

from approver.sandbox.programs import install
from approver.sandbox.workspace import Workspace
from manifests.render import HELM
from tests.real_cluster import prerequisites
from tests.real_cluster.cluster import RealCluster, processes_of_clusters
from tests.real_cluster.release import Release


@pytest.fixture(scope="session")
def parts():
    if os.geteuid() != 0:
        pytest.exit("Run this as root, which makes the mounts and the id maps.", returncode=1)
    if pids := processes_of_clusters():
        pytest.exit(f"The cluster's user ids are in use, by the processes {pids}.", returncode=1)
    prerequisites.install_packages()
    with Workspace() as workspace:
        folder = workspace.path
        prerequisites.unpack_containerd(folder / "containerd")
        prerequisites.unpack_first_release(folder / "first-release")
        prerequisites.build_images(folder / "images", folder / "first-release")
        yield folder


@pytest.fixture(scope="module")
def kubeadm(parts):
    """A cluster of one control-plane node, `cp`, in which nothing approves serving requests."""
    mounts = Path("/proc/self/mounts").read_text()
    helm = asyncio.run(install(HELM)) / "helm"
    with RealCluster.create(parts, prerequisites.kubernetes_prefix(), helm) as cluster:
        cluster.start_control_plane()
        yield cluster
    assert not cluster.folder.exists()
    assert Path("/proc/self/mounts").read_text() == mounts


@pytest.fixture(scope="module")
def release(kubeadm):
    return Release(kubeadm)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := item.funcargs.get("kubeadm")):
        for log in sorted(cluster.folder.glob("hosts/*/log/**/*.log")):
            lines = log.read_text(errors="replace").splitlines()[-15:]
            title = str(log.relative_to(cluster.folder))
            report.sections.append((title, "\n".join(line[:240] for line in lines)))
    return report
