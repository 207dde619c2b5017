"""A NodeCertificateHistory: the last certificates of one node. Its schema is a stored format.

The CRD is `manifests/chart/crd/nodecertificatehistories.yaml`.
"""

from collections.abc import Iterable
from hashlib import sha256
from operator import attrgetter

import msgspec
from msgspec import Struct

from approver.model.duration import HOUR, MINUTE
from approver.model.fields import Json, items, text, timestamp
from approver.model.node import Node
from approver.model.request import Kind

GROUP, VERSION = "machine-approver.internal", "v1"
KIND, PLURAL = "NodeCertificateHistory", "nodecertificatehistories"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"  # Only in a fleet.

MAX_CERTIFICATES = 20
KEPT_AFTER_NODE = 30 * 24 * HOUR
RENEWS_BY = 0.9  # A kubelet renews at 70% to 90% of a certificate's life.
CLOCK_SKEW = 5 * MINUTE


class Entry(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """One issued certificate. Times are RFC 3339, in UTC."""

    kind: str  # client or serving
    csr: str
    csr_uid: str = msgspec.field(name="csrUID")
    requester: str = ""
    sans: tuple[str, ...] = ()
    omitted_sans: int = msgspec.field(default=0, name="omittedSANs")
    key: str = ""  # "sha256:" and the hash of the public key, as in the audit log.
    fingerprint: str = ""  # "sha256:" and the hash of the certificate.
    not_before: str
    not_after: str
    approved_at: str
    approver: str  # One of `ApproverName`.
    # In our own approvals, as in `Approval`.
    rule: str = ""
    host: str = ""
    evidence: str = ""
    waived: tuple[str, ...] = ()
    administrator: str = ""
    note: str = ""
    # In another's approval: what its Approved condition says.
    reason: str = ""
    message: str = ""
    # If we were holding the request then: our reason code, and the checks that had failed.
    held_as: str = ""
    held_because: str = ""
    against_rules: bool = False  # False if we only lacked a fact, or were not asked to decide.


class Validity(Struct, frozen=True, gc=False):
    starts: float
    expires: float

    @property
    def renewal_due(self) -> float:
        return self.starts + RENEWS_BY * (self.expires - self.starts)


class Summary(Struct, frozen=True, gc=False, kw_only=True):
    """What is cached of a history: all but its entries."""

    name: str
    uid: str
    version: str
    node: str
    cluster: str  # NAMESPACE/NAME in a fleet. Otherwise it is empty.
    client: Validity | None  # Of the last certificate of that kind.
    serving: Validity | None
    node_missing_since: float | None

    def current(self, kind: Kind, node: Node) -> Validity | None:
        """None unless the last certificate that was recorded can be the one that the node uses."""
        last = self.client if kind is Kind.CLIENT else self.serving
        if last is None or last.expires + CLOCK_SKEW < node.created:  # It was an earlier Node's.
            return None
        # With an expired client certificate it could not have reported, so it has a newer one.
        has_newer = (node.heartbeat or 0) > last.expires + CLOCK_SKEW
        was_never_used = node.ready == "Unknown" and node.last_heard < last.starts
        return None if kind is Kind.CLIENT and (has_newer or was_never_used) else last


def history_name(node: str, cluster_name: str = "") -> str:
    """In a fleet, the hash tells apart the pairs of names that would read the same."""
    if not cluster_name:
        return node
    digest = sha256(f"{cluster_name}/{node}".encode()).hexdigest()[:10]
    return f"{f'{cluster_name}-{node}'[:240].rstrip('.-')}-{digest}"


def read_summary(obj: Json) -> Summary:
    metadata, cluster_name = obj["metadata"], text(obj, "clusterName")
    last = {text(each, "kind"): each for each in items(obj, "certificates")}
    return Summary(
        name=text(metadata, "name"),
        uid=text(metadata, "uid"),
        version=text(metadata, "resourceVersion"),
        node=text(obj, "nodeName"),
        cluster=f"{text(metadata, 'namespace')}/{cluster_name}" if cluster_name else "",
        client=_validity(last.get(Kind.CLIENT)),
        serving=_validity(last.get(Kind.SERVING)),
        node_missing_since=timestamp(obj, "nodeMissingSince"),
    )


def read_entries(obj: Json) -> list[Entry]:
    """Oldest first. Raises ValueError if the object does not fit the schema."""
    return msgspec.convert(items(obj, "certificates"), list[Entry])


def with_entries(obj: Json, new: Iterable[Entry]) -> Json:
    """Adds the entries that the history lacks. Adding one twice changes nothing.

    The entries that it has are kept as they are, with any field that a later release has added.
    """
    before = items(obj, "certificates")
    by_uid = {each.csr_uid: msgspec.json.decode(msgspec.json.encode(each)) for each in new}
    by_uid |= {text(each, "csrUID"): each for each in before}
    known = msgspec.convert(list(by_uid.values()), list[Entry])
    entries = [by_uid[each.csr_uid] for each in newest_entries(known)]
    if entries == before:
        return obj
    # kubectl's columns cannot pick the last entry of a kind, so these repeat it.
    last = {each["kind"]: each for each in entries}
    columns = {f"{kind}Expires": each["notAfter"] for kind, each in last.items()}
    columns["lastApprover"] = entries[-1]["approver"]
    if client := last.get(Kind.CLIENT):
        columns["clientNotBefore"] = client["notBefore"]
    return with_node_missing_since(obj, "") | columns | {"certificates": entries}


def with_node_missing_since(obj: Json, since: str) -> Json:
    others = {key: value for key, value in obj.items() if key != "nodeMissingSince"}
    return others | {"nodeMissingSince": since} if since else others


def newest_entries(entries: list[Entry]) -> list[Entry]:
    """Oldest first. The last of each kind always stays, because it says when the node expires."""
    # By the signer's clock first, because an approver can claim any time.
    order = attrgetter("not_before", "approved_at", "not_after", "csr_uid")
    oldest_first = sorted(entries, key=order)
    kept = oldest_first[-MAX_CERTIFICATES:]
    kinds = {each.kind for each in kept}
    of_other_kind = [each for each in oldest_first if each.kind not in kinds]
    return [of_other_kind[-1], *kept[1:]] if of_other_kind else kept


def _validity(entry: Json | None) -> Validity | None:
    starts, expires = timestamp(entry, "notBefore"), timestamp(entry, "notAfter")
    return None if starts is None or expires is None else Validity(starts, expires)
