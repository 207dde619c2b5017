"""A MachineSet, of either API."""

from msgspec import Struct

from approver.machinesets.selector import Selector, read_selector
from approver.model.fields import Json, dig, items, string_map, text

PAUSED = "cluster.x-k8s.io/paused"
# Stored on the set by `retire`: Machine UIDs, joined by commas.
RETIRING = "machine-approver/retiring"
RETIRED = "machine-approver/retired"


class MachineSet(Struct, frozen=True, kw_only=True):
    group: str
    namespace: str
    name: str
    uid: str
    version: str
    selector: Selector
    replicas: int | None
    deleting: bool = False
    paused: bool = False
    deployment: str = ""
    delete_policy: str = ""
    minimum: str = ""  # The autoscaler's minimum size, unparsed.
    retiring: frozenset[str] = frozenset()
    retired: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_machine_set(obj: Json) -> MachineSet:
    metadata, spec = obj["metadata"], obj.get("spec")
    group, annotations = group_of(obj), string_map(metadata, "annotations")
    replicas, owners = dig(spec, "replicas"), items(metadata, "ownerReferences")
    return MachineSet(
        group=group,
        namespace=text(metadata, "namespace"),
        name=text(metadata, "name"),
        uid=text(metadata, "uid"),
        version=text(metadata, "resourceVersion"),
        selector=read_selector(dig(spec, "selector")),
        replicas=replicas if type(replicas) is int else None,
        deleting=dig(metadata, "deletionTimestamp") is not None,
        paused=_is_paused(obj, annotations),
        deployment=next(
            (text(each, "name") for each in owners if text(each, "kind") == "MachineDeployment"), ""
        ),
        delete_policy=text(spec, "deletePolicy"),
        minimum=annotations.get(f"{group}/cluster-api-autoscaler-node-group-min-size", ""),
        retiring=_uids(annotations.get(RETIRING, "")),
        retired=_uids(annotations.get(RETIRED, "")),
    )


def group_of(obj: Json) -> str:
    return text(obj, "apiVersion").partition("/")[0]


def _is_paused(obj: Json, annotations: dict[str, str]) -> bool:
    """OpenShift mirrors a set in both APIs, and pauses the copy that is not authoritative.

    A paused Cluster shows on its sets only as a condition, which v1beta1 keeps in a separate list.
    """
    conditions = (
        *items(obj, "status", "conditions"),
        *items(obj, "status", "v1beta2", "conditions"),
    )
    return (
        PAUSED in annotations
        or text(obj, "status", "authoritativeAPI") not in ("", "MachineAPI")
        or any(
            (text(each, "type"), text(each, "status")) == ("Paused", "True") for each in conditions
        )
    )


def _uids(written: str) -> frozenset[str]:
    return frozenset(written.replace(",", " ").split())
