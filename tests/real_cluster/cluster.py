"""A kubeadm cluster with real kubelets and pods, in user namespaces with no way out.

The host's root only makes mounts and id maps, and runs clients such as kubectl. The cluster's root
is the host's user FIRST_ID. There are no cgroups, so limits and eviction cannot be tested.
"""

import json
import os
import shutil
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography import x509

from approver.sandbox.workspace import Process, Workspace
from tests.real_cluster.prerequisites import ROOT, SCRIPTS, CommandError, run

FIRST_ID = 200_000
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
INSIDE = {
    "PATH": f"/mnt/kubernetes/bin:/mnt/containerd/usr/bin:{SYSTEM_PATH}",
    "HOME": "/mnt/hosts",
    "KUBECONFIG": "/mnt/hosts/cp/etc/kubernetes/admin.conf",
}
ADDRESSES = {"cp": "192.0.2.10", "w1": "192.0.2.11", "w2": "192.0.2.12"}


def wait_for(what, probe, timeout=180):
    """Returns the first truthy result. A command that fails counts as a falsy one."""
    deadline, error = time.monotonic() + timeout, None
    while time.monotonic() < deadline:
        try:
            if found := probe():
                return found
        except CommandError as failure:
            error = failure
        time.sleep(1)
    raise TimeoutError(f"timed out after {timeout} s waiting for {what}") from error


