"""What commands tell a user whose approvals are paused."""

from approver.commands.objects import Objects, or_unknown
from approver.commands.setup import Setup
from approver.engine.pause import pause_in
from approver.model.facts import Known


async def is_paused(objects: Objects, setup: Setup) -> bool | None:
    found = await or_unknown(objects.every(pause_in(setup.namespace)))
    return bool(found.value) if isinstance(found, Known) else None


def how_to_resume(namespace: str) -> str:
    """An empty namespace means that a pause in any namespace counts."""
    name = pause_in(namespace).only
    if namespace:
        return f"To resume approvals, run: kubectl delete configmap -n {namespace} {name}"
    return (
        "To resume approvals, run: "
        f"kubectl delete configmap -A --field-selector metadata.name={name}"
    )
