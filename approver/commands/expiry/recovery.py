"""Says whether the approver would recover a node that lost its client certificate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from approver.advice.distributions.distribution import Distribution
from approver.advice.distributions.kubeadm import KUBEADM
from approver.advice.wording import word
from approver.commands.expiry.tokens import RecoveryToken, TokenState
from approver.commands.shared.distributions import find_distributions
from approver.commands.shared.recovery_obstacles import find_obstacle, step_to_recover
from approver.deployment.effective_config import DEFAULTS
from approver.history.format import Summary
from approver.kube.errors import KubeError
from approver.model.ban import Ban, ban_name
from approver.model.facts import Known, Unknown
from approver.model.fields import format_time
from approver.model.node import Node
from approver.model.policy import RecoveryMode
from approver.rules.checks import Check
from approver.rules.next_step import command
from approver.rules.questions import RecoveryPolicy
from approver.rules.reasons import Reason
from approver.snapshot.snapshot import Snapshot

# No request is ever held for these reasons, so they are no Reasons.
RECOVERY_OFF, WILL_NOT_ASK = "RecoveryOff", "KubeletWillNotAsk"
TOKEN_EXPIRES, POLICY_NOT_ENFORCED = "TokenExpires", "PolicyNotEnforced"

_CHECK_THE_HOST = "On its host, check that the kubelet's --bootstrap-kubeconfig exists, and works."
_RAISE_THE_LIFETIME = "Raise the chart's agent.tokenLifetime, and wait until the agents are ready."
_TURN_ON_THE_AGENT = (
    "Before the shutdown, set the chart's agent.enabled, which gives each worker a recovery token. "
    "Without it:"
)
_ANOTHER_IS_VALID = "Another client certificate in its name will still be valid"
_DUMP_THE_HOSTS = "Add the Machines to the dump, and pass the inventory with --inventory FILE."
_READ_THE_HOSTS = "Run this command as a user who may list Machines and read the inventory."


class Outlook(StrEnum):
    EXPECTED = "expected"  # Every check that can be made before the outage passes.
    BLOCKED = "blocked"
    UNKNOWN = "unknown"


class Obstacle(Struct, frozen=True, rename="camel"):
    reason: str  # Unverified if it is unknown whether there is one.
    detail: str
    next_step: str


class RecoveryForecast(Struct, frozen=True):
    result: Outlook
    obstacles: list[Obstacle]


@dataclass(frozen=True, slots=True)
class RecoveryForecaster:
    snapshot: Snapshot
    of_approver: list[Obstacle]
    of_policy: list[Obstacle]  # For a recovery by token.
    distributions: Mapping[str, Distribution | None]
    tokens: Mapping[str, RecoveryToken]
    bans: Mapping[str, Ban]

    @classmethod
    async def of(
        cls, snapshot: Snapshot, tokens: Mapping[str, RecoveryToken]
    ) -> "RecoveryForecaster":
        """The Nodes and the Machines must be loaded already."""
        pauses = [
            Obstacle(each.reason, "Approvals are paused", each.next_step)
            for each in (await snapshot.read_pauses()).active
        ]
        return cls(
            snapshot,
            [*_in_the_config(snapshot), *pauses],
            await _in_the_policy(snapshot),
            await find_distributions(snapshot, snapshot.state.nodes.all()),
            tokens,
            await snapshot.read_bans(),
        )

    def of_node(self, node: Node, history: Summary | None, until: float) -> RecoveryForecast:
        obstacles, token = list(self.of_approver), self.tokens.get(node.name)
        if ban_name(node.name) in self.bans:
            step = word(Reason.BANNED.step, node=node.name, cluster=self.snapshot.config.cluster)
            obstacles.append(Obstacle(Reason.BANNED, f"Node {node} is banned", step))
        if node.deleting:
            step = "If the node is to stay, let it join again before the shutdown."
            obstacles.append(Obstacle(Reason.NODE_GONE, f"Node {node} is being deleted", step))
        distribution = self.distributions.get(node.name)
        has_agent = token is not None and token.state is not TokenState.NONE
        if token and has_agent and (distribution is None or distribution.files_requests):
            obstacles += self._with_token(node, token, history, until)
        else:
            obstacles += self._without_token(node, token, history, until, bool(obstacles))
        if any(each.reason != Reason.UNVERIFIED for each in obstacles):
            return RecoveryForecast(Outlook.BLOCKED, obstacles)
        return RecoveryForecast(Outlook.UNKNOWN if obstacles else Outlook.EXPECTED, obstacles)

    def _with_token(
        self, node: Node, token: RecoveryToken, history: Summary | None, until: float
    ) -> Iterator[Obstacle]:
        yield from self.of_policy
        if token.valid_until is None:
            yield Obstacle(Reason.UNVERIFIED, token.detail, token.next_step)
        elif token.valid_until < format_time(until):
            detail = f"Its recovery token is sure to last only until {token.valid_until}"
            yield Obstacle(TOKEN_EXPIRES, detail, _RAISE_THE_LIFETIME)
        if check := find_obstacle(self.snapshot, node, by_token=True):
            yield self._from_check(check)
        if history and (history.client_expires or 0) > until:
            detail = f"{_ANOTHER_IS_VALID}, so it is held as CertificateValid if it asks before"
            step = self.snapshot.runnable(step_to_recover(Reason.CERTIFICATE_VALID))
            yield Obstacle(Reason.UNVERIFIED, f"{detail} that expires", step)

    def _without_token(
        self,
        node: Node,
        token: RecoveryToken | None,
        history: Summary | None,
        until: float,
        is_held: bool,
    ) -> list[Obstacle]:
        """The doubts are left out if something else holds it."""
        obstacles, runnable = [], self.snapshot.runnable
        if self.snapshot.config.policy.node_recovery.require_proof:
            detail = "nodeRecovery.requireProof is set, and it holds no recovery token"
            step = token.next_step if token else ""
            step = step or runnable(step_to_recover(Reason.NO_PROOF))
            obstacles.append(Obstacle(Reason.NO_PROOF, detail, step))
        if not node.deleting and (check := find_obstacle(self.snapshot, node)):
            obstacles.append(self._from_check(check))
        distribution = self.distributions.get(node.name)
        if distribution and distribution.way_back:
            detail = f"Under {distribution.name}, its kubelet will not ask for a new certificate"
            instead = _TURN_ON_THE_AGENT if distribution is KUBEADM and token is None else ""
            step = runnable(instead, distribution.way_back)
            obstacles.append(Obstacle(WILL_NOT_ASK, detail, step))
        if obstacles or is_held:
            return obstacles
        if distribution is None or distribution.is_managed:
            detail = "It is unknown whether its kubelet will ask for a new certificate"
            return [Obstacle(Reason.UNVERIFIED, detail, _CHECK_THE_HOST)]
        if doubt := _why_it_may_seem_alive(history, until):
            detail = f"{doubt}, so it is held as NodeAlive if its host still shows a certificate"
            return [
                Obstacle(Reason.UNVERIFIED, detail, runnable(step_to_recover(Reason.NODE_ALIVE)))
            ]
        return []

    def _from_check(self, check: Check) -> Obstacle:
        unread = _READ_THE_HOSTS if self.snapshot.live else _DUMP_THE_HOSTS
        remedy = unread if check.reason is Reason.UNVERIFIED else step_to_recover(check.reason)
        return Obstacle(check.reason, check.seen, self.snapshot.runnable(remedy))

    @property
    def assumptions(self) -> list[str]:
        config, states = self.snapshot.config, {each.state for each in self.tokens.values()}
        assumed, runs = [], "The approver is running."
        if TokenState.HELD in states:
            assumed.append(
                "The kubelet's --bootstrap-kubeconfig is the file that its agent writes."
            )
        if states != {TokenState.HELD} and not config.policy.node_recovery.require_proof:
            runs = "The approver is running, and can reach the kubelet's port."
            assumed += [
                "The credential in the kubelet's bootstrap kubeconfig still works.",
                "Its bootstrap identity is OpenShift's, or is listed in nodeClientCert.requesters.",
            ]
        if not config.runs_in_management_cluster:
            runs += " A node without a certificate starts only static pods."
            if config.deployment and not config.deployment.has_host_network:
                runs += " The approver also needs the pod network, which may be down then."
        return [*assumed, runs]


async def load_machines(snapshot: Snapshot) -> None:
    """The list may lag, but no node is called safe by it. If it fails, the outlook is unknown."""
    for informer in snapshot.listed_machines.informers.values() if snapshot.live else ():
        try:
            if informer.store.synced_at is None:  # A fleet's Clusters share one list.
                await informer.list_cached()
        except KubeError as error:
            informer.store.mark_stale(str(error))


def _why_it_may_seem_alive(history: Summary | None, until: float) -> str:
    if history is None or history.client is None:
        return "No history will show that its client certificate has expired"
    if (history.client_expires or history.client.expires) > until:
        return _ANOTHER_IS_VALID
    return ""


def _in_the_config(snapshot: Snapshot) -> list[Obstacle]:
    config, found = snapshot.config, []
    is_config_given = config.config_origin != DEFAULTS
    if config.is_config_missing or not (config.deployment or config.is_in_pod or is_config_given):
        step = "Pass the approver's namespace with -n, or its config with --config FILE."
        detail = "The approver's config is unknown, so recovery may be on or off"
        return [Obstacle(Reason.UNVERIFIED, detail, step)]
    if config.policy.node_recovery.mode is not RecoveryMode.GUARDED:
        step = snapshot.runnable(
            "Set nodeRecovery.mode to guarded. Or, when it happens, run:", command("recover")
        )
        found.append(Obstacle(RECOVERY_OFF, "nodeRecovery.mode is off", step))
    if config.policy.node_client_cert.disabled:
        reason = Reason.CLIENT_FLOW_DISABLED
        found.append(Obstacle(reason, "nodeClientCert.disabled is set", word(reason.step)))
    if config.dry_run:
        found.append(
            Obstacle(Reason.DRY_RUN, "The approver is a dry run", word(Reason.DRY_RUN.step))
        )
    if config.deployment and config.deployment.is_scaled_to_zero:
        detail = f"Deployment {config.deployment} is scaled to zero"
        found.append(Obstacle(Reason.UNVERIFIED, detail, "Scale it up before the shutdown."))
    return found


async def _in_the_policy(snapshot: Snapshot) -> list[Obstacle]:
    if (account := snapshot.config.policy.node_recovery.service_account) is None:
        return []
    match (await snapshot.cached_facts.fetch(RecoveryPolicy(account))).fact:
        case Known(str(why)) if why:
            step = snapshot.runnable("For the steps to restore it, run:", command("doctor"))
            return [Obstacle(POLICY_NOT_ENFORCED, why, step)]
        case Unknown(why):
            step = "Let this command read validatingadmissionpolicies and their bindings."
            return [Obstacle(Reason.UNVERIFIED, f"The tokens' policy was not checked: {why}", step)]
    return []
