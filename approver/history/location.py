"""Where one cluster's histories are kept, and which of the objects there are its own."""

from dataclasses import dataclass

from approver.history.format import Summary, cluster_of, history_name
from approver.history.resource import histories_in
from approver.kube.resource import Resource
from approver.model.fields import Json, text


@dataclass(frozen=True, slots=True)
class HistoryLocation:
    """The namespace of the Lease. In a fleet, the Cluster's namespace in the management cluster."""

    namespace: str
    cluster_name: str = ""  # Only in a fleet.

    @property
    def resource(self) -> Resource:
        return histories_in(self.namespace, self.cluster_name)

    def name_for(self, node: str) -> str:
        return history_name(node, self.cluster_name)

    def owns(self, history: Summary) -> bool:
        """A namespace can also hold a fleet's histories, or a copy that someone made."""
        return self._owns(history.cluster, history.name, history.node)

    def owns_object(self, obj: Json) -> bool:
        return self._owns(cluster_of(obj), text(obj, "metadata", "name"), text(obj, "nodeName"))

    def _owns(self, cluster: str, name: str, node: str) -> bool:
        return cluster == self.qualified(self.cluster_name) and name == self.name_for(node)

    def qualified(self, cluster_name: str) -> str:
        return f"{self.namespace}/{cluster_name}" if cluster_name else ""
