"""Authorizes scrapes of /metrics with a TokenReview and a SubjectAccessReview."""

import asyncio
from hashlib import sha256
from http import HTTPStatus

from cachetools import TTLCache

from approver.kube.client import Client
from approver.kube.errors import KubeError
from approver.model.fields import Json, dig
from approver.runtime.error_tracker import ErrorTracker

MAX_IN_FLIGHT = 4  # Anyone who reaches the port can make us ask.


class MetricsAuthorizer:
    def __init__(self, client: Client, errors: ErrorTracker) -> None:
        self._client, self._errors = client, errors
        self._allowed: TTLCache[bytes, bool] = TTLCache(maxsize=256, ttl=60)
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)

    async def authorize(self, authorization: str, path: str) -> HTTPStatus:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token and token.isascii()):
            return HTTPStatus.UNAUTHORIZED
        digest = sha256(f"{path} {token}".encode()).digest()
        if digest in self._allowed:
            return HTTPStatus.OK
        try:
            async with self._in_flight:
                status = await self._ask(token, path)
        except KubeError as error:
            self._errors.report("reviews", str(error))
            return HTTPStatus.SERVICE_UNAVAILABLE
        self._errors.clear("reviews")
        if status is HTTPStatus.OK:
            self._allowed[digest] = True
        return status

    async def _ask(self, token: str, path: str) -> HTTPStatus:
        who = await self._create("authentication.k8s.io", "TokenReview", {"token": token})
        if dig(who, "status", "authenticated") is not True:
            return HTTPStatus.UNAUTHORIZED
        spec = {field: dig(who, "status", "user", field) for field in ("uid", "groups", "extra")}
        spec["user"] = dig(who, "status", "user", "username")
        spec["nonResourceAttributes"] = {"path": path, "verb": "get"}
        may = await self._create("authorization.k8s.io", "SubjectAccessReview", spec)
        return HTTPStatus.OK if dig(may, "status", "allowed") is True else HTTPStatus.FORBIDDEN

    async def _create(self, group: str, kind: str, spec: Json) -> Json:
        body = {"apiVersion": f"{group}/v1", "kind": kind, "spec": spec}
        return await self._client.write("POST", f"/apis/{group}/v1/{kind.lower()}s", body)
