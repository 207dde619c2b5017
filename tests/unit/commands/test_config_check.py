"""`config check`, of a config file and of the chart's values."""

import pytest
import yaml

from approver.commands.config.flags import Options
from approver.commands.config.helm_values import PRESET_CONFIGS
from approver.commands.config.run import run
from approver.errors import UserError
from manifests.render import CHART, MANIFESTS
from tests.support.site import inline_values


@pytest.fixture
def check(tmp_path, capsys):
    def output(text):
        (path := tmp_path / "file.yaml").write_text(text)
        assert run(Options(path)) == 0
        return capsys.readouterr()

    return output


def test_it_knows_what_each_preset_adds():
    presets = {path.stem: yaml.safe_load(path.read_text()) for path in CHART.glob("presets/*")}
    known = {name: yaml.safe_load(text) for name, text in PRESET_CONFIGS.items()}

    assert known == {name: preset["config"] for name, preset in presets.items()}
    assert yaml.safe_load((MANIFESTS / "trial-config.yaml").read_text()) == known["kubernetes"]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ("replicas: 1\nconfig:\n  servingPolicy:\n    names: ['(']", "line 4: servingPolicy.names"),
        ("config:\n  nodeRecovery:\n    settle: 11m", "line 3: nodeRecovery: settle must be"),
        ("config: {nodeRecover: {}}", "the nearest valid one is nodeRecovery"),
        ("config:", "line 1: expected keys"),
        ("config: {}\nconfig: {}", "line 2: config: given twice"),
        ("config: &self {nodeRecovery: *self}", "unknown key 'nodeRecovery'"),
        ("config: {[a]: b}", "expected a value, found a list"),
        ("preset: OpenShift", "preset: expected one of openshift"),
        ("preset: [openshift]", "preset: expected one of openshift"),
        ("preset: openshift\n<<: {config: {}}", "line 2: a merge key"),
        ("dryRun: true", "unknown key 'dryRun'"),
        ("preset: fleet\nclusterMonitoring:", "line 2: clusterMonitoring has no value.*remove"),
        ("preset: fleet\npodDisruptionBudget:", "line 2: podDisruptionBudget has no value"),
        ("config: {}\npodDisruptionBudget: {maxUnavailable: }", "maxUnavailable has no value"),
    ],
)
def test_a_fault_is_named_with_its_line(check, values, problem):
    with pytest.raises(UserError, match=problem):
        check(values)


@pytest.mark.parametrize("file", ["{}", "config: {}"], ids=["config", "values"])
@pytest.mark.parametrize("pattern", [r"w\d+\Z", r"w\d{,3}", "w[[:digit:]]+"])
def test_a_pattern_that_needs_a_rewrite_gets_one_that_passes(check, file, pattern):
    text = file.format(f"{{servingPolicy: {{names: ['{pattern}']}}}}")
    with pytest.raises(UserError, match="line 1: servingPolicy") as refusal:
        check(text)

    rewrite = str(refusal.value).partition("Write the pattern as ")[2]

    assert "is valid" in check(text.replace(f"'{pattern}'", rewrite)).out


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("inventory", "problem"),
    [
        ("hosts:\n- name: a\n\n- addresses:\n  - b\n  - '*'\n  name: c", "line 8: host c: '\\*'"),
        ("hosts:\n- name: a\n  name: b", "line 5: host a: name is given twice"),
        ("hosts: [{name: a}, {name: A.}]", "line 3: host a: the host is listed twice"),
        ("hosts: [{name: a, controlPlane: maybe}]", "line 3: .*must be true or false"),
        ("hosts: []\nhosts: []", "line 4: hosts.* given twice"),
        ("hosts: []\nsharedAddress: []", "line 4: unknown key 'sharedAddress'"),
        ("hosts:", r"write hosts: \[\]"),
        ("hosts: &self [*self]", "name or (an )?address"),
    ],
)
def test_an_inline_list_gets_the_controller_s_error_with_its_line(
    check, inventory, problem, as_text
):
    with pytest.raises(UserError, match=problem):
        check(inline_values(inventory, as_text=as_text))


def test_it_stops_at_aliases_that_multiply_a_small_file(check):
    host = f"&host {{name: &name {'a' * 200}, addresses: [{'*name, ' * 250}]}}"
    with pytest.raises(UserError, match="the list is over 1 MiB"):
        check(inline_values(f"hosts: [{host}{', *host' * 10_000}]"))


@pytest.mark.parametrize("text", ["", "{}", "nodeclientcert:", "servingPolicy: {names: [config]}"])
def test_a_config_file_gets_nothing_from_a_preset(check, text):
    output = check(text).out

    assert "Helm" not in output
    assert "nodeRecovery.mode: off" in output


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ("preset: kubernetes", "With the kubernetes preset"),
        ("{preset: '', config: {}}", "no preset. The kubernetes preset would also turn"),
        ("inventory: {hosts: [{name: a}]}", "It lists 1 host.\nIt names no preset.\n"),
        (
            "inventory: {existingConfigMap: a}",
            "ConfigMap a, which was not read.\nIt names no preset.\n",
        ),
        ("inventory: {hostPath: /a/b}", "the host's file /a/b, which was not read"),
    ],
)
def test_it_says_how_it_read_a_values_file(check, values, said):
    output = check(values).out

    assert said in output
    assert "nodeRecovery.mode: guarded" in output


def test_the_advice_for_bound_tokens_without_requesters_works(check):
    given = "nodeClientCert:\n  bindTokens: true\n"

    followed = check(given + "  " + check(given).err.partition("Add this to nodeClientCert: ")[2])

    assert followed.err == ""
    assert "[{username: system:bootstrap:*, groups: [system:bootstrappers]}]" in followed.out


@pytest.mark.parametrize(
    ("values", "account", "proof"),
    [
        ("agent: {enabled: true}", "machine-approver/machine-approver-recovery", "true"),
        ("agent: {enabled: yes}\nnamespace: own", "own/machine-approver-recovery", "true"),
        (
            "agent: {enabled: true}\nconfig: {nodeRecovery: {requireProof: false}}",
            "machine-approver/machine-approver-recovery",
            "false",
        ),
        ("agent: {enabled: false}", "not set", "false"),
        ("access: {}", "not set", "false"),
    ],
)
def test_it_shows_what_the_agent_adds(check, values, account, proof):
    said = check(values)

    assert f"nodeRecovery.serviceAccount: {account}" in said.out
    assert f"nodeRecovery.requireProof: {proof}" in said.out
    assert "No node can recover" not in said.err
