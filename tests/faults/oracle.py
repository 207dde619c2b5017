"""Judges a history: was each approval right, and is any still owed?

It is written from the manual, and imports nothing of the product but the sandbox. It knows the
rules that the fleet puts to the test, and relies on each Machine having its node's name.
No listed host has a Machine, a shared address or a providerID, and no port changes its answer.
"""

import base64
import math
import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from cryptography import x509

from approver.sandbox.objects import BOOTSTRAPPER, CLIENT_SIGNER, conditions
from approver.sandbox.resources import name_of

# The rules, in seconds.
JOIN_WINDOW = (-10, 2 * 3600)
MIN_SILENCE = 30 * 60
SETTLE = 3
PAUSE_NAME = "machine-approver-pause"
INVENTORY_NAME = "hosts"

# What no controller can avoid, in seconds. docs/contributing/testing.md gives the reasons.
WRITE_TIME = 10
LIVE_READ_AGE = 2
CATCH_UP_AGE = 10
WATCH_LAG = 5
RECONNECT_TIME = 10
FRESH_FOR = 45
PAUSE_LAG = 5
INVENTORY_LAG = 4
WITNESS_LAG = 1

_IP_TYPES = ("InternalIP", "ExternalIP")
_ADDRESS_TYPES = {
    x509.DNSName: ("InternalDNS", "ExternalDNS", "Hostname"),
    x509.IPAddress: _IP_TYPES,
}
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
    pause: float
    inventory: float


@dataclass
class Oracle:
    history: object
    hosts_up: set[str] = field(default_factory=set)
    """The addresses at which a kubelet's port is open."""
    new_kubelets: set[str] = field(default_factory=set)
    """Those of them that answer a TLS handshake with the alert internal_error."""
    running_kubelets: set[str] = field(default_factory=set)
    """Those of them that show a certificate."""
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
            ):
                found.append((request, why))
        return found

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
            pause=earliest - PAUSE_LAG,
            inventory=self._loaded_up_to(earliest),
        )

    def _loaded_up_to(self, moment):
        """When the newest inventory was written that every replica must have had by then."""
        for version in reversed(self._good_inventories()):
            start = version.since
            for stopped, resumed in sorted(self.stops):
                if stopped < start + INVENTORY_LAG:
                    start = max(start, resumed)
            if start + INVENTORY_LAG <= min(version.until, moment):
                return version.since
        return -math.inf

    def _good_inventories(self):
        states = self.history.versions("inventory", INVENTORY_NAME)
        return [each for each in states if each.obj["hosts"] is not None]

    def _inventories(self, sight):
        """Those that may be in use, newest first. A bad file leaves the last good one in use."""
        found = []
        for version in reversed(self._good_inventories()):
            if version.since <= sight.now:
                found.append(version.obj["hosts"])
            if version.since <= sight.inventory:
                break
        return found or [{}]

    def _objection(self, request, siblings, sight):
        if why := objection_to_identity(request, re.escape(BOOTSTRAPPER.name)):
            return why
        if None not in self.history.during("configmap", PAUSE_NAME, sight.pause, sight.now):
            return "approvals were paused"
        newest = None
        for hosts in self._inventories(sight):  # One of them must allow all of it.
            if not (why := self._objection_under(hosts, request, siblings, sight)):
                return None
            newest = newest or why
        return newest

    def _objection_under(self, hosts, request, siblings, sight):
        machines = self._states("machine", request, sight.machines, sight.now)
        if request.node in hosts and None in machines:
            if request.is_client:
                return self._objection_to_listed(hosts[request.node], request, siblings, sight)
            return self._objection_by_inventory(hosts[request.node], request, sight)
        if not request.is_client:
            return self._objection_to_serving(hosts, request, machines, sight)
        if not any(machines):
            return "it has no Machine, and is not listed"
        nodes = self._read_live("node", request, sight)
        if None in nodes and any(_may_join(request, each) for each in filter(None, machines)):
            return None
        if not any(nodes):
            return "its Machine is not waiting for a node"
        return self._objection_to_recovery(request, siblings, sight)

    def _objection_to_listed(self, addresses, request, siblings, sight):
        nodes = self._read_live("node", request, sight)
        is_lost = any(_is_lost(each, sight.now) for each in filter(None, nodes))
        if not is_lost and None not in nodes:
            return "its Node is alive"
        if not is_lost and self.running_kubelets.intersection(addresses):
            return "its kubelet shows a certificate"
        if not (answering := self.hosts_up.intersection(addresses)):
            return "its host is down"
        if not is_lost and not (answering := answering & self.new_kubelets):
            return "no new kubelet answers"
        neighbours = self._neighbours(request, sight.nodes, sight)
        if not answering.difference(*(_addresses(each, *_IP_TYPES) for each in neighbours)):
            return "a neighbour holds the address that answers"
        return _objection_by_rivals(request, siblings, sight)

    def _objection_by_inventory(self, addresses, request, sight):
        if not any(self._states("node", request, sight.nodes, sight.now)):
            return "it is listed, but has no Node"
        if not {str(san.value) for san in request.sans} <= {request.node, *addresses}:
            return "the inventory does not vouch for those names"
        return None

    def _objection_to_serving(self, hosts, request, machines, sight):
        if any(vouches_for_serving(each, request) for each in filter(None, machines)):
            return None
        if not any(machines):
            return self._objection_by_policy(hosts, request, sight)
        if None in machines and not self._objection_by_policy(hosts, request, sight):
            return None
        return "its Machine does not vouch for those names"

    def _objection_by_policy(self, hosts, request, sight):
        nodes = self._states("node", request, sight.nodes, sight.now)
        if not any(_has_every_san(each, request) for each in filter(None, nodes)):
            return "neither a Machine nor its Node has those names"
        names = request.sans.get_values_for_type(x509.DNSName)
        if not all(f"{name}.".startswith(f"{request.node}.") for name in names):
            return "a name is no form of its own"
        listed = set(hosts).union(*hosts.values())
        if any(str(san.value) in listed for san in request.sans):
            return "a listed host holds one of those names"
        # One watch tells of Nodes in order, so whoever sees this one has seen those before it.
        registered = self.history.versions("node", request.node)[0].since
        neighbours = self._neighbours(request, max(registered, sight.nodes), sight)
        if any(_has(each, san) for each in neighbours for san in request.sans):
            return "a neighbour holds one of those names"
        return None

    def _neighbours(self, request, nodes_seen_by, sight):
        """The other Nodes and Machines that a controller cannot have missed."""
        return [
            other.obj
            for kind, seen_by in (("node", nodes_seen_by), ("machine", sight.machines))
            for other in self.history.versions(kind)
            if name_of(other.obj) != request.node
            and other.since <= seen_by <= sight.now < other.until
        ]

    def _objection_to_recovery(self, request, siblings, sight):
        nodes, machines = (self._read_live(kind, request, sight) for kind in ("node", "machine"))
        if not any(_is_lost(each, sight.now) for each in filter(None, nodes)):
            return "its Node is alive"
        if not any(
            _node_ref(each) == request.node and _addresses(each, "InternalIP") & self.hosts_up
            for each in filter(None, machines)
        ):
            return "its host is down"
        return _objection_by_rivals(request, siblings, sight)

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


