"""A node of a workload cluster that joins as under kubeadm, with its Machine's own token."""

import math
import time

from approver.sandbox import objects
from approver.sandbox.kubelet_port import KUBELET_PORT, waiting_kubelet
from approver.sandbox.lifelike import lifelike
from approver.sandbox.management import Management
from approver.sandbox.partitions import in_partition
from approver.sandbox.resources import Object, name_of
from approver.sandbox.scenarios.tracking import Tally
from approver.sandbox.waiting import eventually


class FleetNode:
    """It plays its kubelet, and what Cluster API does for its Machine."""

    def __init__(
        self, management: Management, tally: Tally, number: int, cluster: str, ip: str
    ) -> None:
        self.cluster = cluster
        self.has_client_certificate = self.has_serving_certificate = False
        self._management, self._tally = management, tally
        self._name, self._ip = f"worker-{number}", ip
        self._token_id = f"{number:06}"
        self._request = objects.client_csr(self._name, requester=objects.token_user(self._token_id))
        self._machine: Object = {}
        self._asked_at = math.inf

    @property
    def wait(self) -> float | None:
        """Seconds from filing its client request to the approval, if there was one."""
        approved_at = self._tally.approved_at.get(name_of(self._request))
        return None if approved_at is None else approved_at - self._asked_at

    async def provision(self) -> None:
        """As with some providers, its Machine has no address until it has joined."""
        self._machine = await self._management.add_machine(
            self.cluster, self._name, token_id=self._token_id
        )

    async def join(self) -> None:
        """It waits for as long as it takes."""
        async with waiting_kubelet(self._ip, KUBELET_PORT):
            await self._join()

    async def _join(self) -> None:
        admin, addresses = self._management.cluster, objects.host_addresses(self._name, self._ip)
        self._asked_at = time.monotonic()
        await self._obtain(self._request)
        self.has_client_certificate = True
        node = lifelike(objects.node(self._name, addresses))
        await admin.create(in_partition(self.cluster, node))
        await admin.set_addresses(self._machine, addresses)
        await admin.set_node_ref(self._machine, self._name)
        await self._obtain(objects.serving_csr(self._name, [self._name, self._ip]))
        self.has_serving_certificate = True

    async def _obtain(self, request: Object) -> None:
        admin = self._management.cluster
        await admin.create(in_partition(self.cluster, request))
        await eventually(lambda: name_of(request) in self._tally.approved_at, timeout=math.inf)
        await admin.issued(request, timeout=math.inf)
