"""The leader reports on its Lease which pause it obeys, so that `pause` and `resume` can wait.

The Lease is used because every leader may already update it.
"""

from approver.model.fields import Json, text

_OBEYED_PAUSE = "machine-approver/obeyed-pause"
_REPORTED_BY = "machine-approver/reported-by"


def pause_report(identity: str, pause_uid: str) -> dict[str, str]:
    return {_OBEYED_PAUSE: pause_uid, _REPORTED_BY: identity}


def read_pause_report(lease: Json) -> str | None:
    """The uid of the pause that the holder obeys, "" for none, or None if it does not report.

    A holder that does not report leaves its predecessor's annotations in place.
    """
    holder = text(lease, "spec", "holderIdentity")
    if not holder or holder != text(lease, "metadata", "annotations", _REPORTED_BY):
        return None
    return text(lease, "metadata", "annotations", _OBEYED_PAUSE)
