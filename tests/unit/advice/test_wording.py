import re
from importlib import import_module
from pkgutil import walk_packages

import pytest

from approver import rules
from approver.advice.grouping import advice_fields, common_advice
from approver.advice.silent_kubelet import CHECK_ITS_KUBELET
from approver.advice.wording import NO_ADVICE, Advice, word, word_wait
from approver.rules.next_step import EXPLAIN, GET_CSR, NextStep, Placeholder, command, recover
from approver.rules.reasons import Reason
from approver.sandbox.objects import client_csr
from tests.support.world import World, machine


@pytest.mark.parametrize(
    ("name", "is_shown"), [("csr-1", True), ("a; rm -rf b", False), ("--all", False), ("", False)]
)
def test_a_name_is_printed_only_if_it_is_safe_to_paste(name, is_shown):
    advice = Advice(GET_CSR, Placeholder.NODE_USER, EXPLAIN, node=name, csr=name)
    csr, node = (name, name) if is_shown else ("CSR_NAME", "NODE")
    assert str(advice) == (
        f"kubectl get csr {csr} system:node:{node} machine-approver explain {node}"
    )


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([recover("NodeGone")], "machine-approver recover w1 --waive NodeGone --cluster ns/a"),
        ([command("doctor"), "or wait."], "machine-approver doctor --cluster ns/a or wait."),
        ([command("resume", "--fleet")], "machine-approver resume --fleet"),
        ([GET_CSR], "kubectl get csr CSR_NAME"),
        (["NODE machine-approver doctor"], "NODE machine-approver doctor"),
    ],
)
def test_only_the_approvers_commands_get_the_cluster(parts, text):
    assert word(*parts, node="w1", cluster="ns/a") == text


def test_no_usual_step_has_a_command_or_a_name_as_plain_text():
    for reason in Reason:
        text = str(Advice(reason.step, node="w1", csr="csr-1", cluster="ns/a"))
        assert "NODE" not in text
        assert "CSR_NAME" not in text
        assert text.count("machine-approver ") == text.count("--cluster ns/a")


def test_the_log_of_a_fleet_names_the_cluster(monkeypatch):
    world = World()
    monkeypatch.setattr(type(world.state), "fleet_cluster", "ns/a")
    world.add(machine(), age=10**6)
    world.add(client_csr("w1"))
    [wait] = world.decide().waits
    assert word_wait(wait).endswith("recover w1 --waive OutsideWindow --cluster ns/a")


def recovers(node, cluster=""):
    return Advice(recover(), node=node, cluster=cluster)


@pytest.mark.parametrize(
    ("of_nodes", "ending"),
    [
        ([recovers("a.example"), recovers("a.example")], "recover a.example"),
        ([recovers("a.example"), recovers("b")], "recover NODE"),
        ([recovers("a", "ns/a"), recovers("b", "ns/a")], "recover NODE --cluster ns/a"),
        ([recovers("a", "ns/a"), recovers("b", "ns/b")], "recover NODE --cluster NAMESPACE/NAME"),
        ([recovers("a", "ns/a"), Advice("Wait.", cluster="ns/a")], "explain NODE --cluster ns/a"),
    ],
)
def test_nodes_share_advice_only_if_it_differs_in_nothing_but_names(of_nodes, ending):
    assert str(common_advice(of_nodes)).endswith(ending)


def test_each_reason_and_each_other_step_is_printed_once():
    rows = [
        ("NodeExists", recovers("a")),
        ("NodeExists", Advice(CHECK_ITS_KUBELET)),
        ("NodeExists", recovers("b")),
        ("", Advice("Wait.")),
        ("", Advice("Wait.")),
        ("Settling", NO_ADVICE),
    ]
    assert [text for _, text in advice_fields(rows)] == [
        "NodeExists: machine-approver recover NODE",
        f"NodeExists: {word(CHECK_ITS_KUBELET)}",
        "Wait.",
    ]


def test_no_step_resets_a_host_without_speaking_of_etcd():
    modules = (
        import_module(each.name) for each in walk_packages(rules.__path__, "approver.rules.")
    )
    steps = [each for module in modules for each in vars(module).values()]
    steps += [each.step for each in Reason]
    texts = {str(Advice(each)) for each in steps if isinstance(each, str | NextStep)}

    resets = [each for each in texts if re.search(r"(?<!was )\breset\b", each)]

    assert len(resets) > 5
    assert [each for each in resets if "etcd" not in each] == []
