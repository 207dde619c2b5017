"""A management cluster: the sandbox, with Cluster API's CRDs, webhooks and managers."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress

import aiohttp
import yaml

from approver.sandbox import pki
from approver.sandbox.api import ApiError
from approver.sandbox.control_plane import START_TIMEOUT, ControlPlane
from approver.sandbox.resources import CRDS, ResourceType
from approver.sandbox.waiting import eventually, in_background
from approver.sandbox.workspace import LOOPBACK
from tests.support.api.cluster import Cluster
from tests.system.cluster_api.kinds import GROUP, PAUSED, PROVIDER_KINDS, VERSIONS, encoded

MAX_MACHINES = 20
_MACHINES = ResourceType(f"{GROUP}/v1beta2", "Machine", namespaced=True)
_SETS = ResourceType(f"{GROUP}/v1beta2", "MachineSet", namespaced=True)


@asynccontextmanager
async def kubeadm_cluster():
    """A sandbox with one CA and with bootstrap tokens, which Cluster API can manage."""
    flags = {"enable-bootstrap-token-auth": "true"}
    async with (
        ControlPlane.start(api_server_flags=flags, single_ca=True) as plane,
        Cluster.on(plane) as cluster,
    ):
        yield cluster


@asynccontextmanager
async def running_managers(cluster, components):
    """Makes `cluster` a management cluster, and yields the managers' processes."""
    for resource in PROVIDER_KINDS:
        await cluster.install(resource)
        contract = {"metadata": {"labels": {f"{GROUP}/v1beta2": resource.version}}}
        await cluster.api.patch(CRDS.path(resource.full_name), contract)
    ports = {each: cluster.plane.workspace.reserve_port() for each in components}
    for component, port in ports.items():
        await _install(cluster, component, port)
    managers = await asyncio.gather(*(_start(cluster.plane, *each) for each in ports.items()))
    async with in_background(_pause_runaway_sets(cluster.api)):
        yield managers


async def _install(cluster, component, webhook_port):
    """Adds what kustomize and cert-manager would, with a URL in place of each Service."""

    def client_config(path):
        url = f"https://{LOOPBACK}:{webhook_port}{path}"
        return {"url": url, "caBundle": encoded(cluster.plane.server_ca.certificate)}

    for crd in _documents(*component.crds):
        crd["metadata"]["labels"] = {f"{GROUP}/{each}": each for each in VERSIONS}
        if len(crd["spec"]["versions"]) > 1:
            hook = {"conversionReviewVersions": ["v1"], "clientConfig": client_config("/convert")}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": hook}
        await cluster.create(crd)
    for configuration in _documents(component.webhooks):
        configuration["metadata"]["name"] = component.program.name
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = client_config(hook["clientConfig"]["service"]["path"])
        await cluster.create(configuration)


def _documents(*paths):
    for path in paths:
        yield from filter(None, yaml.load_all(path.read_bytes(), yaml.CSafeLoader))


async def _start(plane, component, webhook_port):
    workspace = plane.workspace
    credential = plane.server_ca.issue(pki.subject("webhook"), [LOOPBACK])
    health = f"{LOOPBACK}:{workspace.reserve_port()}"
    flags = {
        "kubeconfig": plane.kubeconfig(),
        "webhook-port": webhook_port,
        "webhook-cert-dir": workspace.path,
        "webhook-cert-name": workspace.write("webhook.crt", credential.certificate).name,
        "webhook-key-name": workspace.write("webhook.key", pki.key_pem(credential.key)).name,
        "health-addr": health,
        "diagnostics-address": 0,
    }
    manager = workspace.start(component.program, flags)
    async with aiohttp.ClientSession() as http:

        async def is_ready():
            manager.check_running()
            with suppress(aiohttp.ClientError):
                async with http.get(f"http://{health}/readyz") as response:
                    return response.ok
            return False

        await eventually(is_ready, f"{manager.name} to be ready", timeout=START_TIMEOUT)
    return manager


async def _pause_runaway_sets(api):
    """Cluster API has no limit of its own. A runaway set makes about one Machine a second."""
    while True:
        with suppress(
            ApiError
        ):  # A set may be gone, or the API server busy. The next pass retries.
            sizes = Counter(
                _SETS.path(owner["name"], machine["metadata"]["namespace"])
                for machine in await api.items(_MACHINES)
                for owner in machine["metadata"].get("ownerReferences", ())
                if owner["kind"] == _SETS.kind
            )
            for path, size in sizes.items():
                if size >= MAX_MACHINES and await api.find(path):
                    await api.patch(path, {"metadata": {"annotations": {PAUSED: "true"}}})
        await asyncio.sleep(0.5)