class RealCluster:
    def __init__(self, folder, init_pid, kubernetes, helm):
        self.folder, self.hosts = folder, {}
        self._init_pid, self._kubernetes, self._helm = init_pid, kubernetes, helm
        self._began = time.monotonic()

    @classmethod
    @contextmanager
    def create(cls, parts, kubernetes, helm):
        """Empty namespaces. `parts` has the folders `images` and `containerd`."""
        with Workspace() as workspace:
            folder = workspace.path
            folder.chmod(0o755)
            shutil.copytree(SCRIPTS, folder / "scripts")
            for part in ("images", "containerd"):
                shutil.copytree(parts / part, folder / part, symlinks=True, copy_function=os.link)
            (folder / "kubernetes").mkdir()
            (folder / "hosts").mkdir()
            os.chown(folder / "hosts", FIRST_ID, FIRST_ID)

            command = [SCRIPTS / "namespaces.sh", folder, kubernetes, FIRST_ID]
            process = Process(list(map(str, command)), {"PATH": SYSTEM_PATH}, folder / "init.log")
            workspace.adopt(process)
            _wait_for_line(process, "waiting for the id maps")
            for name in ("gid_map", "uid_map"):
                Path(f"/proc/{process.pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
            _wait_for_line(process, "the namespaces are ready")
            init_pid = int(run("pgrep", "-P", process.pid))
            try:
                yield cls(folder, init_pid, kubernetes, helm)
            finally:
                process.kill()
                wait_for("every process to end", lambda: not processes_of_clusters(), timeout=60)

    def note(self, what):
        print(f"{time.monotonic() - self._began:5.0f} s  {what}", flush=True)

    def until(self, what, probe, timeout=180):
        found = wait_for(what, probe, timeout)
        self.note(what)
        return found

    def run_inside(self, *command, **options):
        namespaces = "--user", "--net", "--mount", "--pid", "--uts", "--ipc"
        enter = "nsenter", "--target", self._init_pid, *namespaces, "--wdns=/mnt"
        return run("setpriv", "--no-new-privs", *enter, *command, env=INSIDE, **options)

    def boot(self, name):
        host = self.hosts[name] = RealHost(self, name)
        self.run_inside("/mnt/scripts/host.sh", name, host.ip)
        self.until(f"{name} has booted", lambda: "has booted" in host.log("boot"), timeout=300)
        return host

    def start_control_plane(self):
        host = self.boot("cp")

        def phase(*words):
            host.kubeadm("init", "phase", *words, "--config=/mnt/scripts/kubeadm.yaml")

        for each in ("certs", "kubeconfig", "control-plane"):
            phase(each, "all")
        host.run("mv", "/etc/kubernetes/manifests", "/etc/kubernetes/static-pods")
        host.run("mkdir", "/etc/kubernetes/manifests")
        host.start("etcd")
        self.start_api_server()
        host.start("kube-controller-manager")
        host.start("kube-scheduler")
        phase("kubelet-start")
        phase("upload-config", "all")
        phase("mark-control-plane")
        phase("bootstrap-token")
        wait_for("cp's client certificate", lambda: host.certificate("client"))
        with suppress(CommandError):  # It points kubelet.conf at that, and then needs systemd.
            phase("kubelet-finalize", "all")
        host.stop("kubelet")
        host.start("kube-proxy")
        self.until("cp is Ready", lambda: self.readiness("cp") == "True")

    def start_api_server(self):
        host = self.hosts["cp"]
        host.start("kube-apiserver")
        admin = f"--kubeconfig={host.path('/etc/kubernetes/super-admin.conf')}"
        self.until("the API server is ready", lambda: self.kubectl(admin, "get", "--raw=/readyz"))

    def join(self, host):
        command = self.hosts["cp"].kubeadm("token", "create", "--print-join-command").split()
        socket = "--cri-socket=unix:///run/containerd/containerd.sock"
        # The checks look for systemd, cgroups and the kernel's config.
        host.kubeadm(*command[1:], socket, "--ignore-preflight-errors=all")
        host.start("kube-proxy")
        self.until(f"{host.name} is Ready", lambda: self.readiness(host.name) == "True")

    def kubectl(self, *words, **options):
        return self._run_client(self._kubernetes / "bin" / "kubectl", *words, **options)

    def helm(self, *words):
        return self._run_client(self._helm, *words, "--namespace=kube-system", timeout=600)

    def machine_approver(self, *words):
        return self._run_client(sys.executable, "-m", "approver", *words, cwd=ROOT)

    def get(self, *words):
        found = json.loads(self.kubectl("get", *words, "--output=json"))
        return found.get("items", found)

    def apply(self, obj):
        self.kubectl("apply", "--filename=-", input=json.dumps(obj))

    def readiness(self, node):
        path = '{.status.conditions[?(@.type=="Ready")].status}'
        return self.kubectl("get", "node", node, f"--output=jsonpath={path}")

    def _run_client(self, *command, **options):
        """It enters only the network namespace, so that it can read the checkout."""
        kubeconfig = self.hosts["cp"].path("/etc/kubernetes/admin.conf")
        env = {"PATH": SYSTEM_PATH, "HOME": str(self.folder), "KUBECONFIG": str(kubeconfig)}
        return run("nsenter", "--target", self._init_pid, "--net", *command, env=env, **options)


class RealHost:
    def __init__(self, cluster, name):
        self.name, self.ip = name, ADDRESSES[name]
        self._cluster, self._folder = cluster, cluster.folder / "hosts" / name

    def run(self, *command, **options):
        enter = (
            'exec nsenter --target "$(pgrep -P "$(cat "/mnt/hosts/$0/pid")")" '
            '--net --mount --pid --uts --ipc --wdns=/mnt "$@"'
        )
        return self._cluster.run_inside("sh", "-c", enter, self.name, *command, **options)

    def kubeadm(self, *words):
        return self.run("/mnt/scripts/kubeadm.sh", *words, timeout=600)

    def start(self, program, *flags):
        self.run("/mnt/scripts/start.sh", program, *flags)

    def stop(self, program):
        """The host starts a stopped kubelet again, as systemd would."""
        self.run("sh", "-c", 'kill -KILL "$(cat "/run/$0.pid")"', program)

    def path(self, path):
        """Where a file under the host's /etc or /var is, from the outside."""
        return self._folder / path.removeprefix("/var").removeprefix("/")

    def log(self, program):
        return self.path(f"/var/log/{program}.log").read_text(errors="replace")

    def certificate(self, kind):
        """The kubelet's current `client` or `server` certificate, if it has one."""
        link = self.path(f"/var/lib/kubelet/pki/kubelet-{kind}-current.pem")
        with suppress(FileNotFoundError):
            return x509.load_pem_x509_certificate(self.path(str(link.readlink())).read_bytes())
        return None


def processes_of_clusters():
    """The ids of the processes that belong to a cluster's users."""
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = dict(line.split(":\t", 1) for line in status.read_text().splitlines())
            is_ours = 0 <= int(fields["Uid"].split()[0]) - FIRST_ID < 65536
            if is_ours and not fields["State"].startswith("Z"):
                found.append(int(status.parent.name))
    return found


def _wait_for_line(process, line):
    wait_for(repr(line), lambda: process.check_running() or line in process.output(), timeout=30)
