"""Judges a history: was each approval right, and is any still owed?

It is written from the manual, and imports nothing of the product but the sandbox. It knows the
rules that the fleet puts to the test, and relies on each Machine having its node's name.
No listed host has a Machine, a shared address or a providerID, and no name is in DNS.
Beside the rules, it knows which keys are impostors'.
"""

import base64
import math
import re
import time
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cache

from cryptography import x509

from approver.sandbox.objects import BOOTSTRAPPER, CLIENT_SIGNER, conditions
from approver.sandbox.resources import name_of
from tests.system.faults.bans import BANNED

# The rules, in seconds.
JOIN_WINDOW = (-10, 2 * 3600)
MIN_SILENCE = 30 * 60
SETTLE = 3
PAUSE_NAME = "machine-approver-pause"
INVENTORY_NAME = "hosts"
INCUMBENTS_CONFIG = "machine-approver-config"
SERVICE_IP = "127.255.0.1"
NODE_ROLE = "node-role.kubernetes.io/control-plane"
MACHINE_ROLES = {
    "machine.openshift.io": {"machine.openshift.io/cluster-api-machine-role": "master"},
    "cluster.x-k8s.io": {"cluster.x-k8s.io/control-plane": ""},
}
WAITING, SERVING, SELF_SIGNED = "waiting", "serving", "self-signed"
KUBELET_ASKS_WITHIN = 1.5  # Of opening its port. The rules allow 2 s.

# A controller acts on slightly old data, and its write takes time to arrive. So an approval is
# right if each fact was true at some moment within this many seconds before etcd stored it.
WRITE_TIME = 10  # After this, the approver gives up on a write. It adds to the others.
LIVE_READ_AGE = 2  # How long a direct read is valid. No fault extends it.
SHARED_READ_AGE = 5  # The same, for the Node of a recovery by token.
CATCH_UP_AGE = 10  # How long the CSR cache counts as up to date, for a join or a settle time.
PROBE_AGE = 10  # How long a probe's answer is valid.
HISTORY_AGE = 10  # How long an answer from a history is valid, on top of its watch's lag.
WATCH_LAG = 5  # How far a healthy watch may be behind.
RECONNECT_TIME = 10  # How long after a fault its watch may still be behind.
FRESH_FOR = 45  # A cache must have been proven current within this. No fault extends it.
PAUSE_LAG = 5  # No approval is sent later than this after a pause or a ban, under any fault.
INVENTORY_LAG = 4  # A replica loads a file that is unchanged between two polls, 1 s apart.
WITNESS_LAG = 1  # The oracle lags too, so a settle time may appear this much shorter.

_IP_TYPES = ("InternalIP", "ExternalIP")
_ADDRESS_TYPES = {
    x509.DNSName: ("InternalDNS", "ExternalDNS", "Hostname"),
    x509.IPAddress: _IP_TYPES,
}
_A_WAITING_KUBELET = {"state": WAITING, "node": None}
_TOKEN_USER = "system:bootstrap:"
_HOST_TOKEN = "system:bootstrappers:machine-approver:"
_CLAIM = "authentication.kubernetes.io/"
_BOOTSTRAPPERS = f"{re.escape(BOOTSTRAPPER.name)}|{_TOKEN_USER}[a-z0-9]{{6}}"
_RESERVED_NAMES = r".*\*.*|localhost|kubernetes(\.default)?|.*\.svc(\..*)?"
_CLOCK_OFFSET = time.time() - time.monotonic()


@dataclass
class Request:
    """One CSR from creation to deletion. Another of the same name is another request."""

    obj: dict
    filed: float
    gone: float = math.inf
    approved: float | None = None

    def __post_init__(self):
        self.pkcs10 = _parse(self.obj["spec"]["request"])
        common_name = self.pkcs10.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[-1]
        self.node = common_name.value.removeprefix("system:node:")
        self.is_client = self.obj["spec"]["signerName"] == CLIENT_SIGNER
        self.created = _created(self.obj)
        self.requester = self.obj["spec"]["username"]
        self.host_groups = [g for g in self.obj["spec"]["groups"] if g.startswith(_HOST_TOKEN)]

    def claim(self, name):
        return self.obj["spec"].get("extra", {}).get(_CLAIM + name, [])

    @property
    def sans(self):
        return self.pkcs10.extensions.get_extension_for_class(x509.SubjectAlternativeName).value

    def __str__(self):
        return f"{name_of(self.obj)} ({'client' if self.is_client else 'serving'}, {self.node})"


