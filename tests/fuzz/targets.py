"""What must hold for any bytes, for each parser that we wrote. Each has inputs to start from."""

import json
import math
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from approver.cluster.state import ClusterState, MachineScope
from approver.config import ConfigError, describe, parse_config
from approver.errors import UserError
from approver.kube.decoding import decode
from approver.kube.errors import KubeError
from approver.model.duration import parse_duration
from approver.model.facts import Now
from approver.model.policy import Policy, Recovery, RecoveryMode, ServingPolicy
from approver.model.request import read_request
from approver.ops.dump import Dump
from approver.rules.decide import decide
from approver.rules.shape import check_shape
from approver.sandbox import objects
from tests import odd_requests as odd
from tests.test_config import EVERY_KEY

SEPARATOR = b"\xfe\xfe"
EVERYTHING_ON = Policy(
    node_recovery=Recovery(RecoveryMode.GUARDED), serving_policy=ServingPolicy(resolve_dns=True)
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
    state = ClusterState(MachineScope(), lambda: Now(1_800_000_000, 0), keep_abandoned=True)
    mirrors = list(state.mirrors().values())
    for line in data.split(b"\n"):
        for mirror in mirrors:
            with suppress(KubeError):
                mirror.apply(decode(line))
    for mirror in mirrors:
        mirror.store.trust(0, math.inf)
    _decide_all(state)


def dump(data):
    with NamedTemporaryFile() as file, suppress(UserError):
        Path(file.name).write_bytes(data)
        read = Dump([Path(file.name)], ())
        _decide_all(read.state(MachineScope(), read.taken_at()))


def _decide_all(state):
    for name in state.requests.terms("node"):
        decide(state.view(name, lambda _: None, 0), EVERYTHING_ON, state.now())


def config(data):
    with suppress(ConfigError):
        list(describe(parse_config(data, "fuzz") or Policy()))


def duration(data):
    with suppress(ValueError):
        assert 0 <= parse_duration(data.decode(errors="replace")) < math.inf


_SPEC = objects.serving_csr("w1", ["w1"])["spec"]
_ADDRESSES = objects.host_addresses("w1", "127.1.0.1")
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
        objects.serving_csr("w1", ["w1"]),
    )
]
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
        json.dumps({"apiVersion": "v1", "kind": "List", "items": _OBJECTS}).encode(),
        "---\n".join(yaml.dump(json.loads(json.dumps(obj))) for obj in _OBJECTS).encode(),
    ],
    config: [EVERY_KEY.encode(), b'{"nodeClientCert": {"disabled": true}}', b"a: &x [*x]\n---\n"],
    duration: [b"1h30m", b"+.5s", b"0"],
}
