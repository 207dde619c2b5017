"""A host with a real kubelet, which has no privilege outside its own namespaces."""

import json
import os
import shutil
from pathlib import Path

from cryptography import x509

from approver.sandbox.workspace import Process

NAME = "w1"
IP = "192.0.2.10"  # As in isolated.sh.
PORT = 10250
BOOT = Path(__file__).with_name("boot.sh")
CNI_PLUGINS = "/usr/lib/cni"
NOBODY = 65534
SEARCH_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "{plugins}"
cni.conf_dir = "{folder}/cni"
"""
NETWORK = {"cniVersion": "0.4.0", "name": "loopback", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": IP,
    "port": PORT,
    "healthzPort": 0,
    "resolvConf": "",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "rotateCertificates": True,
    "serverTLSBootstrap": True,
}


def is_host_root():
    return Path("/proc/sys/kernel/panic").stat().st_uid == os.geteuid()


class Host:
    """Its files are in a workspace of their own, since they may belong to another user."""

    def __init__(self, workspace, kubelet, bootstrap_kubeconfig):
        self._workspace, self._process = workspace, None
        folder = self._folder = workspace.path
        flags = {
            "config": folder / "kubelet.json",
            "bootstrap-kubeconfig": shutil.copy(bootstrap_kubeconfig, folder),
            "kubeconfig": folder / "kubeconfig",
            "root-dir": folder / "state",
            "cert-dir": folder / "pki",
            "hostname-override": NAME,
            "node-ip": IP,
            "v": 2,
        }
        files = {
            "kubelet.flags": "\n".join(f'"--{name}={value}"' for name, value in flags.items()),
            "kubelet.json": json.dumps(KUBELET),
            "containerd.toml": CONTAINERD.format(folder=folder, plugins=CNI_PLUGINS),
            "cni/loopback.conflist": json.dumps(NETWORK),
        }
        (folder / "cni").mkdir()
        for name, content in files.items():
            (folder / name).write_text(content)
        for program in (kubelet, BOOT):
            shutil.copy(program, folder)
        self._become = []
        if is_host_root():
            for path in (folder, *folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
            ids = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            self._become = ["setpriv", *ids, "--no-new-privs", "--pdeathsig=keep"]

    def boot(self):
        """Start it, or cut its power and start it again."""
        if self._process:
            self._process.kill()
        command = [*self._become, "sh", str(self._folder / BOOT.name)]
        self._process = Process(command, SEARCH_PATH, self._folder / "kubelet.log")
        self._workspace.adopt(self._process)

    def check_running(self):
        self._process.check_running()

    def log(self):
        return self._process.output()

    def certificate(self, kind):
        """The kubelet's current `client` or `server` certificate, if it has one."""
        path = self._folder / "pki" / f"kubelet-{kind}-current.pem"
        return x509.load_pem_x509_certificate(path.read_bytes()) if path.exists() else None