@dataclass(frozen=True)
class Sight:
    """How far back a controller that acts at `now` may have got what it knows."""

    now: float
    machines: float
    nodes: float
    live_reads: float
    rivals: float
    probes: float
    histories: float
    incumbent: float
    pause: float
    inventory: float


@dataclass
class Oracle:
    history: object
    has_policy: bool = True
    obeys_incumbent: bool = False
    requires_proof: bool = False
    recovery_account: str = ""
    """The user name of recovery tokens."""
    api_addresses: set[str] = field(default_factory=set)
    """The API server's names and addresses."""
    impostors: dict[str, str] = field(default_factory=dict)
    """The story of each impostor, by its encoded request."""
    left_open: set[str] = field(default_factory=set)
    """Those of them whose kubelet was listening, but could not reach the API server."""
    excused_by_a_watch: set[str] = field(default_factory=set)
    """Those of them that only a recent change refutes. The rules judge them, with allowances."""
    started: float = -math.inf
    """When the first replica was started. No cache is older."""
    stops: list[tuple[float, float]] = field(default_factory=list)
    """From when to when a replica was stopped, and so could not read the inventory."""
    blind_spells: list[tuple[str | None, float, float]] = field(default_factory=list)
    """Which watch a fault could hold up, or None for all, and from when to when."""

    def requests(self):
        found = {}
        for version in self.history.versions("request"):
            uid = version.obj["metadata"]["uid"]
            if uid not in found:
                found[uid] = Request(version.obj, version.since)
            request = found[uid]
            request.obj, request.gone = version.obj, version.until
            if request.approved is None and "Approved" in conditions(version.obj):
                request.approved = version.since
        return found

    def wrongs(self):
        """Each request that got what it should not have, and why not."""
        found = []
        for request, siblings in self._with_siblings():
            if "Denied" in conditions(request.obj):
                found.append((request, "it was denied"))
            if request.approved is not None and (
                why := self._objection(request, siblings, self._blurred(request))
                or self._objection_to_key(request)
            ):
                found.append((request, why))
        return found

    def impostor(self, request):
        """The story whose impostor has the request's key, if any."""
        return self.impostors.get(request.obj["spec"]["request"])

    def histories(self, node, start, end):
        """Every state that the node's history had in that time, with None if it was absent."""
        for each in self.history.versions("history"):
            if each.obj["nodeName"] == node:
                return self.history.during("history", name_of(each.obj), start, end)
        return [None]

    def excused(self):
        """The approvals that were no longer right when they were stored, but had been in time."""
        return [
            request
            for request, siblings in self._with_siblings()
            if request.approved is not None
            and self._objection(request, siblings, _sharp(request.approved))
            and not self._objection(request, siblings, self._blurred(request))
        ]

    def owed(self, now):
        """The pending requests that are right, and that no newer approval has superseded."""
        return [
            request
            for request, siblings in self._with_siblings()
            if request.approved is None
            and request.gone > now
            and not self.impostor(request)
            and not any(each.approved and each.created > request.created for each in siblings)
            and not self._objection(request, siblings, _sharp(now))
        ]

    def usurped(self, writes):
        """The requests whose approval was sent by a replica that had not led since their filing.

        A write is its time, the request's name, and its sender's identities in the Lease.
        """
        terms = self.history.versions("lease")
        first_of_its_name = {name_of(each.obj): each for each in reversed(self.requests().values())}
        return [
            first_of_its_name[name]
            for at, name, identities in writes
            if not any(
                term.obj["spec"]["holderIdentity"] in identities
                and term.since <= at + WATCH_LAG
                and term.until >= first_of_its_name[name].filed
                for term in terms
            )
        ]

    def _with_siblings(self):
        families = {}
        for request in self.requests().values():
            families.setdefault((request.node, request.is_client), []).append(request)
        for family in families.values():
            for request in family:
                yield request, [each for each in family if each is not request]

    def _blurred(self, request):
        stored = request.approved
        sent = stored - WRITE_TIME
        # No approval is sent before its request exists.
        earliest = max(sent, request.filed)
        machines, nodes = (
            max(watched_up_to(self.blind_spells, each, stored), earliest - FRESH_FOR, self.started)
            for each in ("machines", "nodes")
        )
        return Sight(
            stored,
            machines,
            nodes,
            live_reads=sent - LIVE_READ_AGE,
            rivals=sent - CATCH_UP_AGE,
            probes=sent - PROBE_AGE,
            histories=self._histories_seen_up_to(self.blind_spells, request),
            incumbent=self._seen_up_to(self.blind_spells, "configmaps", request),
            pause=earliest - PAUSE_LAG,
            inventory=self._loaded_up_to(earliest),
        )

    def _seen_up_to(self, spells, resource, request):
        earliest = max(request.approved - WRITE_TIME, request.filed)
        watched = watched_up_to(spells, resource, earliest + WRITE_TIME)
        return max(watched, earliest - FRESH_FOR, self.started)

    def _histories_seen_up_to(self, spells, request):
        return self._seen_up_to(spells, "nodecertificatehistories", request) - HISTORY_AGE

    def _loaded_up_to(self, moment, states=None):
        """When the newest inventory was written that every replica must have read by then."""
        for version in reversed(self._inventory_states() if states is None else states):
            start = version.since
            for stopped, resumed in sorted(self.stops):
                if stopped < start + INVENTORY_LAG:
                    start = max(start, resumed)
            if start + INVENTORY_LAG <= min(version.until, moment):
                return version.since
        return -math.inf

    def _inventory_states(self):
        return self.history.versions("inventory", INVENTORY_NAME)

    def _inventories(self, sight):
        """Those that may be in use, newest first, each with whether the file is rejected."""
        found = []
        good = [each for each in self._inventory_states() if each.obj["hosts"] is not None]
        for version in _in_use(self._inventory_states(), sight.inventory, sight.now):
            if version.obj["hosts"] is not None:
                found.append((version.obj["hosts"], False))
            else:
                kept = _in_use(good, self._loaded_up_to(version.since, good), version.since)
                found += [(each.obj["hosts"], True) for each in kept]
        return found or [({}, False)]

    def _objection_to_key(self, request):
        story = self.impostor(request)
        if story and request.obj["spec"]["request"] not in self.left_open | self.excused_by_a_watch:
            return f"its key is an impostor's, in {story}"
        return None

    def _objection(self, request, rivals, sight):
        if request.approved is not None:  # One that could never pass may contest, but need not.
            rivals = [each for each in rivals if not self._objection_to_identity(each)]
        if why := self._objection_to_identity(request) or self._objection_by_pauses(request, sight):
            return why
        if self._is_banned(request, sight):
            return "its node was banned"
        if not request.is_client and (why := self._objection_to_reserved(request, sight)):
            return why
        if request.is_client and self.requires_proof and not self._has_token(request):
            return "it has no proof"
        newest = None
        for hosts, is_rejected in self._inventories(sight):  # One of them must allow all of it.
            if not (why := self._objection_under(hosts, is_rejected, request, rivals, sight)):
                return None
            newest = newest or why
        return newest

    def _objection_to_identity(self, request):
        node = request.node
        if request.pkcs10.subject.rfc4514_string() != f"CN=system:node:{node},O=system:nodes":
            return "its subject is not a node's"
        if request.is_client and request.requester == self.recovery_account:
            return _objection_to_claims(request)
        requester = _BOOTSTRAPPERS if request.is_client else re.escape(f"system:node:{node}")
        if not re.fullmatch(requester, request.requester):
            return "someone else asked"
        if request.host_groups not in ([], [f"{_HOST_TOKEN}node:{node.replace('.', ':')}"]):
            return "its host token is not for that name alone"
        return None

    def _is_banned(self, request, sight):
        return any(
            None not in self.history.during("policy", name_of(each.obj), sight.pause, sight.now)
            for each in self.history.versions("policy")
            if each.obj["metadata"].get("annotations", {}).get(BANNED) == request.node
        )

    def _objection_by_pauses(self, request, sight):
        if None not in self.history.during("configmap", PAUSE_NAME, sight.pause, sight.now):
            return "approvals were paused"
        configs = self.history.during("configmap", INCUMBENTS_CONFIG, sight.incumbent, sight.now)
        if request.is_client and self.obeys_incumbent and all(map(_disables_joins, configs)):
            return "client requests were disabled"
        return None

    def _objection_under(self, hosts, is_rejected, request, rivals, sight):
        machines = self._states("machine", request, sight.machines, sight.now)
        if request.is_client and self._has_token(request):
            is_listed = request.node in hosts and None in machines and not is_rejected
            return self._objection_to_token(is_listed, machines, request, rivals, sight)
        if request.node in hosts and None in machines:
            if is_rejected:
                return "the inventory was rejected"
            if request.is_client:
                return self._objection_to_listed(hosts[request.node], request, rivals, sight)
            return self._objection_by_inventory(hosts[request.node], request, sight)
        if not request.is_client:
            return self._objection_to_serving(hosts, request, machines, sight)
        if not any(machines):
            return "it has no Machine, and is not listed"
        nodes = self._read_live("node", request, sight)
        expecting = [each for each in filter(None, machines) if _awaits_node(each, request)]
        if None in nodes and expecting:
            return self._objection_to_join(request, expecting, rivals, sight)
        if not any(nodes):
            return "its Machine is not waiting for a node"
        if not any(_is_lost(each, sight.now) for each in filter(None, nodes)):
            return "its Node is alive"
        linked = filter(None, self._read_live("machine", request, sight))
        ips = _probed(each for each in linked if _node_ref(each) == request.node)
        return self._objection_to_recovery(ips, request, rivals, sight)

    # Client certificates by token

    def _has_token(self, request):
        return request.host_groups or request.requester == self.recovery_account

    def _objection_to_token(self, is_listed, machines, request, siblings, sight):
        if not (is_listed or any(machines)):
            return "it has no Machine, and is not listed"
        if not request.host_groups and sight.live_reads < sight.now:
            sight = replace(sight, live_reads=sight.live_reads + LIVE_READ_AGE - SHARED_READ_AGE)
        nodes = self._read_live("node", request, sight)
        # No request is judged without those that were approved before it was filed.
        known_by = max(request.filed, sight.rivals)
        granted = [
            e for e in siblings if e.approved and e.approved < known_by <= sight.now < e.gone
        ]
        histories = self.histories(request.node, sight.histories, sight.now)
        judge = _objection_to_host_token if request.host_groups else _objection_to_recovery_token
        if why := judge(request, nodes, granted, histories, sight.now):
            return why
        linked = None if request.host_groups else request.node
        if not is_listed and linked not in map(_node_ref, filter(None, machines)):
            return "its Machine's nodeRef does not suit the token"
        rivals = [
            replace(each, gone=min(each.gone, each.approved or math.inf))
            for each in siblings
            if self._has_token(each)
            and not self._objection_to_identity(each)
            and all(_suits(each, node) for node in nodes if _suits(request, node))
        ]
        alone = _times_alone(request.filed, rivals, sight.now)
        if not any(end >= max(start, sight.rivals) for start, end in alone):
            return "another key had proof too"
        return None

    # Client certificates without a token

    def _objection_to_join(self, request, machines, rivals, sight):
        used = request.obj["spec"]["username"].removeprefix(_TOKEN_USER)
        own_tokens = self._token_ids(request.node, sight)
        if own_tokens and used not in own_tokens:
            return "the token is not its Machine's"
        others = self._other_machines(request, sight)
        if any(self._token_ids(name_of(each), sight) == {used} for each in others):
            return "another Machine has the same token"
        if own_tokens:
            return None
        named = (each for each in machines if request.node in _addresses(each, "InternalDNS"))
        if not self._shows(_probed(named), sight, _A_WAITING_KUBELET, _as(request, SELF_SIGNED)):
            return "no new kubelet answers"
        alone = _times_alone(request.filed, rivals, sight.now)
        if not any(end >= max(start, sight.rivals) for start, end in alone):
            return "another key had asked"
        return None

    def _token_ids(self, name, sight):
        configs = filter(None, self.history.during("config", name, sight.live_reads, sight.now))
        discoveries = (each["spec"]["joinConfiguration"]["discovery"] for each in configs)
        return {each["bootstrapToken"]["token"].partition(".")[0] for each in discoveries}

    def _objection_to_listed(self, addresses, request, rivals, sight):
        nodes = self._read_live("node", request, sight)
        is_lost = any(_is_lost(each, sight.now) for each in filter(None, nodes))
        if not is_lost and None not in nodes:
            return "its Node is alive"
        neighbours = self._neighbours(request, sight.nodes, sight)
        own = set(addresses).difference(*(_addresses(each, *_IP_TYPES) for each in neighbours))
        if not self._shows(own, sight, _A_WAITING_KUBELET) and self._shows(
            addresses, sight, _A_WAITING_KUBELET
        ):
            return "a neighbour holds the address that answers"
        if is_lost:
            return self._objection_to_recovery(own, request, rivals, sight)
        if self._always_shows_a_certificate(addresses, request, sight):
            return "its kubelet shows a certificate"
        if self._may_have_its_certificate(request, sight):
            return "its kubelet may still have its certificate"
        if not self._shows(own, sight, _A_WAITING_KUBELET, lasting=SETTLE - WITNESS_LAG):
            return "no new kubelet answers"
        return _objection_by_rivals(request, rivals, sight)

    def _objection_to_recovery(self, ips, request, rivals, sight):
        answers = [_A_WAITING_KUBELET]
        if self._has_expired(request, sight):
            answers += [_as(request, SERVING), _as(request, SELF_SIGNED)]
        elif self._always_shows_a_certificate(ips, request, sight):
            return "it may only be cut off"
        elif self._may_have_its_certificate(request, sight):
            return "its kubelet may still have its certificate"
        if not self._shows(ips, sight, *answers, lasting=SETTLE - WITNESS_LAG):
            return "its kubelet does not answer"
        return _objection_by_rivals(request, rivals, sight)

    def _may_have_its_certificate(self, request, sight):
        """For a waiting kubelet. One that no longer shows a serving certificate was reinstalled."""
        return all(
            _expiry(each, "client") > sight.now >= _expiry(each, "serving")
            for each in self.histories(request.node, sight.histories, sight.now)
        )

    def _has_expired(self, request, sight):
        """Whether its client certificates have, and the last of them since its last heartbeat."""
        return any(
            _heartbeat(node) < _expiry(history, "client") <= sight.now
            for node in filter(None, self._read_live("node", request, sight))
            for history in self.histories(request.node, sight.histories, sight.now)
        )

    def _shows(self, ips, sight, *answers, lasting=0):
        """Whether a recent probe could have got one of the answers, after `lasting` s of it."""
        return any(
            port.obj in answers
            and port.until > sight.probes
            and port.since + lasting <= min(port.until, sight.now)
            for ip in ips
            for port in self.history.versions("port", ip)
        )

    def _always_shows_a_certificate(self, ips, request, sight):
        own = (_as(request, SERVING), _as(request, SELF_SIGNED))
        start = max(sight.probes, min(request.filed, sight.now))
        return any(
            all(each in own for each in self.history.during("port", ip, start, sight.now))
            for ip in ips
        )

    # Serving certificates

    def _objection_to_reserved(self, request, sight):
        if any(map(_is_reserved, request.sans)):
            return "one of those names is reserved"
        if self.api_addresses.isdisjoint(str(san.value) for san in request.sans):
            return None
        machines = self._states("machine", request, sight.machines, sight.now)
        roles = [role.items() for role in MACHINE_ROLES.values()]
        if any(role <= _labels(each).items() for each in machines for role in roles):
            return None
        nodes = self._states("node", request, sight.nodes, sight.now)
        nodes_choose_roles = self.obeys_incumbent  # OpenShift lets them.
        if (
            None in machines
            and not nodes_choose_roles
            and any(NODE_ROLE in _labels(e) for e in nodes)
        ):
            return None
        return "it is a worker, and one of those names is the API server's"

    def _objection_by_inventory(self, addresses, request, sight):
        if not any(self._states("node", request, sight.nodes, sight.now)):
            return "it is listed, but has no Node"
        if not {str(san.value) for san in request.sans} <= {request.node, *addresses}:
            return "the inventory does not vouch for those names"
        return None

    def _objection_to_serving(self, hosts, request, machines, sight):
        if not any(machines):
            return self._objection_by_policy(hosts, request, sight)
        if None in machines and not self._objection_by_policy(hosts, request, sight):
            return None
        if not any(_vouches_for_serving(each, request) for each in filter(None, machines)):
            return "its Machine does not vouch for those names"
        taken = set(hosts).union(*hosts.values())
        for other in self._other_machines(request, sight):
            taken |= _probed([other]) | _addresses(other, *_ADDRESS_TYPES[x509.DNSName])
        if any(str(san.value) in taken for san in request.sans):
            return "another host holds one of those names"
        return None

    def _objection_by_policy(self, hosts, request, sight):
        if not self.has_policy:
            return "it has no Machine, and is not listed"
        nodes = self._states("node", request, sight.nodes, sight.now)
        if not any(_has_every_san(each, request) for each in filter(None, nodes)):
            return "neither a Machine nor its Node has those names"
        listed = set(hosts).union(*hosts.values())
        if any(str(san.value) in listed for san in request.sans):
            return "a listed host holds one of those names"
        # One watch tells of Nodes in order, so whoever sees this one has seen those before it.
        registered = self.history.versions("node", request.node)[0].since
        neighbours = self._neighbours(request, max(registered, sight.nodes), sight)
        if any(_has(each, san) for each in neighbours for san in request.sans):
            return "a neighbour holds one of those names"
        own_names = {request.node, request.node.partition(".")[0]}
        if not own_names.issuperset(request.sans.get_values_for_type(x509.DNSName)):
            return "a name is not its own, and does not resolve"
        ips = map(str, request.sans.get_values_for_type(x509.IPAddress))
        if not all(
            self._shows([ip], sight, _A_WAITING_KUBELET, _as(request, SERVING)) for ip in ips
        ):
            return "its kubelet does not answer at one of those addresses"
        return None

    # What a controller cannot have missed

    def _other_machines(self, request, sight):
        # One watch tells of Machines in order, so whoever sees this one has seen those before it.
        seen_by = max(sight.machines, self.history.versions("machine", request.node)[0].since)
        return [
            other.obj
            for other in self.history.versions("machine")
            if other.since <= seen_by <= sight.now < other.until
            and name_of(other.obj) != request.node
            and self._is_own(other.obj)
        ]

    def _is_own(self, _machine):
        return True

    def _neighbours(self, request, nodes_seen_by, sight):
        """The other Nodes and Machines that a controller cannot have missed."""
        return [
            other.obj
            for kind, seen_by in (("node", nodes_seen_by), ("machine", sight.machines))
            for other in self.history.versions(kind)
            if name_of(other.obj) != request.node
            and other.since <= seen_by <= sight.now < other.until
        ]

    def _read_live(self, kind, request, sight):
        """A live read begins after the request was filed, however recently that was."""
        return self._states(kind, request, max(request.filed, sight.live_reads), sight.now)

    def _states(self, kind, request, start, end):
        return self.history.during(kind, request.node, start, end)


