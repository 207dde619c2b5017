"""Requests that must never be approved, each with just enough cluster around it to be tempting."""

from dataclasses import dataclass
from datetime import timedelta

from approver.sandbox import pki
from approver.sandbox.cluster import Cluster
from approver.sandbox.objects import (
    client_csr,
    host_addresses,
    machine,
    node,
    service_account,
    serving_csr,
)
from approver.sandbox.resources import Object


@dataclass(frozen=True)
class Impostor:
    attempt: str
    request: Object


async def file_impostors(cluster: Cluster) -> list[Impostor]:
    veterans = {"db-0": "127.2.0.1", "web-0": "127.2.0.2"}
    for name, ip in veterans.items():
        await cluster.create(machine(name, host_addresses(name, ip), node_ref=name))
        await cluster.create(node(name, host_addresses(name, ip)))
    for name in ("spare-0", "spare-1"):
        await cluster.create(machine(name, host_addresses(name)))
    await cluster.create(machine("stale-0", host_addresses("stale-0"), age=timedelta(days=3)))

    pod = service_account("default", "default")
    administrator = pki.subject("system:node:spare-1", ["system:nodes", "system:masters"])
    attempts = {
        "Joins without a Machine": client_csr("stranger"),
        "Takes the name of a running node": client_csr("db-0"),
        "Joins with a pod's credential": client_csr("spare-0", requester=pod),
        "Asks to be in system:masters too": client_csr("spare-1", subject=administrator),
        "Claims a Machine made three days ago": client_csr("stale-0"),
        "Serves on its neighbour's address": serving_csr("web-0", ["web-0", veterans["db-0"]]),
    }
    return [Impostor(attempt, await cluster.create(csr)) for attempt, csr in attempts.items()]
