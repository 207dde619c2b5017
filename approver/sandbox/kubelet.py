"""Simulated kubelets, which ask for certificates as client-go's certificate manager does."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from approver.sandbox import objects, pki
from approver.sandbox.api import UNAVAILABLE, Api, ApiError
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.feed import Feed
from approver.sandbox.kubelet_port import KUBELET_PORT, serving_tls
from approver.sandbox.lifelike import WORKER_LABEL, lifelike
from approver.sandbox.resources import CSRS, NODES, Object, path_of
from approver.sandbox.waiting import in_background

Filing = Callable[[str, pki.Key], Awaitable[None]]
"""Files a request of this name, for this key."""


@dataclass(frozen=True)
class Timing:
    """In seconds. A sequence has an entry for each try, and its last one repeats."""

    patience: Sequence[float] = (900,)
    """How long to wait on a request before throwing its key away."""
    retry_gaps: Sequence[float] = (2, 4, 8, 16, 32)
    serving_delay: float = 0
    """From registering the Node to asking for a serving certificate. A real one takes about 6."""
    lease_every: float = 10
    status_every: float = 300
    exit_delay: float = 300
    """From the expiry of its client certificate to its exit, at the soonest."""
    restart_gap: float = 10


REAL_TIME = Timing()


@dataclass(frozen=True)
class Bootstrap:
    """What all the kubelets of a cluster share: one watch, and the bootstrapper's connections."""

    plane: ControlPlane
    api: Api
    requests: Feed

    @classmethod
    @asynccontextmanager
    async def on(cls, plane: ControlPlane) -> AsyncIterator["Bootstrap"]:
        async with plane.admin(connections=32) as api, Feed.start(api, CSRS) as requests:
            yield cls(plane, api, requests)


class Kubelet:
    """Gets a client certificate, registers its Node with it, then gets a serving certificate."""

    def __init__(
        self,
        bootstrap: Bootstrap,
        name: str,
        ip: str,
        *,
        timing: Timing = REAL_TIME,
        listens: bool = False,
        token: str | None = None,
        provider_id: str | None = None,
        port: int = KUBELET_PORT,
    ) -> None:
        """With a bootstrap `token` it joins as under kubeadm, and otherwise as on OpenShift."""
        self.name = name
        self.ip = ip
        self.port = port
        """Reported in its Node. For 0, a free one is chosen when it starts to listen."""
        self.client_requests: list[Object] = []
        self.serving_requests: list[Object] = []
        self.client_credential: pki.Credential | None = None
        self.serving_credential: pki.Credential | None = None
        self._bootstrap, self._plane = bootstrap, bootstrap.plane
        self._timing = timing
        self._listens = listens
        self._token = token
        self._provider_id = provider_id

    async def run(self) -> None:
        """Listen and join. One that `listens` then goes on serving TLS until it is cancelled."""
        async with self._listening():
            await self._join()
            if self._listens:
                await asyncio.Future()

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        scratch = self._plane.workspace.path
        listener = serving_tls(self.ip, lambda: self.serving_credential, scratch, self.port)
        async with listener as self.port:
            yield

    async def _join(self) -> None:
        self.client_credential = await self._obtain(self._file_client_request)
        async with self._plane.connect(self.client_credential) as api:
            await self._register(api)
            await self._obtain_serving_certificate(api)

    async def _obtain_serving_certificate(self, api: Api) -> None:
        await asyncio.sleep(self._timing.serving_delay)
        self.serving_credential = await self._obtain(partial(self._file_serving_request, api))

    async def _file_client_request(self, name: str, key: pki.Key) -> None:
        request = objects.client_csr(self.name, name=name, key=key)
        if self._token:
            async with self._plane.connect(self._token) as api:
                filed = await api.create(request)
        else:
            filed = await self._bootstrap.api.create(request, user=objects.BOOTSTRAPPER)
        self.client_requests.append(filed)

    async def _file_serving_request(self, api: Api, name: str, key: pki.Key) -> None:
        request = objects.serving_csr(self.name, [self.name, self.ip], name=name, key=key)
        self.serving_requests.append(await api.create(request))

    async def _register(self, api: Api) -> None:
        for gap in _each_try(self._timing.retry_gaps):
            with suppress(*UNAVAILABLE):
                await _create_or_update(api, self._node())
                return
            await asyncio.sleep(gap)

    def _node(self) -> Object:
        addresses = objects.host_addresses(self.name, self.ip)
        node = lifelike(
            objects.node(
                self.name, addresses, kubelet_port=self.port, provider_id=self._provider_id
            )
        )
        del node["metadata"]["labels"][WORKER_LABEL]  # NodeRestriction refuses it from a kubelet.
        return node

    async def _obtain(self, file: Filing) -> pki.Credential:
        patience, gaps = _each_try(self._timing.patience), _each_try(self._timing.retry_gaps)
        while True:
            key = pki.new_key()
            with suppress(*UNAVAILABLE):
                if certificate := await self._ask(file, key, next(patience)):
                    return pki.Credential(certificate, key)
            await asyncio.sleep(next(gaps))

    async def _ask(self, file: Filing, key: pki.Key, patience: float) -> bytes | None:
        """File one request. Return None if it is refused, deleted, or not answered in time."""
        name = objects.new_csr_name()
        answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()

        def on_change(request: Object, exists: bool) -> None:
            certificate = objects.certificate(request)
            refused = objects.conditions(request).keys() & {"Denied", "Failed"}
            if not answer.done() and (certificate or refused or not exists):
                answer.set_result(certificate)

        with self._bootstrap.requests.listen(on_change, only=CSRS.path(name)):
            await file(name, key)
            await asyncio.wait([answer], timeout=patience)
        return answer.result() if answer.done() else None


