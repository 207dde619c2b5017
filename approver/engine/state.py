"""One cluster's caches, and one node's view of them. Every lookup uses an index."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from approver.engine.competing_requests import PastCompetingRequests
from approver.engine.request_reader import RequestReader
from approver.engine.tenancy import MAX_REQUESTS_FOR_A_NODE, Tenancy
from approver.hosts.source import HostSource
from approver.kube.errors import OverLimitError
from approver.kube.projection import Projection
from approver.kube.reflector import Reflector
from approver.kube.resource import Resource
from approver.model.configmap import ConfigMap, read_configmap
from approver.model.duration import MINUTE
from approver.model.egress import EgressIP, Ranges, read_egress_ip
from approver.model.facts import Absent, Fact, Known, Now, Unknown
from approver.model.host import Host
from approver.model.incumbent import IncumbentConfig, read_incumbent_config
from approver.model.node import NODE_FIELDS, Node, read_node
from approver.model.policy import Policy
from approver.model.request import Request, State
from approver.rules.view import FindAnswer, View
from approver.runtime.store import Cache, R, Store

CSRS = Resource("certificatesigningrequests", "certificates.k8s.io", "v1")
NODES = Resource("nodes", version="v1", page_size=100)  # Each is 15 KB, and more once decoded.
KUBELET_CA = Resource("configmaps", "", "v1", "openshift-config-managed", "csr-controller-ca")
INCUMBENT_CONFIG = Resource(
    "configmaps", "", "v1", "openshift-cluster-machine-approver", "machine-approver-config"
)
EGRESS_IPS = Resource("egressips", "k8s.ovn.org", "v1", custom=True)

_NODE_PROJECTION = Projection(NODE_FIELDS)

EXPIRING_WITHIN = 3 * MINUTE  # The default settle time, and a minute for the signer.
# Only the latest to arrive, because looking at all would make a flood for one name quadratic.
REQUESTS_CHECKED_FOR_EXPIRY = 16


class ClusterState:
    def __init__(
        self,
        hosts: Sequence[HostSource],
        now: Callable[[], Now],
        *,
        keep_abandoned: bool,
        dial_loopback: bool = True,
        policy: Callable[[], Policy] = Policy,
        tenancy: Tenancy | None = None,
        can_dial: bool = True,
        obeys_incumbent: bool = False,
    ) -> None:
        """Without `keep_abandoned`, an unapproved request that is over an hour old is dropped."""
        self.hosts, self.dial_loopback, self.tenancy = hosts, dial_loopback, tenancy
        self._policy, self._can_dial, self._obeys_incumbent = policy, can_dial, obeys_incumbent
        # A settle time, in which one key must be the only one that asks, cannot start before this
        # replica became the leader. An engine sets this.
        self.active_since: float | None = None
        # Set while the nodes' addresses lead to other hosts from here, as where networks overlap.
        self.reaches_other_hosts = False
        self.requests = Store[Request](
            "certificatesigningrequests",
            node=lambda csr: [csr.node],
            pending_san=_pending_sans,
            host_token=lambda csr: [csr.host_token_for] if csr.host_token_for else (),
        )
        self.nodes = Store[Node]("nodes", lookup_key=lambda node: node.lookup_keys)
        self.kubelet_ca = Store[ConfigMap]("configmaps/csr-controller-ca")
        self.incumbent_config = Store[IncumbentConfig](f"configmaps/{INCUMBENT_CONFIG.only}")
        self.egress_ips = Store[EgressIP](
            "egressips.k8s.ovn.org", node=lambda egress: (node for node, _ in egress.assigned)
        )
        self.host_stores = [store for source in hosts for store in source.stores]
        # Every client certificate depends on these.
        self.client_rule_stores: list[Cache] = [self.requests, self.nodes, *self.host_stores]

        self._clocks = now
        self._reader = RequestReader(now, keep_abandoned)
        self._past_competing = PastCompetingRequests(self.now, self.requests)
        self.requests.on_change.append(self._past_competing.request_changed)
        # These fill the caches, from a watch, a list or a dump.
        self.reflectors: dict[Resource, Reflector[Any]] = {
            CSRS: Reflector(self.requests, self._reader.read, self._reader.read_added),
            NODES: Reflector(
                self.nodes, lambda obj, _: read_node(obj), projection=_NODE_PROJECTION
            ),
            KUBELET_CA: Reflector(self.kubelet_ca, lambda obj, _: read_configmap(obj)),
            INCUMBENT_CONFIG: Reflector(
                self.incumbent_config, lambda obj, _: read_incumbent_config(obj)
            ),
            EGRESS_IPS: Reflector(self.egress_ips, lambda obj, _: read_egress_ip(obj)),
        }
        if tenancy:
            del self.reflectors[KUBELET_CA], self.reflectors[EGRESS_IPS]  # Only renewals use them.
            del self.reflectors[INCUMBENT_CONFIG]
            self.kubelet_ca.mark_synced(0, math.inf)
            self.incumbent_config.mark_synced(0, math.inf)
            self.requests.on_change.append(self._limit_requests_for_a_node)

    @property
    def fleet_cluster(self) -> str:
        return self.tenancy.cluster if self.tenancy else ""

    def now(self) -> Now:
        """A command that only reads has seen no request arrive, so it goes by the Date header."""
        now = self._clocks()
        return now if self.active_since is None else self._reader.with_uncertainty(now)

    def view(self, name: str, find_answer: FindAnswer, now: float) -> View:
        hosts = self.find_hosts(name)
        stale = next(filter(None, (store.stale_reason(now) for store in self.host_stores)), None)
        joins = self._policy().node_client_cert
        cluster = self.tenancy.cluster_record() if self.tenancy else None
        return View(
            name=name,
            requests=tuple(self.requests.find("node", name)),
            requests_stale_reason=self.requests.stale_reason(now),
            all_hosts=Unknown(stale) if stale else Known(hosts),
            host_counts={source.kind: sum(map(len, source.stores)) for source in self.hosts},
            node=_look_up(self.nodes, name, now),
            is_known=bool(hosts) or self.nodes.get(name) is not None or self._has_host_token(name),
            kubelet_ca=self._kubelet_ca(now),
            egress_ips=self._egress_ips(name, now),
            earliest_settle_start=self._earliest_settle_start(name),
            withdrawn_at=self._past_competing.withdrawn_at(name),
            was_contested=self._past_competing.was_contested(name),
            owners_of=self._owners_of,
            hosts_of=self.find_hosts,
            find_answer=find_answer,
            dial_loopback=self.dial_loopback,
            can_dial=self._can_dial,
            verifies_hosts=joins.verify_host and (cluster is None or cluster.verifies_hosts),
            incumbent_disables_clients=self._incumbent_disables_clients(now),
            binds_tokens=joins.binds_tokens,
            bootstrap_configs=self._bootstrap_configs,
            fleet_cluster=self.fleet_cluster,
            cluster_api_host=cluster.api_host if cluster else "",
            why_not_dialed=self.tenancy.why_not_dialed if self.tenancy else None,
            reaches_other_hosts=self.reaches_other_hosts,
        )

    def find_hosts(self, name_or_address: str) -> tuple[Host, ...]:
        found: tuple[Host, ...] = ()
        for source in self.hosts:
            found += source.find(name_or_address)
        if self._policy().node_client_cert.binds_tokens:
            for source in self.hosts:
                found += source.find_by_object_name(name_or_address)
            return tuple({_identity(host): host for host in found}.values())
        return found

    def has_node_or_host(self, name: str) -> bool:
        return self.nodes.get(name) is not None or bool(self.find_hosts(name))

    def is_known(self, name: str) -> bool:
        """Other names are served last, so that a flood of made-up names delays no real node."""
        return self.has_node_or_host(name) or self._has_host_token(name)

    def has_only_issued_requests(self) -> bool:
        return all(each.state is State.ISSUED for each in self.requests.all())

    def before_rest(self, now: float) -> float:
        """A time at which the caches that now rest were fresh. It is for reports only."""
        resting = (each for each in (self.requests, self.nodes) if now < each.rests_until)
        return min((each.synced_at or now for each in resting), default=now)

    def has_csr_near_timeout(self, name: str) -> bool:
        """Such nodes go first: a kubelet discards its private key when its CSR times out."""
        now = self.now().server
        return any(
            request.state is State.PENDING
            and request.kubelet_may_hold_key(now)
            and not request.kubelet_may_hold_key(now + EXPIRING_WITHIN)
            for request in self.requests.find_latest("node", name, REQUESTS_CHECKED_FOR_EXPIRY)
        )

    def _has_host_token(self, name: str) -> bool:
        return any(self.requests.find_latest("host_token", name, 1))

    def _limit_requests_for_a_node(self, _old: Request | None, new: Request | None) -> None:
        if new and len(self.requests.find("node", new.node)) > MAX_REQUESTS_FOR_A_NODE:
            raise OverLimitError(f"it has over {MAX_REQUESTS_FOR_A_NODE:,} CSRs for one node")

    def _bootstrap_configs(self) -> Iterator[tuple[str, str]]:
        for source in self.hosts:
            yield from source.join_tokens.configs() if source.join_tokens else ()

    def _kubelet_ca(self, now: float) -> Fact[str]:
        found = _look_up(self.kubelet_ca, f"{KUBELET_CA.namespace}/{KUBELET_CA.only}", now)
        return Known(found.value.ca_bundle) if isinstance(found, Known) else found

    def _incumbent_disables_clients(self, now: float) -> Fact[bool]:
        store = self.incumbent_config
        found = _look_up(store, f"{INCUMBENT_CONFIG.namespace}/{INCUMBENT_CONFIG.only}", now)
        if isinstance(found, Known):
            defect = found.value.defect
            return Unknown(defect) if defect else Known(found.value.disables_clients)
        may_skip = not self._can_dial or (store.is_forbidden and not self._obeys_incumbent)
        return Absent() if may_skip else found

    def _egress_ips(self, name: str, now: float) -> Fact[Ranges]:
        if stale := self.egress_ips.stale_reason(now):
            return Unknown(stale)
        assigning = self.egress_ips.find("node", name)
        return Known(tuple(each for egress in assigning for each in egress.ranges(name)))

    def _owners_of(self, name_or_address: str) -> list[Host | Node]:
        return [*self.find_hosts(name_or_address), *self.nodes.find("lookup_key", name_or_address)]

    def _earliest_settle_start(self, name: str) -> Known[float] | Unknown:
        if self.active_since is None:
            return Unknown("only the leader watches for long enough")
        return Known(
            max(
                self.active_since,
                self._past_competing.last_ended(name),
                self._reader.dropped_competes_until(name),
                *(store.watched_since for store in self.client_rule_stores),
            )
        )


def _identity(host: Host) -> tuple[str, ...]:
    return tuple(sorted(each.uid for each in host.objects))


def _pending_sans(request: Request) -> tuple[str, ...]:
    return request.sans if request.state is State.PENDING else ()


def _look_up(store: Store[R], key: str, now: float) -> Fact[R]:
    if stale := store.stale_reason(now):
        return Unknown(stale)
    record = store.get(key)
    return Absent() if record is None else Known(record)
