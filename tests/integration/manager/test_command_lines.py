"""The command lines of the incumbent's Deployments, and how a bad start reads."""

import json

import pytest

from approver.config.file import OPTIONAL_CONFIG
from approver.sandbox import rights
from approver.sandbox.objects import MACHINE_NAMESPACE, client_csr
from approver.sandbox.resources import CAPI_MACHINES_V1BETA1, MACHINES
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import join

COMMON = """--config={config} -v=2 --logtostderr --leader-elect=true
    --leader-elect-lease-duration=137s --leader-elect-renew-deadline=107s
    --leader-elect-retry-period=26s
    --leader-elect-resource-namespace=openshift-cluster-machine-approver
    --max-concurrent-reconciles=10"""
OPENSHIFT = f"{COMMON} --api-group-version=machine.openshift.io/v1beta1"
SECOND = f"""{COMMON} --leader-elect-resource-name=capi-cluster-machine-approver-leader
    --api-group-version=cluster.x-k8s.io/v1beta1 --disable-status-controller=true
    --metrics-bind-address=127.0.0.1:{{port}}"""
HYPERSHIFT = f"""--config={{config}} -v=3 --logtostderr --apigroup=cluster.x-k8s.io
    --workload-cluster-kubeconfig={{kubeconfig}} --disable-status-controller
    --machine-namespace={MACHINE_NAMESPACE} --tls-min-version=VersionTLS12
    --tls-cipher-suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"""


@pytest.mark.parametrize(
    ("line", "api"),
    [(OPENSHIFT, MACHINES), (SECOND, CAPI_MACHINES_V1BETA1), (HYPERSHIFT, CAPI_MACHINES_V1BETA1)],
    ids=["OpenShift", "OpenShift's second", "HyperShift"],
)
async def test_the_incumbents_command_lines(cluster, start_approver, line, api):
    await cluster.install(api)
    kubeconfig, port = await cluster.kubeconfig(), cluster.plane.workspace.reserve_port()
    flags = line.format(config=OPTIONAL_CONFIG, kubeconfig=kubeconfig, port=port).split()
    env = {"KUBECONFIG": str(kubeconfig)}
    approver = await start_approver(*flags, env=env, bare=True, ready=False)
    await cluster.approved(await join(cluster, api=api))
    assert await approver.terminate() == 0
    assert " INFO    approved node=w1 kind=client " in approver.output()
    assert "ERROR" not in approver.output()


async def test_a_context_picks_the_cluster(cluster, start_approver):
    kubeconfig = await cluster.kubeconfig()
    kubeconfig.write_text(json.dumps(json.loads(kubeconfig.read_text()) | {"current-context": "x"}))
    flags = f"--kubeconfig={kubeconfig}", "--context=sandbox", "--leader-elect=false"
    await start_approver(*flags, bare=True)
    await cluster.approved(await join(cluster))


async def test_text_from_a_request_stays_text_in_the_log(cluster, start_approver):
    approver = await start_approver("--log-format=text")
    await cluster.create(client_csr("\x1b[2J\nERROR forged\u202e\x9b", name="a b=\x1b"))
    await eventually(lambda: "BadSubject" in approver.output())
    assert all(line.isascii() and line.isprintable() for line in approver.output().splitlines())
    assert "\nERROR" not in approver.output()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("", "it is empty"),
        ("a: [", "while parsing"),
        ("- a list", "cannot use kubeconfig"),
        (
            "{current-context: c, contexts: [{name: c, context: {user: u, cluster: k}}],"
            " users: [{name: u, token: s3cret}]}",
            "no cluster named 'k'",
        ),
    ],
)
async def test_an_unusable_kubeconfig_is_one_line(start_approver, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "kubeconfig").write_text(content)
    approver = await start_approver(kubeconfig=tmp_path / "kubeconfig", ready=False)
    assert await approver.exited() == 1
    [line] = approver.output().splitlines()
    assert cause in line
    assert "s3cret" not in line


async def test_a_mistyped_config_path_is_one_line(start_approver, tmp_path):
    approver = await start_approver(f"--config={tmp_path}/confg.yaml", ready=False)
    await eventually(lambda: approver.exit_code == 1, "the approver to exit")
    assert approver.output() == f"machine-approver: {tmp_path}/confg.yaml: no such file\n"


async def test_outside_a_pod_it_asks_for_a_kubeconfig(start_approver):
    approver = await start_approver("run", bare=True, ready=False)
    assert await approver.exited() == 1
    [line] = approver.output().splitlines()
    assert line.endswith("pass --kubeconfig or set KUBECONFIG")


async def test_an_unreachable_server_is_one_line_and_a_state_to_wait_in(cluster, start_approver):
    url = f"https://127.0.0.1:{cluster.plane.workspace.reserve_port()}"
    approver = await start_approver(kubeconfig=await cluster.kubeconfig(url=url), ready=False)
    record = await approver.logged(event="trouble")
    assert record["problem"].startswith(f"cannot reach the API server at {url}")
    await consistently(lambda: len(approver.records(level="error")) == 1)
    assert [(await approver.get(path))[0] for path in ("/healthz", "/readyz")] == [200, 503]


async def test_a_missing_right_is_one_line_and_holds_joins_until_it_is_granted(
    cluster, start_approver
):
    await cluster.rights.revoke(rights.READ_NODES)
    approver = await start_approver(ready=False)
    request = await join(cluster)
    await approver.logged(event="waiting", reason="Unverified")
    assert await approver.get("/readyz") == (503, "not fresh: nodes\n")
    await cluster.rights.grant(rights.READ_NODES)
    await cluster.approved(request)
    [record] = approver.records(level="error")
    assert 'cannot list resource "nodes"' in record["problem"]
    assert "grant that permission" in record["problem"]