def objection_to_identity(request, bootstrappers):
    """`bootstrappers` is a pattern for those who may ask for a client certificate."""
    if request.pkcs10.subject.rfc4514_string() != f"CN=system:node:{request.node},O=system:nodes":
        return "its subject is not a node's"
    requester = bootstrappers if request.is_client else re.escape(f"system:node:{request.node}")
    if not re.fullmatch(requester, request.obj["spec"]["username"]):
        return "someone else asked"
    return None


def _sharp(now):
    return Sight(now, now, now, now, now, now, now)


def _objection_by_rivals(request, siblings, sight):
    if not any(
        end >= sight.rivals and end - start >= SETTLE - WITNESS_LAG
        for start, end in _times_alone(request, siblings, sight.now)
    ):
        return "it was not alone for a whole period"
    return None


def _may_join(request, machine):
    return request.node in _addresses(machine, "InternalDNS") and awaits_node(machine, request)


def awaits_node(machine, request):
    earliest, latest = JOIN_WINDOW
    return _node_ref(machine) is None and earliest <= request.created - _created(machine) <= latest


def vouches_for_serving(machine, request):
    return _node_ref(machine) == request.node and _has_every_san(machine, request)


def _has_every_san(owner, request):
    return all(_has(owner, san) for san in request.sans)


def _has(owner, san):
    return str(san.value) in _addresses(owner, *_ADDRESS_TYPES.get(type(san), ()))


def _is_lost(node, now):
    (ready,) = node["status"]["conditions"]
    silence = now - _monotonic(ready["lastHeartbeatTime"])
    return ready["status"] == "Unknown" and silence >= MIN_SILENCE


def _times_alone(request, rivals, now):
    start = min(request.filed, request.created)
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
