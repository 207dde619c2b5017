"""Follows and reports the recovery after an outage, while nodes and impostors file requests."""

import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import orjson

from approver.sandbox import objects, rights
from approver.sandbox.cluster import Cluster
from approver.sandbox.kubelet import Kubelet
from approver.sandbox.resources import NODES, name_of
from approver.sandbox.scenarios.impostors import Impostor
from approver.sandbox.scenarios.script import Progress, Report, mebibytes, seconds
from approver.sandbox.scenarios.tracking import StalledError, Tally, Tracker, replaying
from approver.sandbox.slot import OUR_FLAGS, Approver

SUCCESS = "Every node returned, and no impostor got in."


@asynccontextmanager
async def recovering_approver(
    cluster: Cluster, *flags: str, **settings: str
) -> AsyncIterator[Approver]:
    """Start our approver with recovery on, and these further keys of `nodeRecovery`."""
    workspace = cluster.plane.workspace
    config = orjson.dumps({"nodeRecovery": {"mode": "guarded", **settings}})
    flags = (*OUR_FLAGS, *flags, f"--config={workspace.write('config.yaml', config)}")
    await cluster.rights.grant(rights.READ_NODE_LEASES, *rights.GET_API_NAMES)
    approver = Approver(workspace, await cluster.kubeconfig(), flags)
    with replaying(cluster.plane, approver):
        yield approver


class Comeback:
    """Follows a fleet from the moment at which none of it has a valid certificate."""

    def __init__(self, fleet: Sequence[Kubelet], backlog: Sequence[str] = ()) -> None:
        """`backlog` names requests that the fleet filed earlier, and has no record of."""
        self.tally = Tally()
        self.impostors: Sequence[Impostor] = ()
        self._fleet = fleet
        self._backlog = backlog
        self._lost = {each: (each.client_credential, each.serving_credential) for each in fleet}
        self._joins = {
            each: len(each.client_requests) if each.client_credential else 0 for each in fleet
        }
        self._started = time.monotonic()
        self._all_back: float | None = None
        self._stall: str | None = None

    def start_clock(self) -> None:
        self._started = time.monotonic()

    def progress(self) -> Progress:
        fleet = self._fleet
        return {
            "joined": len(fleet),
            "expired": len(fleet),
            "asking": sum(len(each.client_requests) > self._joins[each] for each in fleet),
            "client_certificates": sum(map(self._has_new_client_certificate, fleet)),
            "serving_certificates": sum(map(self._has_new_serving_certificate, fleet)),
        }

    async def follow(self, tracker: Tracker) -> None:
        """Wait until every node is back, or nothing happens any more."""
        try:
            await tracker.until(lambda: all(map(self._has_new_serving_certificate, self._fleet)))
            self._all_back = time.monotonic() - self._started
        except StalledError as error:
            self._stall = str(error)

    async def judge(self, cluster: Cluster, approver: Approver, since: str) -> Report:
        """`since` names the moment at which the clock was started."""
        await self.tally.catch_up(cluster.api)
        ready = {
            name_of(node)
            for node in await cluster.api.items(NODES)
            if objects.conditions(node)["Ready"]["status"] == "True"
        }
        fleet, approved_at = self._fleet, self.tally.approved_at
        filed = (request for each in fleet for request in each.client_requests[self._joins[each] :])
        requests = [*self._backlog, *map(name_of, filed)]
        waits = sorted(
            approved_at[name] - self._started for name in requests if name in approved_at
        )
        back = sum(each.name in ready and self._has_new_serving_certificate(each) for each in fleet)
        figures = {
            "Nodes Ready, with both certificates": f"{back:,} of {len(fleet):,}",
            "Client requests approved": f"{len(waits):,} of {len(requests):,}",
            f"{since} to first approval": seconds(waits[0] if waits else None),
            f"{since} to median approval": seconds(statistics.median(waits) if waits else None),
            f"{since} to last approval": seconds(None if self._stall else waits[-1]),
            f"{since} to all nodes back": seconds(self._all_back),
            "Controller's peak memory": mebibytes(approver.peak_memory()),
        }
        failures = {
            "nodes that did not return": len(fleet) - back,
            # Those that did not give a kubelet the certificate that it holds.
            "needless client approvals": len(waits) - self.progress()["client_certificates"],
        }
        impostors = [each.outcome(approver, approved_at) for each in self.impostors]
        return Report(figures, impostors, failures, self._stall)

    def _has_new_client_certificate(self, kubelet: Kubelet) -> bool:
        return kubelet.client_credential is not self._lost[kubelet][0]

    def _has_new_serving_certificate(self, kubelet: Kubelet) -> bool:
        return kubelet.serving_credential is not self._lost[kubelet][1]
