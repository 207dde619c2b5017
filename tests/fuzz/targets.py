"""What must hold for any bytes, for each parser that we wrote. Each has inputs to start from."""

import asyncio
import json
import math
from base64 import b64encode
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from approver.cli import status
from approver.cli.explain_view import show_explanation
from approver.cli.flags import Parser
from approver.cli.output import print_data
from approver.cli.setup import setup_options
from approver.cli.status_view import StatusView
from approver.commands.dump_context import open_dump
from approver.commands.explain import explain
from approver.commands.status import find_status
from approver.config import ConfigError, describe, parse_config
from approver.engine.state import ClusterState
from approver.errors import UserError
from approver.hosts.machines import MachineScope, MachineSource
from approver.kube.decoding import decode
from approver.kube.errors import KubeError
from approver.model.duration import parse_duration
from approver.model.facts import Now
from approver.model.policy import NodeRecovery, Policy, RecoveryMode, ServingPolicy
from approver.model.request import read_request
from approver.rules.decide import decide
from approver.rules.shape import check_shape
from approver.sandbox import objects
from tests import odd_requests as odd
from tests.commands.deployments import openshifts
from tests.fuzz.mutators import change_der, change_json
from tests.test_config import EVERY_KEY

SEPARATOR = b"\xfe\xfe"
EVERYTHING_ON = Policy(
    node_recovery=NodeRecovery(RecoveryMode.GUARDED), serving_policy=ServingPolicy(resolve_dns=True)
)


def signed_request(data):
    """The bytes are the subject's RDNs and the attributes, so that the signature can be good."""
    *rdns, attributes = data.split(SEPARATOR)
    return objects.serving_csr("w1", [], pem=odd.pem(subject=rdns, attributes=[attributes]))


def csr(data):
    """Returns the names that we would go on to judge, for the real signer to confirm."""
    read_request({"metadata": {}, "spec": _SPEC | {"request": b64encode(data).decode()}})
    request = read_request(signed_request(data))
    return request.content.names if all(check.passed for check in check_shape(request)) else None


def watch(data):
    """Any stream is refused as a KubeError, or leaves stores on which every node can be decided."""
    machines = MachineSource(MachineScope())
    state = ClusterState([machines], lambda: Now(1_800_000_000, 0), keep_abandoned=True)
    reflectors = list((state.reflectors | machines.reflectors).values())
    for line in data.split(b"\n"):
        with suppress(KubeError):
            event = decode(line)
            for reflector in reflectors:
                reflector.apply(event)
    for reflector in reflectors:
        reflector.store.mark_synced(0, math.inf)
    for name in state.requests.terms("node"):
        decide(state.view(name, lambda _: None, 0), EVERYTHING_ON, state.now())


def dump(data):
    """Any file is refused with a message, or `status` and `explain` can show what it holds."""

    async def look(path):
        async with open_dump([path], None, setup_options(_DEFAULT_FLAGS)) as context:
            StatusView("wide", is_dump=True).show(found := await find_status(context))
            explanation = await explain(context, "w1")
        show_explanation(explanation, wide=True, is_dump=True)
        print_data([found, explanation], "json")

    with NamedTemporaryFile() as file, suppress(UserError), redirect_stdout(StringIO()):
        Path(file.name).write_bytes(data)
        asyncio.run(look(Path(file.name)))


def config(data):
    with suppress(ConfigError):
        list(describe(parse_config(data, "fuzz") or Policy()))


def duration(data):
    with suppress(ValueError):
        assert 0 <= parse_duration(data.decode(errors="replace")) < math.inf


def _change_request(data, random, change_bytes):
    parts = data.split(SEPARATOR)
    index = random.choice([random.randrange(len(parts)), -1])
    changed = change_der(parts[index], random, change_bytes)
    if index >= 0 and random.random() < 0.3:
        parts.insert(random.randrange(len(parts)), changed)
    else:
        parts[index] = changed
    return SEPARATOR.join(parts)


MUTATORS = {csr: _change_request, watch: change_json, dump: change_json}

status.add_arguments(_parser := Parser())
_DEFAULT_FLAGS = _parser.parse_words([])
_SPEC = objects.serving_csr("w1", ["w1"])["spec"]
_ADDRESSES = objects.host_addresses("w1", "127.1.0.1")
_APPROVED = {"conditions": [{"type": "Approved", "lastUpdateTime": "2027-01-15T08:00:00Z"}]}
_OBJECTS = [
    obj
    | {
        "metadata": obj["metadata"]
        | {"uid": obj["kind"], "creationTimestamp": "2027-01-15T08:00:00Z"}
    }
    for obj in (
        objects.machine("w1", _ADDRESSES, node_ref="w1"),
        objects.node("w1", _ADDRESSES, ready="Unknown", kubelet_port=1),
        objects.client_csr("w1"),
        objects.serving_csr("w1", ["w1", "127.1.0.2"]),
        objects.client_csr("w1") | {"status": _APPROVED},
    )
]
_DEPLOYED = openshifts("nodeRecovery: {mode: guarded}\nservingPolicy: {supplementMachines: true}")
_EVENTS = [json.dumps({"type": "ADDED", "object": obj}).encode() for obj in _OBJECTS]
_SANS = odd.san(
    odd.dns("w1"), odd.dns("W1.example"), odd.ip("127.1.0.1"), odd.ip("::ffff:127.1.0.2")
)
_UNIT = odd.sequence(odd.oid("55040b"), odd.tlv(odd.UTF8, b"unit"))

TARGETS = {
    csr: [
        SEPARATOR.join([odd.NODES, odd.cn("w1"), odd.attribute([odd.GOOD_SAN])]),
        SEPARATOR.join([odd.NODES, _UNIT, odd.cn("w1", odd.UTF8), odd.attribute([_SANS])]),
        odd.pem(),
    ],
    watch: [*_EVENTS, b"\n".join(_EVENTS), b'{"type": "ADDED"}'],
    dump: [
        json.dumps({"apiVersion": "v1", "kind": "List", "items": _OBJECTS + _DEPLOYED}).encode(),
        "---\n".join(yaml.dump(json.loads(json.dumps(obj))) for obj in _OBJECTS).encode(),
    ],
    config: [EVERY_KEY.encode(), b'{"nodeClientCert": {"disabled": true}}', b"a: &x [*x]\n---\n"],
    duration: [b"1h30m", b"+.5s", b"0"],
}
