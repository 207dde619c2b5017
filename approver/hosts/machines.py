"""Machines as a host source, from the Machine API, Cluster API or both."""

from collections.abc import Callable, Iterable, Sequence

from approver.hosts.join_tokens import JoinTokenReader
from approver.hosts.scope import MachineScope
from approver.hosts.source import ClusterObjects, HostSource
from approver.kube.client import Client
from approver.kube.informer import Informer
from approver.kube.projection import Projection
from approver.kube.reflector import Reflector
from approver.kube.resource import Resource
from approver.model.fields import Json
from approver.model.host import Host, merge_copies
from approver.model.machine import (
    MACHINE_FIELDS,
    Machine,
    cluster_of,
    read_machine,
)
from approver.model.machine_apis import CLUSTER_API
from approver.rules.questions import LiveHost
from approver.runtime.store import Store

_PROJECTION = Projection(MACHINE_FIELDS)


class MachineSource(HostSource):
    """Its stores also have the Machines of namespaces that do not count. Its lookups skip them."""

    kind = Machine.kind

    def __init__(self, scope: MachineScope, client: Client | None = None) -> None:
        """With a client, the owner runs `informers`. Without one, it feeds `reflectors` itself."""
        self.scope, self.client = scope, client
        self.by_api = {
            resource: Store[Machine](
                f"machines.{resource.group}/{resource.version}".rstrip("/"),
                lookup_key=lambda machine: machine.lookup_keys,
                object_name=lambda machine: machine.object_names,
                instance=lambda machine: filter(None, [machine.provider_id]),
            )
            for resource in scope.resources()
        }
        self.stores = list(self.by_api.values())
        self.reflectors = {
            resource: Reflector(store, self._reader_for(resource.group), projection=_PROJECTION)
            for resource, store in self.by_api.items()
        }
        self.informers = {
            resource: Informer(client, resource, reflector)
            for resource, reflector in self.reflectors.items()
            if client
        }
        self.join_tokens = JoinTokenReader(client, self._every_copy)

    def find(self, name_or_address: str) -> tuple[Machine, ...]:
        return self._merged(self._find_in("lookup_key", [name_or_address]))

    def find_by_object_name(self, name: str) -> tuple[Machine, ...]:
        return self._merged(self._find_in("object_name", [name]))

    def all(self) -> tuple[Machine, ...]:
        return merge_copies(self._every_copy())

    def ignored(self) -> list[Machine]:
        """Those whose namespace does not count. It scans them all, and is only for hints."""
        return [each for each in self._every_cached() if not self.scope.counts(each)]

    def cluster_objects(self) -> ClusterObjects | None:
        counted = filter(self.scope.counts, self._every_cached()) if self.scope.cluster_name else ()
        clusters = self.scope.clusters(each.namespace for each in counted)
        if not (self.client and clusters):
            return None
        machines = next(each for each in self.by_api if each.group == CLUSTER_API)
        return ClusterObjects(self.client, machines, clusters)

    async def read_live(self, wanted: LiveHost) -> Machine | None:
        assert self.client, "only a source with a client is given to an engine"
        group, _, version = wanted.api_version.partition("/")
        path = Resource("machines", group, version, wanted.namespace).path_of(wanted.name)
        found = await self.client.find(path)
        return None if found is None else read_machine(found)

    def affected_by(self, changed: Sequence[Host]) -> Iterable[str]:
        # The copy in the other API may be the only one that has the node's name.
        return super().affected_by([*changed, *self._copies_of(changed).values()])

    async def wait_for_first_list(self) -> None:
        for informer in self.informers.values():
            await informer.first_list_ended.wait()

    def _every_copy(self) -> Iterable[Machine]:
        return list(filter(self.scope.counts, self._every_cached()))

    def _every_cached(self) -> Iterable[Machine]:
        return {each.uid: each for store in self.by_api.values() for each in store.all()}.values()

    def _merged(self, found: dict[str, Machine]) -> tuple[Machine, ...]:
        if len(self.stores) == 1 or not found:
            return tuple(found.values())
        copies = tuple((self._copies_of(found.values()) | found).values())
        return merge_copies(copies) if len(copies) > 1 else copies

    def _copies_of(self, hosts: Iterable[Host]) -> dict[str, Machine]:
        return self._find_in("instance", [host.provider_id for host in hosts])

    def _find_in(self, index: str, terms: list[str]) -> dict[str, Machine]:
        # Keyed by uid, because one group may be watched in two versions.
        return {
            machine.uid: machine
            for store in self.by_api.values()
            for term in terms
            for machine in store.find(index, term)
            if self.scope.counts(machine)
        }

    def _reader_for(self, group: str) -> Callable[[Json, Machine | None], Machine | None]:
        def read(obj: Json, _: Machine | None) -> Machine | None:
            wanted = self.scope.cluster_name
            return None if wanted and cluster_of(obj, group) != wanted else read_machine(obj)

        return read
