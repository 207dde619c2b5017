"""What the history costs a burst, and how long `expiry` takes to read it."""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from hashlib import sha256

import orjson

from approver.sandbox import objects, rights
from approver.sandbox.etcd import entry_for
from approver.sandbox.resources import CSRS, HISTORIES, MACHINES, NODES, Object, manifest, name_of
from approver.sandbox.slot import run_command
from approver.sandbox.waiting import eventually
from bench.contenders import OUR_APPROVER, Contender
from bench.fleet import NODE_AGE
from bench.results import WITHOUT_HISTORY, Outcome
from bench.scenarios.burst import drain
from bench.testbed import Plan, RunningContender, Testbed

LONGEST_WAIT = 300


@dataclass(frozen=True)
class History:
    size: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        without = Contender(WITHOUT_HISTORY, [*OUR_APPROVER.words, "--history=false"])
        async with Testbed.set_up(plan) as testbed:
            cluster = testbed.cluster
            cluster.plane.start_signer()
            hosts = await testbed.provision(plan.sized(self.size))
            requests = await cluster.create_all(host.client_request() for host in hosts)
            names, pending = set(map(name_of, requests)), await testbed.dump(CSRS)
            for contender in plan.order(self.rounds, 0, without):
                await cluster.etcd.clear(HISTORIES)
                await cluster.etcd.clear(CSRS)
                await testbed.load(CSRS, pending)
                await testbed.turn(contender, partial(_drain_and_record, testbed, names))


async def _drain_and_record(
    testbed: Testbed, names: set[str], running: RunningContender
) -> Outcome:
    outcome, api = await drain(names, running), testbed.cluster.api
    if outcome is not Outcome.FINISHED:
        return outcome
    if running.contender is OUR_APPROVER:
        writes = partial(running.process.metric, "machine_approver_history_writes_total")
        while (await writes(outcome="written") or 0) < len(names):
            waited = time.monotonic() - max(running.watch.approved_at.values())
            if waited > LONGEST_WAIT:
                return Outcome.STALLED
            await asyncio.sleep(0.25)
        running.figures["recorded_s"] = time.monotonic() - max(running.watch.approved_at.values())

    async def are_all_signed() -> bool:  # Or the signer would slow the next turn down.
        return all(map(objects.certificate, await api.items(CSRS)))

    await eventually(are_all_signed, "the signer", timeout=LONGEST_WAIT)
    running.figures["recorded"] = len(await api.items(HISTORIES))
    return outcome


@dataclass(frozen=True)
class Expiry:
    nodes: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            hosts = testbed.new_hosts(plan.sized(self.nodes))
            await testbed.load(MACHINES, (entry_for(each.machine(joined=True)) for each in hosts))
            await testbed.load(NODES, (entry_for(each.stored_node(NODE_AGE)) for each in hosts))
            await testbed.load(HISTORIES, (entry_for(full_history(each.name)) for each in hosts))
            for contender in plan.order(self.rounds, 0):
                if not contender.is_peer:
                    await testbed.turn(contender, partial(_time_expiry, testbed))


async def _time_expiry(testbed: Testbed, running: RunningContender) -> Outcome:
    """The command runs once the controller has listed the histories, and is idle."""
    await running.process.ready()
    gauge = partial(running.process.metric, "machine_approver_next_expiry_timestamp_seconds")
    await eventually(gauge, "the list of histories", timeout=LONGEST_WAIT)
    running.figures["listed_s"] = time.monotonic() - running.watch.began

    plane, began = testbed.cluster.plane, time.monotonic()
    words = ("expiry", "--until=1d", "-o", "json", "-n", rights.NAMESPACE)
    output = await run_command(plane.workspace, *words, f"--kubeconfig={plane.kubeconfig()}")
    running.figures["expiry_s"] = time.monotonic() - began
    running.figures["nodes"] = len(orjson.loads(output)["nodes"])
    return Outcome.FINISHED


def full_history(
    node: str, since_last: timedelta = timedelta(days=1), renewals: int = 10
) -> Object:
    """Renewals of each kind, 24 days apart, of certificates that last 30 days."""
    entries = [
        _entry(node, kind, timedelta(days=24 * renewal) + since_last)
        for renewal in reversed(range(renewals))
        for kind in ("client", "serving")
    ]
    expires = entries[-1]["notAfter"]
    columns = {"clientExpires": expires, "servingExpires": expires}
    columns["clientNotBefore"] = columns["clientRenewed"] = entries[-1]["notBefore"]
    return manifest(
        HISTORIES, node, rights.NAMESPACE, nodeName=node, certificates=entries, **columns
    )


def _entry(node: str, kind: str, age: timedelta) -> Object:
    digest = sha256(f"{node} {kind} {age}".encode()).hexdigest()
    approval = {
        "approver": "kube-controller-manager",
        "reason": "AutoApproved",
        "message": "Auto approving self kubelet client certificate after SubjectAccessReview.",
    }
    if kind == "serving":
        approval = {"approver": "machine-approver", "rule": "machine", "host": f"Machine {node}"}
    return {
        "kind": kind,
        "csr": f"csr-{digest[:5]}",
        "csrUID": digest[:36],
        "requester": f"system:node:{node}",
        **({"sans": [node, "127.1.0.1"]} if kind == "serving" else {}),
        "key": f"sha256:{digest}",
        "fingerprint": f"sha256:{digest[::-1]}",
        "notBefore": objects.timestamp(age),
        "notAfter": objects.timestamp(age - timedelta(days=30)),
        "approvedAt": objects.timestamp(age),
        **approval,
    }
