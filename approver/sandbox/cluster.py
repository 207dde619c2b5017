"""An administrator's client for a control plane that is set up like an OpenShift cluster."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Self

from approver.sandbox import objects, pki, resources, rights
from approver.sandbox.admission import Admission
from approver.sandbox.api import Api, ApiError, User
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.credentials import Credentials
from approver.sandbox.etcd import Etcd
from approver.sandbox.resources import (
    CONFIG_MAPS,
    CRDS,
    CSRS,
    EVENTS,
    LEASES,
    MACHINES,
    NAMESPACES,
    NODES,
    PODS,
    Object,
    ResourceType,
    manifest,
    name_of,
    path_of,
    resource_of,
)
from approver.sandbox.waiting import eventually, for_each


class Cluster:
    """Where a method takes an object, only its kind, namespace and name need be current."""

    def __init__(self, plane: ControlPlane, api: Api, etcd: Etcd) -> None:
        self.plane = plane
        self.api = api
        self.etcd = etcd
        self.rights = rights.Rights(api)
        self.admission = Admission(api)
        self.credentials = Credentials(plane, api, self.rights, self.admission)
        self._namespaces: set[str] = set()

    @classmethod
    @asynccontextmanager
    async def on(cls, plane: ControlPlane) -> AsyncIterator[Self]:
        """Connect to `plane`, and `reset` it."""
        async with plane.admin() as api, Etcd(plane.etcd_url) as etcd:
            cluster = cls(plane, api, etcd)
            await cluster.reset()
            yield cluster

    async def reset(self) -> None:
        """Leave an empty cluster, with OpenShift's Machine API and the standard rights."""
        await self.admission.reset()
        for resource in (CSRS, NODES, MACHINES, EVENTS, PODS):
            await self.etcd.clear(resource)
        await self.etcd.clear(resources.SECRETS, "kube-system")
        for namespace in map(name_of, await self.api.items(NAMESPACES)):
            for resource in (LEASES, CONFIG_MAPS):
                await self._clear(resource, namespace)
        installed = {name_of(crd): crd["spec"] for crd in await self.api.items(CRDS)}
        if not installed.pop(MACHINES.full_name, None):
            await self.install(MACHINES)
        for spec in installed.values():
            api_version = f"{spec['group']}/{spec['versions'][0]['name']}"
            await self.uninstall(ResourceType(api_version, spec["names"]["kind"]))
        await self.ensure_namespace(rights.NAMESPACE)
        await self.rights.reset()

    async def _clear(self, resource: ResourceType, namespace: str) -> None:
        if namespace != "kube-system":
            await self.etcd.clear(resource, namespace)
            return
        listed = await self.api.request("GET", resource.path(namespace=namespace))
        for name in map(name_of, listed["items"]):
            if "apiserver" not in name:  # The API server keeps its own state there.
                await self.api.request("DELETE", resource.path(name, namespace))

    async def kubeconfig(self, account: User = rights.APPROVER, *, url: str | None = None) -> Path:
        return self.plane.kubeconfig(await self.rights.token(account), url=url)

    # Custom resources

    async def install(self, *versions: ResourceType, definition: Object | None = None) -> None:
        """Serve these versions of one custom resource. By default, it accepts any field."""
        crd = await self.api.apply(definition or resources.definition(versions))
        for version in versions:
            await self._until_served(version, True)
        # For its first 5 s, the API server delays each create under a new CRD by 2 s.
        conditions = (await self.get(crd))["status"]["conditions"]
        long_ago = {"lastTransitionTime": objects.timestamp(timedelta(minutes=1))}
        backdated = {"status": {"conditions": [each | long_ago for each in conditions]}}
        await self.patch(crd, backdated, subresource="status")

    async def uninstall(self, resource: ResourceType) -> None:
        """Remove a custom resource in all its versions, with its objects."""
        await self.etcd.clear(resource)
        await self.api.request("DELETE", CRDS.path(resource.full_name))
        await self._until_served(resource, False)

    async def _until_served(self, resource: ResourceType, wanted: bool) -> None:
        async def is_served() -> bool:
            discovery = await self.api.find(resource.root) or {"resources": []}
            listed = any(each["name"] == resource.plural for each in discovery["resources"])
            defined = await self.api.find(CRDS.path(resource.full_name)) is not None
            return listed == defined == wanted

        await eventually(is_served, f"discovery to catch up with {resource.full_name}")

    # Any object

    async def ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces:
            await self.api.apply(manifest(NAMESPACES, name))
            self._namespaces.add(name)

    async def create(self, obj: Object) -> Object:
        """Create `obj`, and its namespace. A CSR is filed by the requester that it names.

        An object with a `creationTimestamp` goes straight into etcd, unvalidated, to keep it.
        """
        if namespace := obj["metadata"].get("namespace"):
            await self.ensure_namespace(namespace)
        if "creationTimestamp" in obj["metadata"]:
            return await self.etcd.put(obj)
        if resource_of(obj) == CSRS:
            return await self._file(obj)
        return await self.api.create(obj)

    async def create_all(self, objs: Iterable[Object]) -> list[Object]:
        """Create many objects at once, in no particular order, and return them in the given one."""
        created = list(objs)

        async def create(index: int) -> None:
            created[index] = await self.create(created[index])

        await for_each(range(len(created)), create, in_flight=32)
        return created

    async def get(self, obj: Object) -> Object:
        return await self.api.request("GET", path_of(obj))

    async def patch(self, obj: Object, changes: Object, *, subresource: str = "") -> Object:
        path = f"{path_of(obj)}/{subresource}" if subresource else path_of(obj)
        return await self.api.patch(path, changes)

    async def delete(self, obj: Object) -> None:
        await self.api.request("DELETE", path_of(obj))

    # Machines

    async def set_addresses(self, machine: Object, addresses: Sequence[objects.Address]) -> Object:
        return await self.patch(machine, {"status": {"addresses": objects.address_list(addresses)}})

    async def set_node_ref(self, machine: Object, node: str) -> Object:
        reference = objects.node_reference(node, resource_of(machine))
        return await self.patch(machine, {"status": {"nodeRef": reference, "phase": "Running"}})

    # Certificate signing requests

    async def file_with(self, credential: str | pki.Credential, request: Object) -> Object:
        """File `request` with a real token or certificate, whichever requester it names."""
        async with self.plane.connect(credential) as api:
            return await api.create(request)

    async def approved(self, request: Object, *, timeout: float = 20) -> Object:
        """Wait for the approval, and return the CSR as it then is."""

        async def probe() -> Object | None:
            current = await self.get(request)
            return current if "Approved" in objects.conditions(current) else None

        return await eventually(probe, f"approval of {name_of(request)}", timeout=timeout)

    async def issued(self, request: Object, *, timeout: float = 20) -> bytes:
        """Wait for the signer, and return the PEM certificate."""

        async def probe() -> bytes | None:
            return objects.certificate(await self.get(request))

        return await eventually(probe, f"a certificate for {name_of(request)}", timeout=timeout)

    async def _file(self, request: Object) -> Object:
        requester = objects.requester_of(request)
        try:
            return await self.api.create(request, user=requester)
        except ApiError as error:
            if error.status != 403:
                raise
        await self.rights.grant(rights.FILE_CSRS, to=requester)
        return await self.api.create(request, user=requester)
