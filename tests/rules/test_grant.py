import pytest

from approver.rules import decide
from approver.rules.checks import Check
from approver.rules.reasons import Reason
from approver.rules.verdict import Path, RuleResult, conclude
from approver.sandbox.objects import client_csr, serving_csr

PASSED = Check(True, Reason.NO_MACHINE, "a Machine", "one")
FAILED = Check(False, Reason.NO_MACHINE, "a Machine", "none")


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (RuleResult(Path.JOIN, []), "Unverified"),
        (RuleResult(Path.JOIN, [PASSED]), "Unverified"),
        (conclude(Path.JOIN, []), "Unverified"),
        (conclude(Path.JOIN, [PASSED, FAILED]), "NoMachine"),
        (conclude(Path.JOIN, [PASSED]).after([FAILED]), "NoMachine"),
        (conclude(Path.JOIN, [PASSED]), "Approved"),
    ],
)
@pytest.mark.parametrize("csr", [client_csr("w1"), serving_csr("w1", ["w1"])])
def test_only_a_rule_that_ran_to_its_end_approves(world, monkeypatch, csr, result, reason):
    for rule in ("judge_client", "judge_serving"):
        monkeypatch.setattr(decide, rule, lambda *_: result)
    assert world.reason(world.add(csr)) == reason
