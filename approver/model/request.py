"""A kubelet's CertificateSigningRequest."""

import math
import re
import sys
from enum import StrEnum
from functools import lru_cache

import msgspec
from msgspec import Struct

from approver.model.address import is_node_name
from approver.model.approval import APPROVAL_REASON, MAX_MESSAGE
from approver.model.duration import HOUR, MINUTE
from approver.model.facts import Now
from approver.model.fields import Json, dig, items, text, timestamp
from approver.model.pkcs10 import (
    IssuedCertificate,
    Malformed,
    ParsedCsr,
    parse_certificate,
    parse_request,
)
from approver.model.policy import TOKEN_USER
from approver.model.proof import BoundNode, read_bound_node, read_credential, read_host_token

NODE_PREFIX = "system:node:"
KUBELET_CSR_TIMEOUT = 15 * MINUTE  # Then the kubelet discards its key, and asks with a new one.
# Kubernetes deletes an approved CSR after an hour. Without this limit, the CSRs that it superseded
# would then become approvable again.
ABANDONED_AFTER = HOUR
MAX_NAME = 1024  # A CSR's name may have any length. A kubelet's has about 50 characters.
MAX_PRESERVED = 2048
MAX_REFUSAL = 300

# A kubelet with rotation off gives its CSR such a name, and keeps the key, so it never times out.
_KEPT_KEY_PREFIX = "node-csr-"
_TOKEN_ID = re.compile(TOKEN_USER + r"([a-z0-9]{6})")
_SET_BY_SERVER = ("name", "uid", "resourceVersion", "creationTimestamp", "managedFields")


class Kind(StrEnum):
    CLIENT = "client"
    SERVING = "serving"


SIGNERS = {
    "kubernetes.io/kube-apiserver-client-kubelet": Kind.CLIENT,
    "kubernetes.io/kubelet-serving": Kind.SERVING,
}


class State(StrEnum):
    PENDING = "Pending"
    APPROVED = "Approved"
    ISSUED = "Issued"
    DENIED = "Denied"
    FAILED = "Failed"


