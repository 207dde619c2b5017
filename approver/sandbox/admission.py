"""ValidatingAdmissionPolicies, which the API server takes up to a second to start or stop using."""

import secrets
from collections.abc import Iterable

from approver.sandbox.api import Api, ApiError
from approver.sandbox.objects import AGENT_ACCOUNT, RECOVERY_ACCOUNT, service_account
from approver.sandbox.resources import (
    NAMESPACES,
    POLICIES,
    POLICY_BINDINGS,
    Object,
    manifest,
    path_of,
)
from approver.sandbox.waiting import eventually


class Admission:
    """Every change is in force when its method returns."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def enforce(self, objs: Iterable[Object]) -> None:
        for each in objs:
            await self._api.apply(each)
        await self.caught_up()

    async def reset(self) -> None:
        used = [each for each in (POLICY_BINDINGS, POLICIES) if await self._api.items(each)]
        for resource in used:
            await self._api.request("DELETE", resource.path())
        if used:
            await self.caught_up()

    async def caught_up(self) -> None:
        """Wait until every change so far is in force, as a later policy of our own shows."""
        name = f"sandbox-{secrets.token_hex(6)}"
        rule = _on_create(NAMESPACES.plural, name)
        marker = policy(name, rule, validations=[{"expression": "false"}])

        async def is_refused() -> bool:
            probe, dry = manifest(NAMESPACES, name), {"dryRun": "All"}
            try:
                await self._api.request("POST", NAMESPACES.path(), probe, params=dry)
            except ApiError as error:
                return POLICIES.kind in str(error)
            return False

        for each in marker:
            await self._api.create(each)
        await eventually(is_refused, "the admission policies to be in force")
        for each in marker:
            await self._api.request("DELETE", path_of(each))


def policy(name: str, rule: Object, **spec: object) -> list[Object]:
    """A policy on the requests that `rule` matches, and the binding that enforces it."""
    matching = {"failurePolicy": "Fail", "matchConstraints": {"resourceRules": [rule]}}
    return [
        manifest(POLICIES, name, spec=matching | spec),
        manifest(POLICY_BINDINGS, name, spec={"policyName": name, "validationActions": ["Deny"]}),
    ]


def recovery_policy(namespace: str) -> list[Object]:
    """As in the chart: only the agent on a Node obtains that Node's recovery token."""
    claim = "variables.extra[?'authentication.kubernetes.io/{}'].orValue([])".format
    variables = {
        "forAgent": f"request.name == '{AGENT_ACCOUNT}'",
        "extra": "request.userInfo.?extra.orValue({})",
        "bound": "object.spec.?boundObjectRef.orValue({})",
    }
    conditions = [
        f"request.userInfo.username == '{service_account(namespace, AGENT_ACCOUNT).name}'",
        f"{claim('pod-uid')} != []",
        "variables.bound.?kind.orValue('') == 'Node'",
        f"{claim('node-name')} == [variables.bound.?name.orValue('')]",
        f"{claim('node-uid')} == [variables.bound.?uid.orValue('')]",
    ]
    is_kubelet = "request.userInfo.username.startsWith('system:node:')"
    check = f"variables.forAgent ? {is_kubelet} : {' && '.join(conditions)}"
    return policy(
        f"recovery-token.{namespace}",
        _on_create("serviceaccounts/token", AGENT_ACCOUNT, RECOVERY_ACCOUNT),
        matchConditions=[
            {"name": "own-namespace", "expression": f"request.namespace == '{namespace}'"}
        ],
        variables=[{"name": name, "expression": value} for name, value in variables.items()],
        validations=[{"expression": check, "reason": "Forbidden"}],
    )


def _on_create(resource: str, *names: str) -> Object:
    return {
        "apiGroups": [""],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": [resource],
        "resourceNames": names,
    }
