"""Nodes recover by token while a thief asks for every name. In turn, as many new hosts join."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import orjson

from approver.sandbox import objects, rights
from approver.sandbox.agent import SERVICE_ACCOUNT
from approver.sandbox.api import User
from approver.sandbox.etcd import entry_for
from approver.sandbox.resources import CSRS, HISTORIES, LEASES, MACHINES, NODES, Object, name_of
from approver.sandbox.waiting import eventually, for_each
from bench.contenders import OUR_APPROVER, Contender
from bench.fleet import NODE_AGE, Host, with_managed_fields
from bench.results import JOINING, OURS, Outcome
from bench.scenarios.burst import drain
from bench.scenarios.history import LONGEST_WAIT, full_history
from bench.testbed import Plan, RunningContender, Testbed

OUTAGE = timedelta(days=40)
TIME_TO_ERR = 2
CONFIG = {
    "nodeClientCert": {"hostTokens": True},
    "nodeRecovery": {"mode": "guarded", "serviceAccount": SERVICE_ACCOUNT, "requireProof": True},
}
"""What the chart renders with `agent.enabled`."""


@dataclass(frozen=True)
class TokenRecovery:
    size: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            cluster, size = testbed.cluster, plan.sized(self.size)
            flag = await allow_tokens(testbed)
            stolen, *nodes = await _lose(testbed, testbed.new_hosts(size + 1))
            plan.on_step("making the requests")
            joins = [host.client_request() for host in await testbed.provision(size)]
            recoveries = [_asking(name_of(each), _token_of(each)) for each in (stolen, *nodes)]
            turns = {
                OURS: (recoveries, list(_thefts(stolen, nodes))),
                JOINING: (joins, []),
            }
            for each in plan.order(self.rounds, 0, Contender(JOINING, ())):
                if each.label not in turns:
                    continue
                right, wrong = turns[each.label]
                await cluster.etcd.clear(CSRS)
                # The thief's are the newer, so that they would supersede the others if they could.
                filed = [*map(partial(_filed, 5), right), *map(partial(_filed, 0), wrong)]
                await testbed.load(CSRS, map(entry_for, filed))
                contender = Contender(each.label, [*OUR_APPROVER.words, flag])
                await testbed.turn(
                    contender, partial(_measure, set(map(name_of, right)), len(wrong))
                )


async def allow_tokens(testbed: Testbed) -> str:
    """Returns the flag for a config that takes both kinds."""
    cluster = testbed.cluster
    await cluster.credentials.allow_recovery_tokens()
    list_leases = replace(rights.READ_NODE_LEASES, verbs=("list",))
    await cluster.rights.grant(rights.READ_NODE_LEASES, list_leases)
    return f"--config={cluster.plane.workspace.write('config.yaml', orjson.dumps(CONFIG))}"


async def _lose(testbed: Testbed, hosts: list[Host]) -> list[Object]:
    """Returns their Nodes. Each has a Machine, a stale Lease and a full history."""
    testbed.plan.on_step(f"making {len(hosts):,} lost Nodes")
    await testbed.load(MACHINES, (entry_for(each.machine(joined=True)) for each in hosts))
    await testbed.load(NODES, (entry_for(each.stored_node(NODE_AGE)) for each in hosts))
    await testbed.load(LEASES, (entry_for(objects.node_lease(each.name, OUTAGE)) for each in hosts))
    await testbed.load(HISTORIES, (entry_for(full_history(each.name, OUTAGE)) for each in hosts))
    silent = objects.node("", ready="Unknown", silent_for=OUTAGE)["status"]["conditions"]
    nodes = []

    async def mark(host: Host) -> None:  # This also has the API server store it as it usually does.
        path = f"{NODES.path(host.name)}/status"
        marked = await testbed.cluster.api.patch(path, {"status": {"conditions": silent}})
        nodes.append({"metadata": {key: marked["metadata"][key] for key in ("name", "uid")}})

    await for_each(hosts, mark)
    return nodes


def _thefts(stolen: Object, nodes: list[Object]) -> Iterator[Object]:
    """With the bootstrap credential, and with both tokens of one node, whose name it does get."""
    tokens = (_token_of(stolen), objects.host_token_user(name_of(stolen)))
    for node in nodes:
        for credential in (objects.BOOTSTRAPPER, *tokens):
            yield _asking(name_of(node), credential)


def _token_of(node: Object) -> User:
    return objects.recovery_user(name_of(node), node["metadata"]["uid"])


def _asking(name: str, requester: User) -> Object:
    return objects.client_csr(name, requester=requester)


def _filed(seconds_ago: int, request: Object) -> Object:
    """Dated anew for each turn, because a token's request lasts 15 minutes."""
    age = timedelta(seconds=seconds_ago)
    metadata = request["metadata"] | {"creationTimestamp": objects.timestamp(age)}
    return with_managed_fields(request | {"metadata": metadata}, "kubelet")


async def _measure(names: set[str], thefts: int, running: RunningContender) -> Outcome:
    outcome = await drain(names, running)
    if thefts and outcome is Outcome.FINISHED:

        async def has_judged_all() -> bool:
            return not await running.process.metric("machine_approver_queue_depth")

        await eventually(has_judged_all, "verdicts on the thief", timeout=LONGEST_WAIT)
        await asyncio.sleep(TIME_TO_ERR)
    approved = running.watch.approved_at.keys()
    running.figures |= {
        "thefts": thefts,
        "thefts_approved": len(approved - names),
        "kept_out": len(names - approved),
    }
    return outcome