def watched_up_to(blind_spells, resource, stored):
    sent = stored - WRITE_TIME
    current = sent - WATCH_LAG
    spells = [spell for held_up, *spell in blind_spells if held_up in (None, resource)]
    for began, ended in sorted(spells, reverse=True):
        if began <= stored and ended + RECONNECT_TIME >= current:
            current = min(current, began - WATCH_LAG)
    return current


def _objection_to_claims(request):
    if request.claim("pod-name") or request.claim("pod-uid") or len(request.claim("node-uid")) != 1:
        return "its token is not bound to a Node alone"
    if request.claim("node-name") != [request.node]:
        return "its recovery token is another node's"
    return None


def _suits(request, node):
    """A host token is for a name without a Node. A recovery token is for the Node it names."""
    return request.claim("node-uid") == ([node["metadata"]["uid"]] if node else [])


def _objection_to_host_token(request, nodes, granted, histories, _now):
    if None not in nodes:
        return "its Node exists"
    if any(each.requester == request.requester for each in granted):
        return "its host token had been used"
    users = ({e.get("requester") for e in h["certificates"]} if h else () for h in histories)
    if all(request.requester in each for each in users):
        return "a history shows its host token used"
    return None


def _objection_to_recovery_token(request, nodes, granted, histories, now):
    if not any(nodes):
        return "its Node is gone"
    if not (own := [each for each in nodes if _suits(request, each)]):
        return "its Node was replaced"
    if not any(_is_lost(each, now) for each in own):
        return "its Node is alive"
    if granted:  # The sandbox's certificates outlast any run.
        return "its node had just got a certificate"
    if all(_expiry(each, "client") > now for each in histories):
        return "a history shows a valid certificate"
    return None


