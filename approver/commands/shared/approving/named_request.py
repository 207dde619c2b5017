"""Finds the request that a person means by the name of a CSR, or of its node."""

from collections.abc import Collection
from operator import attrgetter

from approver.commands.shared.node_requests import list_requests
from approver.engine.state import CSRS
from approver.errors import UserError
from approver.kube.client import Client
from approver.kube.resource import named
from approver.model.fields import text
from approver.model.request import Kind, Request, State, read_request
from approver.rules.checks import a_few
from approver.rules.reasons import Reason

_KUBELETS_PREFIXES = ("csr-", "node-csr-")


async def find_request(client: Client, name: str) -> Request | None:
    """It is a list, because the controller's RBAC grants no `get`."""
    for obj in await client.select(CSRS.path(), named(name)):
        if request := read_request(obj):
            return request
        raise UserError(
            f"CSR {name} is not a kubelet's request. Its signer is "
            f"{text(obj, 'spec', 'signerName')[:200]}."
        )
    return None


async def request_meant_by(
    client: Client, name: str, waived: Collection[str], kinds: Collection[Kind] = (*Kind,)
) -> Request:
    """A requester chooses both its CSR's name and its node's, so only the spelling says which."""
    if name.startswith(("csr/", *_KUBELETS_PREFIXES)):
        csr = name.removeprefix("csr/")
        if request := await find_request(client, csr):
            return request
        raise UserError(
            f"No CSR is named {csr}. Kubernetes deletes an issued one after an hour. To list the "
            "requests, run: kubectl get csr"
        )
    node = name.removeprefix("node/")
    if node == name and await find_request(client, name):
        raise UserError(
            f"A CSR is named {name}, which no kubelet would call it. Write node/{name} for the "
            f"node, or csr/{name} for that request."
        )
    request = await _only_request(client, node, kinds)
    if Reason.CONTESTED.lower() in map(str.lower, waived):
        raise UserError(
            "Contested can be waived only for a request that you name, because the node's only "
            "live one may be an impostor's. Name the one that the kubelet's log shows."
        )
    return request


async def _only_request(client: Client, node: str, kinds: Collection[Kind]) -> Request:
    """Raises UserError rather than choose between keys."""
    requests = await list_requests(client, node)
    pending = [each for each in requests if each.state is State.PENDING and each.kind in kinds]
    # A kubelet that has waited for long leaves a timed-out request behind every 15 minutes.
    live = [each for each in pending if each.kubelet_may_hold_key(client.clock.now())] or pending
    if not live:
        raise UserError(
            f"No CSR is named {node}, and no node of that name has a pending "
            f"{' or '.join(kinds)} request. Kubernetes deletes an issued one after an hour. To "
            "list the requests, run: kubectl get csr"
        )
    if len({(each.kind, each.key, each.filer, each.sans) for each in live}) > 1:
        names = a_few([f"{each.name} ({each.kind})" for each in live], shown=6)
        raise UserError(
            f"Node {node} has pending requests with different keys, requesters or SANs: {names}. "
            "The newest may be an impostor's, so name the one that you mean."
        )
    return max(live, key=attrgetter("created"))
