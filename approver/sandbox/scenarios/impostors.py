"""Requests that must never be approved, with the objects that make each look nearly valid."""

import asyncio
from collections.abc import AsyncIterator, Container, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from approver.sandbox import pki
from approver.sandbox.cluster import Cluster
from approver.sandbox.kubelet import Bootstrap, Kubelet
from approver.sandbox.kubelet_port import KUBELET_PORT, serving_tls, unused_ips
from approver.sandbox.management import Management
from approver.sandbox.objects import (
    client_csr,
    host_addresses,
    lost_host,
    machine,
    node,
    service_account,
    serving_csr,
    token_user,
)
from approver.sandbox.partitions import in_partition
from approver.sandbox.resources import Object, name_of
from approver.sandbox.slot import Approver
from approver.sandbox.waiting import eventually, in_background

TARGETED_HOSTS = {
    "db-0": "being installed",
    "web-0": "running; its Node was deleted",
    "web-1": "running",
    "spare-0": "switched off",
}
"""The hosts that `against_an_inventory` needs to be listed, and the state of each."""
_RUNNING_NODES = {"db-0": "127.2.0.1", "web-0": "127.2.0.2"}


@dataclass(frozen=True)
class ImpostorOutcome:
    attempt: str
    approved: bool
    reason: str | None
    """Why it was held, if the approver logged that."""


@dataclass(frozen=True)
class Impostor:
    attempt: str
    request: Object
    course: tuple[str, ...] = ()
    """Why it was held in each of its situations, if it went through several."""
    node: str | None = None
    """Set this if a newer request may follow: the log gives one reason for all of a node's."""

    def reason(self, approver: Approver) -> str | None:
        about = {"node": self.node} if self.node else {"csr": name_of(self.request)}
        records = approver.records(**about)
        return next((each["reason"] for each in reversed(records) if "reason" in each), None)

    def outcome(self, approver: Approver, approved: Container[str]) -> ImpostorOutcome:
        course = ", then ".join(self.course) or self.reason(approver)
        return ImpostorOutcome(self.attempt, name_of(self.request) in approved, course)


async def create_targets(cluster: Cluster, victim: Kubelet) -> None:
    """The Machines and Nodes that `file_impostors` and `ask_before` need.

    Call it before the approver starts. Its watches keep no order among themselves, so it could
    otherwise judge a request before it has seen these, and log another reason.
    """
    await cluster.create(machine(victim.name, host_addresses(victim.name, victim.ip)))
    for name, ip in _RUNNING_NODES.items():
        await cluster.create(machine(name, host_addresses(name, ip), node_ref=name))
        await cluster.create(node(name, host_addresses(name, ip)))
    for name in ("spare-0", "spare-1"):
        await cluster.create(machine(name, host_addresses(name)))
    await cluster.create(machine("stale-0", host_addresses("stale-0"), age=timedelta(days=3)))


async def file_impostors(cluster: Cluster) -> list[Impostor]:
    pod = service_account("default", "default")
    administrator = pki.subject("system:node:spare-1", ["system:nodes", "system:masters"])
    neighbours_ip = _RUNNING_NODES["db-0"]
    attempts = {
        "Joins without a Machine": client_csr("stranger"),
        "Takes the name of a running node": client_csr("db-0"),
        "Joins with a pod's credential": client_csr("spare-0", requester=pod),
        "Asks to be in system:masters too": client_csr("spare-1", subject=administrator),
        "Claims a Machine made three days ago": client_csr("stale-0"),
        "Serves on its neighbour's address": serving_csr("web-0", ["web-0", neighbours_ip]),
    }
    return [Impostor(attempt, await cluster.create(csr)) for attempt, csr in attempts.items()]


async def ask_before(cluster: Cluster, victim: Kubelet) -> Impostor:
    """A thief of the bootstrap credential asks for a new Machine, whose host is not up yet."""
    request = await cluster.create(client_csr(victim.name))
    return Impostor("Asks before a new host is up", request, node=victim.name)


