"""Judges one workload cluster of a fleet, by its own Cluster's Machines, tokens and pauses.

It relies on each Machine and its KubeadmConfig having their node's name.
"""

from dataclasses import dataclass, field, replace

from approver.sandbox.resources import name_of
from approver.sandbox.rights import NAMESPACE
from tests.faults.oracle import (
    FRESH_FOR,
    PAUSE_NAME,
    WITNESS_LAG,
    WRITE_TIME,
    Oracle,
    awaits_node,
    objection_to_identity,
    vouches_for_serving,
    watched_up_to,
)

WORKLOAD_KINDS = {
    "/registry/certificatesigningrequests": "request",
    "/registry/minions": "node",
    "/registry/configmaps/kube-system": "configmap",
}
_TOKEN_USER = "system:bootstrap:"


def management_kinds(cluster):
    namespace = cluster.partition("/")[0]
    return {
        f"/registry/cluster.x-k8s.io/clusters/{namespace}": "cluster",
        f"/registry/cluster.x-k8s.io/machines/{namespace}": "machine",
        f"/registry/bootstrap.cluster.x-k8s.io/kubeadmconfigs/{namespace}": "config",
        f"/registry/configmaps/{NAMESPACE}": "fleet configmap",
        f"/registry/leases/{NAMESPACE}": "lease",
    }


@dataclass(kw_only=True)
class TenantOracle(Oracle):
    """Its history has the workload cluster, and the Cluster's namespace in the management one."""

    cluster_name: str
    management_spells: list[tuple[str | None, float, float]] = field(default_factory=list)
    """As `blind_spells`, which here are those of the workload cluster."""
    noticed: list[float] = field(default_factory=list)
    """Moments by which both replicas had logged the latest change to the Cluster."""

    def _blurred(self, request):
        machines = self._management_seen_up_to("machines", request)
        return replace(super()._blurred(request), machines=machines)

    def _management_seen_up_to(self, resource, request):
        # No approval is sent before its request exists.
        earliest = max(request.approved - WRITE_TIME, request.filed)
        watched = watched_up_to(self.management_spells, resource, earliest + WRITE_TIME)
        return max(watched, earliest - FRESH_FOR, self.started)

    def _objection(self, request, siblings, sight):
        if why := objection_to_identity(request, _TOKEN_USER + "[a-z0-9]{6}"):
            return why
        if why := self._objection_by_pauses(request, sight):
            return why
        machines = list(filter(None, self._states("machine", request, sight.machines, sight.now)))
        if not machines:
            return "its Cluster has no such Machine"
        if not request.is_client:
            is_vouched = any(vouches_for_serving(each, request) for each in machines)
            return None if is_vouched else "its Machine does not vouch for those names"
        nodes = self._read_live("node", request, sight)
        if None in nodes and any(awaits_node(each, request) for each in machines):
            return self._objection_by_token(request, sight)
        if not any(nodes):
            return "its Machine is not waiting for a node"
        return self._objection_to_recovery(request, siblings, sight)

    def _objection_by_pauses(self, request, sight):
        if None not in self.history.during("configmap", PAUSE_NAME, sight.pause, sight.now):
            return "its cluster's approvals were paused"
        end = sight.now + WITNESS_LAG  # We may hear from the other etcd a little later.
        if None not in self.history.during("fleet configmap", PAUSE_NAME, sight.pause, end):
            return "the fleet was paused"
        start = self._cluster_seen_up_to(request, sight)
        clusters = list(filter(None, self.history.during("cluster", self.cluster_name, start, end)))
        if not clusters:
            return "its Cluster was gone"
        if all(map(_is_paused, clusters)):
            return "its Cluster was paused"
        return None

    def _cluster_seen_up_to(self, request, sight):
        if sight.pause == sight.now:  # This sight allows for no lag.
            return sight.now
        noticed = [each for each in self.noticed if each <= request.filed]
        return max([self._management_seen_up_to("clusters", request), *noticed])

    def _objection_by_token(self, request, sight):
        used = request.obj["spec"]["username"].removeprefix(_TOKEN_USER)
        if used not in self._token_ids(request.node, sight):
            return "the token is not its Machine's"
        # One watch tells of Machines in order, so whoever sees this one has seen those before it.
        seen_by = max(sight.machines, self.history.versions("machine", request.node)[0].since)
        for other in self.history.versions("machine"):
            if (
                name_of(other.obj) != request.node
                and self._is_own(other.obj)
                and other.since <= seen_by <= sight.now < other.until
                and self._token_ids(name_of(other.obj), sight) == {used}
            ):
                return "another Machine has the same token"
        return None

    def _token_ids(self, name, sight):
        configs = filter(None, self.history.during("config", name, sight.live_reads, sight.now))
        discoveries = (each["spec"]["joinConfiguration"]["discovery"] for each in configs)
        return {each["bootstrapToken"]["token"].partition(".")[0] for each in discoveries}

    def _states(self, kind, request, start, end):
        if kind != "machine":
            return super()._states(kind, request, start, end)
        machines = super()._states(kind, request, start, end + WITNESS_LAG)
        return [each if each and self._is_own(each) else None for each in machines]

    def _is_own(self, machine):
        return machine["spec"]["clusterName"] == self.cluster_name


def _is_paused(cluster):
    annotations = cluster["metadata"].get("annotations", {})
    return cluster["spec"].get("paused") or "cluster.x-k8s.io/paused" in annotations