class LastingKubelet(Kubelet):
    """Listens, and goes on after joining: it sends heartbeats, and outlives its certificates.

    It never renews them, and so behaves as a real one does whose renewals cannot get through.
    """

    async def run(self) -> None:
        """Until cancelled. Its port is closed only across a restart."""
        while True:
            async with self._listening():
                await self._run_until_exit()
            await asyncio.sleep(self._timing.restart_gap)

    async def _run_until_exit(self) -> None:
        timing = self._timing
        credential = self.client_credential = await self._obtain(self._file_client_request)
        async with (
            self._plane.connect(credential) as api,
            in_background(self._send_heartbeats(api)),
        ):
            await asyncio.sleep(credential.seconds_left + timing.exit_delay)
            # While the API server is away, a kubelet does not exit over an expired certificate.
            for gap in _each_try(timing.retry_gaps):
                if await _is_unauthorized(api, self.name):
                    return
                await asyncio.sleep(gap)

    async def _send_heartbeats(self, api: Api) -> None:
        await self._register(api)
        async with in_background(
            _repeat(self._timing.lease_every, lambda: api.apply(objects.node_lease(self.name))),
            _repeat(self._timing.status_every, lambda: _post_status(api, self._node())),
        ):
            await self._obtain_serving_certificate(api)
            await asyncio.Future()


async def _create_or_update(api: Api, node: Object) -> None:
    try:
        await api.create(node)
    except ApiError as error:
        if error.status != 409:
            raise
        await _post_status(api, node)


async def _post_status(api: Api, node: Object) -> None:
    await api.patch(f"{path_of(node)}/status", {"status": node["status"]})


async def _is_unauthorized(api: Api, name: str) -> bool:
    try:
        await api.find(NODES.path(name))
    except UNAVAILABLE as error:
        return isinstance(error, ApiError) and error.status == 401
    return False


async def _repeat(period: float, report: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(period)
        with suppress(*UNAVAILABLE):
            await report()


def _each_try(durations: Sequence[float]) -> Iterator[float]:
    return itertools.chain(durations, itertools.repeat(durations[-1]))
