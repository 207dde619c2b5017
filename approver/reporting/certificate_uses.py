"""When a node's client certificates were requested and used, and which of them show a clone.

A use is a request that the node files with that certificate. All times are creationTimestamps.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations
from operator import attrgetter

from msgspec import Struct

from approver.model.duration import HOUR, MINUTE
from approver.model.fields import format_time
from approver.model.request import Kind, Request
from approver.rules.next_step import NODE, command, next_step

# A flood of certificates must push out neither the real host's nor those that it is compared with.
OLDEST_KEPT, NEWEST_KEPT, LAST_TAKEN_UP_KEPT = 8, 14, 2
MAX_USES = OLDEST_KEPT + NEWEST_KEPT + LAST_TAKEN_UP_KEPT
# By then Kubernetes has deleted its CSRs, so no later use can be read again as its first.
_KEPT_AFTER_EXPIRY = 25 * HOUR
# A kubelet renews over a connection of its own, which can keep the earlier certificate for 5
# minutes. Only a certificate that lasts under this long is due for renewal by then.
_SHORT_LIVED = 10 * MINUTE

IF_CLONED = next_step(
    "Look for a second host that was made from this node's disk, or for a restore from a snapshot. "
    "If there is neither, the node's key was stolen. Then run:",
    command("ban", NODE, "--note", "ClonedIdentity"),
)


class Use(Struct, frozen=True, gc=False):
    """What is known of one certificate. A time that is unknown is infinite."""

    fingerprint: str  # "sha256:" and the hash of the certificate.
    requested: float = math.inf
    not_after: float = math.inf
    first_used: float = math.inf
    last_used: float = -math.inf

    @property
    def first_seen(self) -> float:
        return min(self.requested, self.first_used)

    @property
    def last_seen(self) -> float:
        return max(self.first_seen, self.last_used)

    def __or__(self, other: "Use") -> "Use":
        return Use(
            self.fingerprint,
            min(self.requested, other.requested),
            min(self.not_after, other.not_after),
            min(self.first_used, other.first_used),
            max(self.last_used, other.last_used),
        )


class Clone(Struct, frozen=True, gc=False, rename="camel"):
    """`certificate` was used at `used_at`, after the node had taken up `other_certificate`."""

    certificate: str
    other_certificate: str
    used_at: str

    @property
    def pair(self) -> frozenset[str]:
        return frozenset((self.certificate, self.other_certificate))

    def __str__(self) -> str:
        return (
            f"Certificate {self.certificate} was used at {self.used_at}, after the node had begun "
            f"to use {self.other_certificate}."
        )


def uses_in(request: Request) -> Iterator[Use]:
    """The node's certificate that filed the request, and the one that the request got."""
    created = request.created
    if used := request.used_certificate:
        yield Use(f"sha256:{used.hex()}", first_used=created, last_used=created)
    if request.kind is Kind.CLIENT and (issued := request.certificate):
        yield Use(f"sha256:{issued.fingerprint.hex()}", created, issued.expires)


def merge_uses(uses: Iterable[Use], now: float) -> list[Use]:
    """One for each certificate that is worth keeping, oldest first. A repeat changes nothing."""
    merged: dict[str, Use] = {}
    for use in uses:
        merged[use.fingerprint] = merged.get(use.fingerprint, use) | use
    ordered = sorted(merged.values(), key=attrgetter("first_seen", "fingerprint"))
    if len(ordered) <= LAST_TAKEN_UP_KEPT:
        return ordered
    kept = [each for each in ordered if each.not_after + _KEPT_AFTER_EXPIRY > now]
    if len(kept) > OLDEST_KEPT + NEWEST_KEPT:
        oldest = [each for each in kept if each.not_after > now][:OLDEST_KEPT]
        kept = oldest + sorted(kept, key=attrgetter("last_seen"))[-NEWEST_KEPT:]
    # Even if these have expired, an older certificate that is used after them shows a clone.
    used = [each for each in ordered if each.first_used < math.inf]
    kept += sorted(used, key=attrgetter("first_used"))[-LAST_TAKEN_UP_KEPT:]
    return list(filter(set(kept).__contains__, ordered))


def find_clones(uses: Sequence[Use]) -> dict[frozenset[str], Clone]:
    """By pair. One kubelet does not go back to a certificate once it has used another.

    A tie is innocent, because timestamps have whole seconds.
    """
    found = (
        Clone(one.fingerprint, other.fingerprint, format_time(one.last_used))
        for one, other in permutations([each for each in uses if each.first_used < math.inf], 2)
        if one.first_seen < other.first_used < one.last_used and not _may_linger(one, other)
    )
    return {each.pair: each for each in found}


def _may_linger(earlier: Use, later: Use) -> bool:
    end = max(earlier.last_used, later.not_after)
    return earlier.first_used <= later.requested < end < later.requested + _SHORT_LIVED


def new_clones(before: Sequence[Use], after: Sequence[Use]) -> list[Clone]:
    found = find_clones(after)
    known = find_clones(before) if found else {}
    return [clone for pair, clone in found.items() if pair not in known]