def _in_use(versions, loaded_up_to, now):
    for version in reversed(versions):
        if version.since <= now:
            yield version
        if version.since <= loaded_up_to:
            return


def _sharp(now):
    return Sight(*[now] * len(fields(Sight)))


def _objection_by_rivals(request, siblings, sight):
    if not any(
        end >= sight.rivals and end - start >= SETTLE - WITNESS_LAG
        for start, end in _times_alone(min(request.filed, request.created), siblings, sight.now)
    ):
        return "it was not alone for a whole period"
    return None


def _as(request, state):
    return {"state": state, "node": request.node}


def _probed(machines):
    """The addresses at which their kubelets are looked for."""
    own = (_addresses(each, "InternalIP") or _addresses(each, "ExternalIP") for each in machines)
    return set().union(*own)


def _expiry(history, kind):
    entries = history["certificates"] if history else ()
    expiries = (_monotonic(each["notAfter"]) for each in entries if each["kind"] == kind)
    return max(expiries, default=-math.inf)


def _disables_joins(config_map):
    return config_map and "disabled: true" in config_map["data"]["config.yaml"]


def _is_reserved(san):
    if isinstance(san, x509.DNSName):
        return re.fullmatch(_RESERVED_NAMES, san.value)
    return san.value.is_multicast or san.value.is_unspecified or str(san.value) == SERVICE_IP


