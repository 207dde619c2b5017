"""Reads a saved cluster: a must-gather, or the output of `kubectl get`."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from approver.commands.documents import read_documents
from approver.commands.dump_files import list_files, read_file
from approver.engine.state import CSRS, KUBELET_CA, NODES
from approver.errors import UserError
from approver.kube.reflector import Reflector, key_of
from approver.kube.resource import Resource
from approver.model.facts import Absent, Fact, Known, Unknown
from approver.model.fields import Json, items, text, timestamp
from approver.model.machine import MACHINE_API
from approver.model.node import read_node

GroupResource = tuple[str, str]

_CSRS, _NODES = (CSRS.group, CSRS.plural), (NODES.group, NODES.plural)
_IN_EVERY_NAMESPACE = "kube-root-ca.crt"  # Where it was dumped, so were the other ConfigMaps.


class Dump:
    """A kind that is missing from the dump is Unknown, unless the dump shows that none existed."""

    def __init__(self, paths: Sequence[Path], namespaces: Collection[str]) -> None:
        self._kinds: dict[GroupResource, dict[str, Json]] = {}
        self._gathered_namespaces: set[str] = set()
        self._began: float | None = None
        for path in paths:
            listing = list_files(path, {*namespaces, KUBELET_CA.namespace})
            for file in listing.files:
                self._read(file)
            self._gathered_namespaces |= listing.namespaces
            self._began = self._began or listing.began
            if listing.is_gathered and self._kinds.get(_NODES):  # A must-gather includes CSRs.
                self._kinds.setdefault(_CSRS, {})
            if "openshift-machine-api" in listing.namespaces:
                self._kinds.setdefault((MACHINE_API, "machines"), {})
        if _CSRS not in self._kinds:
            raise UserError(
                "The dump holds no CertificateSigningRequest. Either no node was asking, or they "
                "were left out. To dump them, run: kubectl get csr,nodes,machines -A -o yaml "
                "(leave out machines if the cluster has none)"
            )

    def has(self, resource: Resource) -> bool:
        return (resource.group, resource.plural) in self._kinds

    def take_as_complete(self, resource: Resource) -> None:
        self._kinds.setdefault((resource.group, resource.plural), {})

    async def find(self, resource: Resource, name: str) -> Fact[Json]:
        found = self._select(resource, name)
        if isinstance(found, Unknown):
            return found
        return Known(found.value[0]) if found.value else Absent()

    async def every(self, resource: Resource) -> Known[list[Json]] | Unknown:
        return self._select(resource, resource.only)

    def taken_at(self) -> float:
        """Estimates when the dump was taken, from the latest timestamp in it."""
        requests = self._kinds[_CSRS].values()
        times = [
            self._began,
            *(timestamp(each, "metadata", "creationTimestamp") for each in requests),
        ]
        if self._began is None:  # The rest of a must-gather may be much later than its requests.
            times += self._other_times()
        return max(filter(None, times), default=time.time())

    def fill(self, reflectors: Mapping[Resource, Reflector[Any]]) -> None:
        for resource, reflector in reflectors.items():
            found = self._select(resource, resource.only)
            if isinstance(found, Unknown):
                reflector.store.mark_stale(found.why)
                continue
            listed: dict[str, Any] = {}
            reflector.collect(found.value, listed)
            reflector.store.replace(listed, time.monotonic())
            reflector.store.mark_synced(time.monotonic(), math.inf)

    def _select(self, resource: Resource, name: str) -> Known[list[Json]] | Unknown:
        held = self._kinds.get((resource.group, resource.plural), {})
        found = [
            each
            for each in held.values()
            if resource.namespace in ("", text(each, "metadata", "namespace"))
            and name in ("", each["metadata"]["name"])
        ]
        if found or self._shows_all_of(resource):
            return Known(found)
        what = f"{resource.plural}/{name}" if name else f"{resource.plural}.{resource.group}"
        return Unknown(f"the dump has no {what.rstrip('.')}")

    def _shows_all_of(self, resource: Resource) -> bool:
        if resource.plural == "configmaps":
            return resource.namespace in self._gathered_namespaces or (
                f"{resource.namespace}/{_IN_EVERY_NAMESPACE}"
                in self._kinds.get(("", "configmaps"), ())
            )
        if resource.plural in ("leases", "clusterrolebindings"):  # Dumped one by one, if at all.
            return False
        return self.has(resource)

    def _other_times(self) -> Iterator[float | None]:
        for held in self._kinds.values():
            for each in held.values():
                yield timestamp(each, "metadata", "creationTimestamp")
        for request in self._kinds[_CSRS].values():
            for condition in items(request, "status", "conditions"):
                yield timestamp(condition, "lastUpdateTime")
        # Kubelets stamp these, and one with a wrong clock must not make every request look old.
        nodes = map(read_node, self._kinds.get(_NODES, {}).values())
        if beats := [node.heartbeat for node in nodes if node.ready == "True" and node.heartbeat]:
            yield median_low(beats)

    def _read(self, file: Path) -> None:
        try:
            for document in read_documents(read_file(file)):
                self._add(document, {})
        except ValueError as error:
            raise UserError(f"{file}: {error}") from None
        except RecursionError:
            raise UserError(f"{file}: the file is nested too deep") from None

    def _add(self, document: Any, implied: Json) -> None:
        """`implied` is the type of a list's items, which the API server does not repeat."""
        if isinstance(document, list):
            for each in document:
                self._add(each, implied)
            return
        if document is None:
            return
        obj = implied | document if isinstance(document, dict) else {}
        kind, api_version = text(obj, "kind"), text(obj, "apiVersion")
        if not (kind and api_version):
            cut = "the list was cut short. Dump it again." if "items" in obj else ""
            raise ValueError(cut or "these are not Kubernetes objects. Dump them with -o yaml.")
        if not (kind.endswith("List") and "items" in obj):
            self._add_object(obj)
        elif text(obj, "metadata", "continue"):
            raise ValueError("this is only one page of a list. Dump it with kubectl get.")
        else:
            of_items = {"kind": kind.removesuffix("List"), "apiVersion": api_version}
            self._held_with(of_items)
            self._add(obj["items"], of_items)

    def _add_object(self, obj: Json) -> None:
        name, held = text(obj, "metadata", "name"), self._held_with(obj)
        if not name:
            raise ValueError(f"a {obj['kind']} has no name")
        if obj["kind"] in ("CertificateSigningRequest", "Machine"):
            if timestamp(obj, "metadata", "creationTimestamp") is None:
                raise ValueError(f"{obj['kind']} {name} has no creationTimestamp that can be read")
            if held is self._kinds.get(_CSRS) and not text(obj, "spec", "signerName"):
                raise ValueError(f"{obj['kind']} {name} has no spec.signerName")
        key = key_of(obj)
        if not text(obj, "metadata", "uid"):  # Tools that tidy a dump drop it.
            obj["metadata"]["uid"] = f"{obj['apiVersion']}/{key}"
        if key not in held or _version(obj) >= _version(held[key]):
            held[key] = obj

    def _held_with(self, obj: Json) -> dict[str, Json]:
        kind = obj["apiVersion"].rpartition("/")[0], f"{obj['kind'].lower()}s"
        return self._kinds.setdefault(kind, {})


def _version(obj: Json) -> tuple[int, str]:
    written = str(obj["metadata"].get("resourceVersion", ""))
    return len(written), written