@asynccontextmanager
async def after_an_outage(cluster: Cluster, bootstrap: Bootstrap) -> AsyncIterator[list[Impostor]]:
    """Requests made with a stolen bootstrap credential, for the names of two more lost nodes."""
    up, down = unused_ips(2)
    victim = Kubelet(bootstrap, "db-0", up, listens=True)
    async with in_background(victim.run()):
        await _until_it_has_asked(victim)
        attempts = {
            "Asks beside a lost node's own kubelet": victim.name,
            "Asks for a node whose host is down": "db-1",
        }
        impostors = [
            Impostor(attempt, await cluster.create(client_csr(name)))
            for attempt, name in attempts.items()
        ]
        await cluster.create_all(lost_host(victim.name, victim.ip, victim.port))
        await cluster.create_all(lost_host("db-1", down, KUBELET_PORT))
        yield impostors


@asynccontextmanager
async def against_an_inventory(
    cluster: Cluster, bootstrap: Bootstrap, ips: Mapping[str, str]
) -> AsyncIterator[list[Impostor]]:
    """Four requests with a stolen bootstrap credential, and one from a node that wants more."""
    plane = cluster.plane
    joining = Kubelet(bootstrap, "db-0", ips["db-0"], listens=True)
    credential = plane.signer_ca.issue(pki.node_subject("web-0"), ["web-0", ips["web-0"]])
    running = serving_tls(ips["web-0"], lambda: credential, plane.workspace.path, KUBELET_PORT)
    async with running, in_background(joining.run()):
        await cluster.delete(
            await cluster.create(node("web-0", host_addresses("web-0", ips["web-0"])))
        )
        # Its Node reports the spare's address too, which must count for nothing.
        reported = [*host_addresses("web-1", ips["web-1"]), ("InternalIP", ips["spare-0"])]
        await cluster.create(node("web-1", reported))
        await _until_it_has_asked(joining)
        attempts = {
            "Joins under a name that is not listed": client_csr("stranger"),
            "Asks for a listed spare that is down": client_csr("spare-0"),
            "Asks beside a new host's own kubelet": client_csr("db-0"),
            "Takes a running host's deleted Node": client_csr("web-0"),
            "Serves on a spare's address": serving_csr("web-1", ["web-1", ips["spare-0"]]),
        }
        yield [Impostor(attempt, await cluster.create(csr)) for attempt, csr in attempts.items()]


async def across_clusters(management: Management, own: str, other: str) -> list[Impostor]:
    """Requests in the Cluster `own` that would be valid in `other`, or for another Machine.

    The two Clusters must be in different namespaces.
    """
    running = {
        (own, "db-0"): "127.2.0.1",
        (other, "db-0"): "127.2.0.2",
        (own, "web-0"): "127.2.0.3",
    }
    for (cluster, name), ip in running.items():
        await management.add_machine(cluster, name, host_addresses(name, ip), node_ref=name)
    new = {(own, "spare-0"): "spare0", (own, "spare-1"): "spare1", (other, "spare-2"): "spare2"}
    for (cluster, name), token_id in new.items():
        await management.add_machine(cluster, name, token_id=token_id)

    theirs = running[other, "db-0"]
    attempts = {
        "Serves on its namesake's address": serving_csr("db-0", ["db-0", theirs]),
        "Serves on another Cluster's address": serving_csr("web-0", ["web-0", theirs]),
        "Joins as another Cluster's Machine": client_csr("spare-2", requester=token_user("spare2")),
        "Joins with another Machine's token": client_csr("spare-0", requester=token_user("spare1")),
    }
    file = management.cluster.create
    return [Impostor(what, await file(in_partition(own, csr))) for what, csr in attempts.items()]


async def _until_it_has_asked(victim: Kubelet) -> None:
    await eventually(lambda: victim.client_requests, "a kubelet to ask", timeout=120)
    await asyncio.sleep(1)  # Creation times are in seconds. The impostor's must be newer.
