"""`expiry --from`, and what recovery tokens change in its answer."""

import json

import pytest

from approver.commands.expiry.tokens import token_of
from approver.model.ban import BAN_LABELS, ban_name
from approver.model.node import Node
from approver.sandbox.admission import recovery_policy
from approver.sandbox.resources import POLICIES, manifest
from approver.sandbox.rights import NAMESPACE
from tests.support import dumps
from tests.support.controller import ONE_DAY, A, B, old_machine
from tests.support.deployments import ours
from tests.support.history import (
    DAY,
    NOW,
    WITH_TOKENS,
    agent_daemon_set,
    agent_pod,
    entry,
    history,
    in_days,
    live_node,
)

run, dump = dumps.run, dumps.dump


def kubeadm_node(name="w1", ip=A, **options):
    node = live_node(name, ip, **options)
    node["metadata"]["annotations"] = {"kubeadm.alpha.kubernetes.io/cri-socket": "unix:///run/cri"}
    return node


@pytest.fixture
def expiry(run, dump, config_flag):
    def read(objs, *words, config="nodeRecovery: {mode: guarded}"):
        flags = dump(objs), config_flag(config), f"-n={NAMESPACE}", f"--at={in_days(0)}"
        code, out, err = run("expiry", *flags, *words)
        return code, json.loads(out) if "-o=json" in words else " ".join((out + err).split())

    return read


def test_a_dumps_histories_say_which_nodes_are_lost_or_unknown(expiry):
    nodes = [kubeadm_node(name) for name in ("lost", "safe", "new", "copy")]
    elsewhere = history("new", entry("a"), cluster=f"{NAMESPACE}/east"), history("copy", entry("a"))
    elsewhere[1]["metadata"]["namespace"] = "backup"
    objs = [*nodes, history("safe", entry("a")), history("lost", entry("a", 1, 9)), *elsewhere]

    code, answer = expiry(objs, "--until=14d", "-o=json")

    assert code == 3
    assert [(each["node"], each["state"], each["clientExpires"]) for each in answer["nodes"]] == [
        ("lost", "lost", in_days(9)),
        ("safe", "safe", in_days(29)),
        ("copy", "unknown", None),
        ("new", "unknown", None),
    ]
    assert {each["recoveryToken"] for each in answer["nodes"]} == {None}


def test_a_certificate_that_is_older_than_its_node_counts_with_a_note(expiry):
    objs = [kubeadm_node(age=ONE_DAY), history("w1", entry("a", days_ago=10))]

    code, text = expiry(objs, "--until=14d")

    assert code == 0
    assert f"at {in_days(29)}" in text
    assert "w1: Its certificate is older than its Node" in text


@pytest.mark.parametrize(
    ("objs", "fix"),
    [
        ([kubeadm_node()], f"kubectl get nodecertificatehistories -n {NAMESPACE} -o yaml"),
        ([history("w1", entry("a"))], "kubectl get"),
    ],
)
def test_a_dump_that_lacks_the_histories_or_the_nodes_is_refused(expiry, objs, fix):
    code, text = expiry(objs)

    assert code == 1
    assert fix in text


@pytest.mark.parametrize(
    ("namespaces", "others", "code", "expected"),
    [
        ([], [], 1, "run: kubectl get nodecertificatehistories -A -o yaml > histories.yaml"),
        (["platform"], [], 0, "in namespace platform"),
        (["platform"], [history("w1", cluster="team/east")], 0, "in namespace platform"),
        (["platform", "backup"], [], 1, "Pass that namespace with -n."),
        (["backup"], ours(), 3, "in namespace machine-approver"),
    ],
)
def test_without_the_approver_in_a_dump_its_histories_show_their_namespace(
    run, dump, namespaces, others, code, expected
):
    histories = [history("w1", entry("a")) for _ in namespaces]
    for each, namespace in zip(histories, namespaces, strict=True):
        each["metadata"]["namespace"] = namespace
    objs = [kubeadm_node(), *histories, *others]

    found, out, err = run("expiry", dump(objs), f"--at={in_days(0)}", "--until=14d")

    assert expected in " ".join((out + err).split())
    assert found == code


POLICY, BINDING = recovery_policy(NAMESPACE)
BAN = manifest(POLICIES, ban_name("w1"))
BAN["metadata"]["labels"] = BAN_LABELS
POD = agent_pod("w1", creationTimestamp=in_days(-9))
USUAL = {
    "node": kubeadm_node(),
    "history": history("w1", entry("a", 1, 5)),
    "daemon set": agent_daemon_set(),
    "pod": POD,
    "policy": POLICY,
    "binding": BINDING,
}
TWO_CERTIFICATES = history("w1", entry("a", 2, 5), entry("b", 1, 99, requester="x"))


@pytest.mark.parametrize(
    ("changes", "until", "state", "forecast"),
    [
        ({}, "27d", "held", ["expected"]),
        ({}, "29d", "held", ["blocked", "TokenExpires"]),
        ({"pod": agent_pod("w1", ready="False")}, "6d", "unknown", ["unknown", "Unverified"]),
        ({"daemon set": None}, "6d", "unknown", ["unknown", "Unverified"]),
        (
            {"pod": agent_pod("w2")},
            "6d",
            "none",
            ["blocked", "NoProof", "NoMachine", "KubeletWillNotAsk"],
        ),
        (
            {"binding": BINDING | {"spec": {}}},
            "6d",
            "held",
            ["blocked", "PolicyNotEnforced"],
        ),
        ({"binding": None}, "6d", "held", ["unknown", "Unverified"]),
        ({"ban": BAN}, "6d", "held", ["blocked", "Banned"]),
        ({"history": TWO_CERTIFICATES}, "6d", "held", ["unknown", "Unverified"]),
        (
            {"node": kubeadm_node(provider_id="a"), "machine": old_machine(ip=B, provider_id="b")},
            "6d",
            "held",
            ["blocked", "IdentityMismatch"],
        ),
    ],
)
def test_a_token_brings_a_kubeadm_node_back(expiry, changes, until, state, forecast):
    objs = [each for each in (USUAL | changes).values() if each]

    _, answer = expiry(objs, f"--until={until}", "-o=json", config=WITH_TOKENS)

    [node] = answer["nodes"]
    obstacles = node["recovery"]["obstacles"]
    assert node["recoveryToken"]["state"] == state
    assert [node["recovery"]["result"], *(each["reason"] for each in obstacles)] == forecast
    assert all(each["nextStep"] for each in obstacles)


def test_the_text_says_who_holds_a_token_even_if_no_node_is_lost(expiry):
    others = kubeadm_node("w2", B), history("w2", entry("a"))

    _, text = expiry([*USUAL.values(), *others], config=WITH_TOKENS)

    assert f"held by 1 of 2 nodes, at least until {in_days(28)}" in text
    assert "w2: No agent runs there" in text


@pytest.mark.parametrize(
    ("node_age", "heard", "account_age", "days_left"),
    [
        (99, 0, 99, 28),
        (99, -5, 99, 28),  # The kubelet's clock is ahead.
        (99, 5, 99, 23),
        (1, 0, 99, None),  # The pod has outlived an earlier Node.
        (99, 0, 1, None),
        (99, 0, 3, 28),  # The agent has renewed since.
    ],
)
def test_a_token_counts_from_the_last_heartbeat(node_age, heard, account_age, days_left):
    times = {"created": NOW - node_age * DAY, "heartbeat": NOW - heard * DAY}
    node = Node(name="w1", uid="", version="", **times)

    token = token_of(node, POD, NOW - account_age * DAY, NOW)

    assert token.valid_until == (days_left and in_days(days_left))
