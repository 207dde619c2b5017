"""Checks that an approver is running, is configured to approve, and holds the Lease."""

import shlex
from collections.abc import AsyncIterator

from approver.advice.wording import word
from approver.commands.shared.checks.finding import Finding, fail, ok, unknown, warn
from approver.config.file import find_warnings
from approver.deployment.deployments import PROGRAM, Deployment
from approver.deployment.search import HOW_TO_FIND, HOW_TO_FIND_RELEASE
from approver.engine.state import INCUMBENT_CONFIG
from approver.rules.next_step import command
from approver.rules.reasons import Reason
from approver.snapshot.snapshot import Snapshot

_IF_THERE_IS_NONE = (
    "Kubernetes itself approves no serving request. Unless your distribution does, install the "
    "approver as in docs/install/README.md."
)
# kubectl's own READY column counts containers, and those of a dead node stay ready.
_POD_COLUMNS = (
    'POD:.metadata.name,READY:.status.conditions[?(@.type=="Ready")].status,NODE:.spec.nodeName'
)


async def check_deployment(snapshot: Snapshot) -> AsyncIterator[Finding]:
    config, deployment = snapshot.config, snapshot.config.deployment
    if config.is_in_pod:
        yield ok("This is the approver's pod, so the checks use its flags, config and credentials.")
    elif deployment is None and snapshot.objects.is_dump:
        yield unknown("The dump has no Deployment of the approver.", _IF_THERE_IS_NONE)
    elif not (config.lease_namespace or config.may_be_hidden):
        what = "a fleet" if config.fleet and not config.cluster else "this cluster"
        yield fail(
            f"No approver was found for {what}.", "The notes say what to pass.", _IF_THERE_IS_NONE
        )
    elif deployment is None:
        how_to_find = HOW_TO_FIND_RELEASE if config.fleet else HOW_TO_FIND
        step = f"{how_to_find} If there is no approver yet, install one."
        yield warn("No Deployment of the approver was found.", step)
    else:
        yield _check_replicas(snapshot, deployment)
    if config.config_error:
        yield fail(config.config_error, "Correct the config, or the approver will fail to restart.")
    if config.dry_run:
        yield warn("The approver approves nothing, because this is a dry run.", Reason.DRY_RUN.step)
    pauses = await snapshot.read_pauses()
    if deployment and pauses.paused is None:
        yield unknown("It is not known whether approvals are paused.")
    for pause in pauses.active:
        yield fail("Approvals are paused.", str(pause.next_step))
    for warning in config.pause_warnings:
        yield warn(warning)
    if config.policy.node_client_cert.disabled:
        yield warn("nodeClientCert.disabled is set, so no client certificate is approved.")
    if any(each.disables_clients for each in snapshot.state.incumbent_config.all()):
        name = f"{INCUMBENT_CONFIG.namespace}/{INCUMBENT_CONFIG.only}"
        yield warn(f"nodeClientCert.disabled is set in ConfigMap {name}, so no node can join.")
    if config.policy.node_serving_cert.disabled:
        yield warn("nodeServingCert.disabled is set, so no serving certificate is approved.")
    for warning in find_warnings(config.policy):
        yield warn(warning)


def _check_replicas(snapshot: Snapshot, deployment: Deployment) -> Finding:
    ready, wanted = deployment.ready_replicas, deployment.wanted_replicas
    if not ready:
        return _none_runs(snapshot, f"No replica of Deployment {deployment} is ready.")
    if ready >= wanted:  # A rollout can add a pod.
        return ok(f"Deployment {deployment} has {wanted} of {wanted} replicas ready.")
    pod = f"pod POD -n {deployment.namespace}"
    return warn(
        f"Deployment {deployment} has only {ready} of {wanted} replicas ready.",
        "During a rollout, wait for it to end. Otherwise find the pod that is not ready. If its "
        "node is down, bring the node back, or have the pod replaced with kubectl delete "
        f"{pod} --wait=false. For any other cause, read kubectl describe {pod}. "
        "To see the approver's pods, run:",
        commands=(_list_pods(deployment),),
    )


async def check_leader(snapshot: Snapshot) -> AsyncIterator[Finding]:
    leader = await snapshot.read_leader()
    if leader.state == "held":
        yield ok(f"Replica {leader.holder} holds Lease {leader.lease}.")
    elif leader.state == "off":
        yield ok("Leader election is off.")
    elif leader.state == "unknown":
        yield unknown(leader.detail)
    elif leader.state == "expired":
        summary = f"Lease {leader.lease} expired. {leader.holder} renewed it at {leader.renewed}."
        yield _none_runs(snapshot, summary)
    else:
        yield _none_runs(snapshot, f"No replica holds Lease {leader.lease}.")


def _none_runs(snapshot: Snapshot, summary: str) -> Finding:
    cluster = snapshot.config.cluster or ("NAMESPACE/NAME" if snapshot.config.fleet else "")
    by_hand = word(command("recover"), cluster=cluster)
    step = (
        f"Until an approver runs, {by_hand} can approve waiting nodes. "
        "To see the approver's pods, run:"
    )
    return fail(summary, step, commands=(_list_pods(snapshot.config.deployment),))


def _list_pods(deployment: Deployment | None) -> str:
    where = ["-n", deployment.namespace] if deployment else ["-A"]
    selector = deployment.pod_selector if deployment else f"app.kubernetes.io/name={PROGRAM}"
    output = f"custom-columns={_POD_COLUMNS}"
    return shlex.join(["kubectl", "get", "pods", *where, "-l", selector, "-o", output])
