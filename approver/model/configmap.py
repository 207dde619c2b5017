"""A ConfigMap: the one that pauses approvals, or the kubelet CA bundle."""

from msgspec import Struct

from approver.model.fields import Json, text


class ConfigMap(Struct, frozen=True, gc=False):
    uid: str
    version: str
    namespace: str
    ca_bundle: str


def read_configmap(obj: Json) -> ConfigMap:
    metadata = obj["metadata"]
    return ConfigMap(
        uid=text(metadata, "uid"),
        version=text(metadata, "resourceVersion"),
        namespace=text(metadata, "namespace"),
        ca_bundle=text(obj, "data", "ca-bundle.crt"),
    )