class Request(Struct, frozen=True, gc=False, kw_only=True):
    """A CSR goes through three periods, unless its kubelet keeps its key.

    - For 15 minutes the kubelet waits for it. It "competes": no other key can be recovered.
    - Until it is an hour old it can still pass as a join or a serving request, unless its
      requester has filed a newer one.
    - After that it is abandoned, and is ignored.
    """

    name: str
    uid: str
    version: str
    kind: Kind
    # The node that it is about, or `csr/<name>` if it names none: no node can be called that.
    node: str
    created: float
    requester: str
    groups: frozenset[str]
    usages: frozenset[str]
    content: ParsedCsr | Malformed
    expiration_seconds: int | None = None
    # The node that its host token is for. None without such a token, and empty if that names none.
    host_token_for: str | None = None
    bound_node: BoundNode | None = None  # Of the ServiceAccount token that filed it.
    credential: bytes = b""  # The fingerprint of the client certificate that filed it.
    state: State = State.PENDING
    approved: float | None = None  # When, if it ever was, even though the signer then failed it.
    approval_reason: str = ""  # Of its Approved condition. `approval.py` reads these two.
    approval_message: str = ""
    # It has its own content only if the request's does not name the node beyond doubt.
    certificate: IssuedCertificate | None = None
    refusal: str = ""  # The reason and message of its Denied or Failed condition.
    # The metadata and conditions, as JSON, that an approval would erase if it did not repeat them.
    # None if they are too large to keep, or the request is no longer pending.
    preserved_json: str | None = "[{},[]]"
    # When this process first saw it, on the monotonic clock.
    first_seen: float = 0.0
    # Whether it was filed at about that moment, so that its age depends on no server's clock.
    was_new_when_seen: bool = False
    # Otherwise, its age at that moment by the Date header, in case a later Date is too far ahead.
    age_when_seen: float = math.inf

    @property
    def key(self) -> str:
        """The public key's fingerprint. An unreadable request shares its key with no other."""
        return self.content.key if isinstance(self.content, ParsedCsr) else f"unread {self.uid}"

    @property
    def sans(self) -> tuple[str, ...]:
        """Empty if it cannot be read."""
        return self.content.names.sans if isinstance(self.content, ParsedCsr) else ()

    @property
    def certificate_expires(self) -> float | None:
        return self.certificate.expires if self.certificate else None

    @property
    def token_id(self) -> str:
        """Of the bootstrap token that filed it, if one did."""
        match = _TOKEN_ID.fullmatch(self.requester)
        return match[1] if match else ""

    @property
    def filer(self) -> tuple[str, BoundNode | None]:
        """Tells requesters apart, even though all nodes' recovery tokens have one username."""
        return self.requester, self.bound_node

    @property
    def used_certificate(self) -> bytes:
        """The fingerprint of the node's own certificate, if that filed the request."""
        return self.credential if self.requester == NODE_PREFIX + self.node else b""

    @property
    def key_is_temporary(self) -> bool:
        return not self.name.startswith(_KEPT_KEY_PREFIX)

    @property
    def competes_until(self) -> float:
        """When it stops competing with other keys, by its own timestamps."""
        if self.state in (State.DENIED, State.FAILED):
            return -math.inf
        live_until = self.created + KUBELET_CSR_TIMEOUT if self.key_is_temporary else math.inf
        return min(live_until, self.certificate_expires or math.inf)

    def as_approved(self, version: str, now: float, message: str) -> "Request":
        """What our own approval makes of it."""
        return msgspec.structs.replace(
            self,
            version=version,
            state=State.APPROVED,
            approved=now,
            approval_reason=APPROVAL_REASON,
            approval_message=message,
            preserved_json=None,
        )

    def competes_for(self, now: Now) -> float:
        """For how many more seconds it competes with other keys. Negative once that has ended.

        It does while the kubelet may hold its key and its certificate has not expired. This uses
        the earliest plausible time, so that a server whose clock is ahead cannot end it early.
        """
        is_timed_by_us = self.was_new_when_seen and self.key_is_temporary
        if not is_timed_by_us or self.state in (State.DENIED, State.FAILED):
            return self.competes_until - now.earliest
        live_for = self.first_seen + KUBELET_CSR_TIMEOUT - now.monotonic
        return min(live_for, (self.certificate_expires or math.inf) - now.earliest)

    def age(self, now: Now) -> float:
        since_seen = now.monotonic - self.first_seen
        if self.was_new_when_seen:
            return since_seen
        # Date may have been behind when it was first seen, or be ahead now.
        by_date = min(now.server - self.created, self.age_when_seen + since_seen)
        return max(by_date, now.earliest - self.created)

    def kubelet_may_hold_key(self, now: float) -> bool:
        """Approval does not end this. The manual calls such a request live."""
        if self.state in (State.DENIED, State.FAILED):
            return False
        return now - self.created < KUBELET_CSR_TIMEOUT or not self.key_is_temporary

    def is_abandoned(self, now: Now) -> bool:
        return self.age(now) > ABANDONED_AFTER and self.key_is_temporary


def is_abandoned(obj: Json, now: float) -> bool:
    """Whether no kubelet can still be waiting for it. The request is not parsed."""
    created = timestamp(obj, "metadata", "creationTimestamp") or 0.0
    kept_key = text(obj, "metadata", "name").startswith(_KEPT_KEY_PREFIX)
    return now - created > ABANDONED_AFTER and not kept_key


def is_approved(obj: Json) -> bool:
    return any(text(each, "type") == State.APPROVED for each in items(obj, "status", "conditions"))


