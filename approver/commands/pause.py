"""What commands tell a user whose approvals are paused."""

from approver.engine.pause import pause_in


def how_to_resume(namespace: str) -> str:
    """An empty namespace means that a pause in any namespace counts."""
    name = pause_in(namespace).only
    if namespace:
        return f"To resume approvals, run: kubectl delete configmap -n {namespace} {name}"
    return (
        "To resume approvals, run: "
        f"kubectl delete configmap -A --field-selector metadata.name={name}"
    )
