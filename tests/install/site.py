"""A cluster as someone who installs sees it: Helm, kubectl, and Deployments that get Pods."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from approver.sandbox import objects
from approver.sandbox.cluster import Cluster
from approver.sandbox.programs import CONTROL_PLANE_PACKAGES, install
from approver.sandbox.resources import NODES, ResourceType, manifest
from approver.sandbox.slot import OUR_COMMAND
from approver.sandbox.waiting import eventually
from manifests.render import CHART, HELM, MANIFESTS

KUBECTL = "kubernetes-client==1.34.3"
PODS = ResourceType("v1", "Pod", namespaced=True)
SECRETS = ResourceType("v1", "Secret", namespaced=True)
CONTROL_PLANE = "node-role.kubernetes.io/master"
LARGEST_INLINE = 3_086  # Of `typical_hosts`.

POD_SECURITY = """
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted, warn: restricted}
"""


async def output_of(*command, env=None):
    """Both of its streams. It must succeed."""
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, env=env, **pipes)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


def overlay(folder, preset, namespace):
    """Makes `folder` a kustomize overlay that moves a preset to another namespace."""
    base = os.path.relpath(MANIFESTS / preset, folder)
    (folder / "kustomization.yaml").write_text(f"resources: [{base}]\nnamespace: {namespace}\n")
    return folder


def typical_hosts(count):
    """An inventory. Each host has a name of 20 characters, an IPv4 address and a short name."""
    lines = ["hosts:"]
    for number in range(count):
        short, ip = f"worker-{number:05}", f"127.1.{100 + number // 150}.{100 + number % 150}"
        lines += [f"- name: {short}.example", f"  addresses: [{ip}, {short}]"]
    return "\n".join(lines) + "\n"


@dataclass
class Site:
    cluster: Cluster
    kubeconfig: Path

    @classmethod
    async def on(cls, cluster):
        site = cls(cluster, cluster.plane.kubeconfig())
        await site._start("kube-controller-manager", controllers="deployment,replicaset,disruption")
        return site

    async def start_scheduler(self):
        await self._start("kube-scheduler")

    async def helm(self, *words, package=HELM):
        return await self._client(await install(package) / "helm", *words)

    async def kubectl(self, *words):
        return await self._client(await install(KUBECTL) / "kubectl", *words)

    async def machine_approver(self, *words):
        return await self._client(*OUR_COMMAND, *words)

    @property
    def api_server_flag(self):
        """Its own API server stands in for the one on port 6443 of a control-plane host."""
        host, port = self.cluster.plane.url.removeprefix("https://").split(":")
        return f"--set=apiServer.host={host},apiServer.port={port}"

    async def install_for_openshift(self, *flags, package=HELM):
        return await self.helm(
            *("upgrade", "--install", "machine-approver", CHART, "--namespace=kube-system"),
            *("--set=preset=openshift", self.api_server_flag),
            *flags,
            package=package,
        )

    async def pods(self, count=2):
        """Waits for that many, as admission has left them."""

        async def probe():
            found = await self.cluster.api.items(PODS)
            return len(found) == count and found

        return await eventually(probe, f"{count} Pods")

    async def add_host(self, name, *, role=CONTROL_PLANE, taints=()):
        host = objects.node(name)
        host["metadata"]["labels"] = {
            role: "",
            "kubernetes.io/os": "linux",
            "kubernetes.io/hostname": name,
        }
        host["status"]["allocatable"] = {"cpu": "4", "memory": "8Gi", "pods": "100"}
        await self.cluster.create(host)
        # This also lifts the `not-ready` with which admission greets every Node.
        spec = {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}
        await self.cluster.patch(manifest(NODES, name), {"spec": spec})

    async def _start(self, program, **flags):
        usual = {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}
        programs = await install(*CONTROL_PLANE_PACKAGES)
        self.cluster.plane.workspace.start(programs / program, usual | flags)

    async def _client(self, *command):
        workspace = self.cluster.plane.workspace
        own = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(workspace.path)}
        return await output_of(*command, env=workspace.environment() | own)
