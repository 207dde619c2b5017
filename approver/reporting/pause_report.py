"""The leader reports on its Lease which pause it obeys, so that `pause` and `resume` can wait.

It also says whether it has an inventory, for a command that cannot see its Deployment. The Lease is
used because every leader may already update it.
"""

from collections.abc import Iterable
from hashlib import sha256

from approver.model.fields import Json, dig, text

_OBEYED_PAUSE = "machine-approver/obeyed-pause"
_OBEYED_CLUSTER_PAUSES = "machine-approver/obeyed-cluster-pauses"
_REPORTED_BY = "machine-approver/reported-by"
_HAS_INVENTORY = "machine-approver/has-inventory"


def pause_report(identity: str, pause_uid: str) -> dict[str, str]:
    return {_OBEYED_PAUSE: pause_uid, _REPORTED_BY: identity}


def cluster_pauses_report(pause_uids: Iterable[str]) -> dict[str, str]:
    """A fleet's leader also reports the pauses that it obeys in its workload clusters."""
    return {_OBEYED_CLUSTER_PAUSES: " ".join(sorted(map(_digest, pause_uids)))}


def reports_cluster_pause(lease: Json, pause_uid: str) -> bool:
    obeyed = text(lease, "metadata", "annotations", _OBEYED_CLUSTER_PAUSES).split()
    return read_pause_report(lease) is not None and _digest(pause_uid) in obeyed


def is_a_fleets(lease: Json) -> bool:
    """Whether a fleet's leader has held it."""
    return dig(lease, "metadata", "annotations", _OBEYED_CLUSTER_PAUSES) is not None


def _digest(uid: str) -> str:
    """A tenant's server chooses the uid, and a long one would make the Lease unwritable."""
    return sha256(uid.encode()).hexdigest()[:16]


def inventory_report(has_inventory: bool) -> dict[str, str]:
    return {_HAS_INVENTORY: str(has_inventory).lower()}


def reports_an_inventory(lease: Json) -> bool:
    """Whether its last leader had one. That still counts while no replica is running."""
    return text(lease, "metadata", "annotations", _HAS_INVENTORY) == "true"


def read_pause_report(lease: Json) -> str | None:
    """The uid of the pause that the holder obeys, "" for none, or None if it does not report.

    A holder that does not report leaves its predecessor's annotations in place.
    """
    holder = text(lease, "spec", "holderIdentity")
    if not holder or holder != text(lease, "metadata", "annotations", _REPORTED_BY):
        return None
    return text(lease, "metadata", "annotations", _OBEYED_PAUSE)
