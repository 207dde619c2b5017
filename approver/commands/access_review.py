"""Asks the API server what a ServiceAccount, or this command's own user, may do."""

from approver.kube.client import Client
from approver.kube.resource import Resource
from approver.model.fields import dig

_REVIEWS = "/apis/authorization.k8s.io/v1"


async def may(client: Client, account: tuple[str, str] | None, verb: str, on: Resource) -> bool:
    """Creates an access review, which is a POST but stores nothing."""
    plural, _, subresource = on.plural.partition("/")
    spec: dict[str, object] = {
        "resourceAttributes": {
            "verb": verb,
            "group": on.group,
            "resource": plural,
            "subresource": subresource,
            "namespace": on.namespace,
            "name": on.only,
        }
    }
    if account:
        accounts = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{':'.join(account)}"
        spec["groups"] = [accounts, f"{accounts}:{account[0]}", "system:authenticated"]
    path = f"{_REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
    return dig(await client.write("POST", path, {"spec": spec}), "status", "allowed") is True