def _labels(obj):
    return obj["metadata"].get("labels", {}) if obj else {}


def _awaits_node(machine, request):
    earliest, latest = JOIN_WINDOW
    return _node_ref(machine) is None and earliest <= request.created - _created(machine) <= latest


def _vouches_for_serving(machine, request):
    return _node_ref(machine) == request.node and _has_every_san(machine, request)


def _has_every_san(owner, request):
    return all(_has(owner, san) for san in request.sans)


def _has(owner, san):
    return str(san.value) in _addresses(owner, *_ADDRESS_TYPES.get(type(san), ()))


def _is_lost(node, now):
    (ready,) = node["status"]["conditions"]
    return ready["status"] == "Unknown" and now - _heartbeat(node) >= MIN_SILENCE


def _heartbeat(node):
    return _monotonic(node["status"]["conditions"][0]["lastHeartbeatTime"])


def _times_alone(start, rivals, now):
    for rival in sorted(rivals, key=lambda each: each.filed):
        if rival.filed <= now:
            yield start, rival.filed
            start = max(start, rival.gone)
    yield start, now


def _addresses(owner, *types):
    listed = owner["status"].get("addresses", ())
    return {each["address"] for each in listed if each["type"] in types}


def _node_ref(machine):
    return machine["status"].get("nodeRef", {}).get("name")


def _created(obj):
    return _monotonic(obj["metadata"]["creationTimestamp"])


def _monotonic(timestamp):
    return round(datetime.fromisoformat(timestamp).timestamp() - _CLOCK_OFFSET, 3)


@cache
def _parse(encoded):
    return x509.load_pem_x509_csr(base64.b64decode(encoded))