def read_request(
    obj: Json,
    previous: Request | None = None,
    first_seen: float = 0.0,
    was_new_when_seen: bool = False,
    age_when_seen: float = math.inf,
) -> Request | None:
    """Returns None for other signers. `previous` is what was last read under that name."""
    if previous is not None and previous.uid == text(obj, "metadata", "uid"):
        return _with_status(previous, obj)  # The spec cannot change.
    kind, name = SIGNERS.get(text(obj, "spec", "signerName")), text(obj, "metadata", "name")
    if kind is None or len(name) > MAX_NAME:
        return None
    metadata, spec = obj["metadata"], obj["spec"]
    content, requester = parse_request(text(spec, "request")), text(spec, "username")
    expiration, extra = dig(spec, "expirationSeconds"), dig(spec, "extra")
    groups, has_extra = _as_set(items(spec, "groups")), isinstance(extra, dict)
    as_filed = Request(
        name=name,
        uid=text(metadata, "uid"),
        version="",
        kind=kind,
        node=_node_name(content, requester) or f"csr/{name}",
        created=timestamp(metadata, "creationTimestamp") or 0.0,
        requester=sys.intern(requester),
        groups=groups,
        usages=_as_set(items(spec, "usages")),
        content=content,
        expiration_seconds=expiration if isinstance(expiration, int) else None,
        host_token_for=read_host_token(groups),
        bound_node=read_bound_node(extra) if has_extra else None,
        credential=read_credential(extra) if has_extra else b"",
        first_seen=first_seen,
        was_new_when_seen=was_new_when_seen,
        age_when_seen=age_when_seen,
    )
    return _with_status(as_filed, obj)


def _with_status(request: Request, obj: Json) -> Request:
    """Reads all that can change."""
    by_type = {text(each, "type"): each for each in items(obj, "status", "conditions")}
    encoded = text(obj, "status", "certificate")
    state, approval = _state(by_type, encoded), by_type.get(State.APPROVED)
    preserved = preserved_fields(obj) if state is State.PENDING else ""
    return msgspec.structs.replace(
        request,
        version=text(obj, "metadata", "resourceVersion"),
        state=state,
        approved=(timestamp(approval, "lastUpdateTime") or request.created) if approval else None,
        approval_reason=_shared_text(text(approval, "reason")[:MAX_REFUSAL]) if approval else "",
        approval_message=text(approval, "message")[:MAX_MESSAGE] if approval else "",
        certificate=parse_certificate(encoded, not _has_one_cn(request)) if encoded else None,
        refusal=_refusal(by_type[state]) if state in (State.DENIED, State.FAILED) else "",
        preserved_json=_shared_text(preserved) if 0 < len(preserved) <= MAX_PRESERVED else None,
    )


def _has_one_cn(request: Request) -> bool:
    content, own = request.content, NODE_PREFIX + request.node
    return isinstance(content, ParsedCsr) and content.names.common_names == (own,)


def node_named_by(identity: str | None) -> str | None:
    """The `<name>` of `system:node:<name>`, if a Node could be called that."""
    if identity is None or not identity.startswith(NODE_PREFIX):
        return None
    name = identity.removeprefix(NODE_PREFIX)
    return name if is_node_name(name) else None


def _node_name(content: ParsedCsr | Malformed, requester: str) -> str | None:
    match content:
        case ParsedCsr(names) if len(names.common_names) == 1:
            return node_named_by(names.common_names[0]) or node_named_by(requester)
    return node_named_by(requester)


def _state(conditions: Json, certificate: str) -> State:
    if State.DENIED in conditions:
        return State.DENIED
    if State.FAILED in conditions:
        return State.FAILED
    if State.APPROVED in conditions:
        return State.ISSUED if certificate else State.APPROVED
    return State.PENDING


def _refusal(condition: Json) -> str:
    said = ": ".join(filter(None, (text(condition, "reason"), text(condition, "message"))))
    return _shared_text(said[:MAX_REFUSAL])


def preserved_fields(obj: Json) -> str:
    kept = {key: value for key, value in obj["metadata"].items() if key not in _SET_BY_SERVER}
    return msgspec.json.encode([kept, items(obj, "status", "conditions")]).decode()


@lru_cache(maxsize=64)
def _shared_text(value: str) -> str:
    """Not sys.intern, which in some versions of Python keeps a string for good."""
    return value


def _as_set(members: list[object]) -> frozenset[str]:
    """A large one is not shared, because that cache would keep it after its request is gone."""
    texts = tuple(map(str, members))
    is_small = len(texts) <= 16 and sum(map(len, texts)) <= MAX_PRESERVED
    return _shared_set(*texts) if is_small else frozenset(texts)


@lru_cache(maxsize=64)
def _shared_set(*members: str) -> frozenset[str]:
    """Thousands of requests have the same few sets of groups and usages."""
    return frozenset(members)
