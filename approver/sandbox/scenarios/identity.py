"""A replay in which hosts join and recover by token, and one is banned.

`token create`, `agent` and `ban` are the real commands. No token leaves this module.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import orjson

from approver.sandbox import objects, pki, rights
from approver.sandbox.agent import SERVICE_ACCOUNT, Agent
from approver.sandbox.api import ApiError
from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.kubelet import Bootstrap, LastingKubelet, Timing
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.resources import MACHINES, POLICIES, Object, name_of
from approver.sandbox.scenarios.impostors import Impostor, ImpostorOutcome
from approver.sandbox.scenarios.script import OnProgress, Progress, Report, Script, seconds
from approver.sandbox.scenarios.tracking import StalledError, Tally, Tracker, replaying
from approver.sandbox.slot import OUR_FLAGS, Approver, run_command
from approver.sandbox.waiting import eventually, for_each, in_background

LIFETIME = 15
MIN_SILENCE = 10
PATIENCE = 60
TIMING = Timing(retry_gaps=(1, 2), lease_every=1, status_every=5)
CONFIG = {
    "nodeClientCert": {
        "hostTokens": True,
        "requireProof": True,
        "requesters": [{"username": "system:bootstrap:*", "groups": ["system:bootstrappers"]}],
    },
    "nodeRecovery": {
        "mode": "guarded",
        "serviceAccount": SERVICE_ACCOUNT,
        "requireProof": True,
        "minSilence": f"{MIN_SILENCE}s",
    },
    "servingPolicy": {},
}


def script(nodes: int) -> Script:
    title = "Proof of identity: a join by token, a recovery and a ban"
    story = (
        "Each host joins with a token from `token create`, and `agent` stores another.",
        f"The hosts are switched off until their certificates of {LIFETIME} s expire.",
        f"They recover by token, with minSilence {MIN_SILENCE}s instead of 30m.",
        "A thief has copied the first host's disk, so `ban` shuts that node out.",
    )
    steps = {
        "host_tokens": ("Host tokens created", nodes),
        "joined": ("Nodes joined", nodes),
        "recovery_tokens": ("Recovery tokens stored", nodes),
        "expired": ("Expired while switched off", nodes),
        "recovered": ("Nodes recovered", nodes),
        "banned": ("Nodes banned", 1),
    }
    success = "Every node joined and returned by token, and no impostor got in."
    return Script(title, story, steps, success, replay, starts_own_signer=True, single_ca=True)


async def replay(plane: ControlPlane, nodes: int, on_progress: OnProgress) -> Report:
    async with Cluster.on(plane) as cluster, Bootstrap.on(plane) as bootstrap:
        await cluster.uninstall(MACHINES)
        await cluster.credentials.allow_bootstrap_tokens()
        await cluster.credentials.allow_recovery_tokens()
        optional = (rights.READ_NODE_LEASES, *rights.READ_ADMISSION, *rights.GET_API_NAMES)
        await cluster.rights.grant(*optional)
        plane.start_signer(lifetime=timedelta(seconds=LIFETIME))
        config = f"--config={plane.workspace.write('config.yaml', orjson.dumps(CONFIG))}"
        approver = Approver(plane.workspace, await cluster.kubeconfig(), (*OUR_FLAGS, config))
        story = _Story(cluster, bootstrap, approver, config, nodes, on_progress)
        with replaying(plane, approver), bootstrap.requests.listen(story.tally.on_change):
            try:
                return await story.tell()
            except StalledError as error:
                raise SandboxError(str(error)) from None


class _Story:
    def __init__(
        self,
        cluster: Cluster,
        bootstrap: Bootstrap,
        approver: Approver,
        config_flag: str,
        nodes: int,
        on_progress: OnProgress,
    ) -> None:
        self.tally = Tally()
        self._cluster, self._bootstrap, self._approver = cluster, bootstrap, approver
        self._flags = (config_flag, f"--kubeconfig={cluster.plane.kubeconfig()}", "--yes")
        self._tracker = Tracker(cluster.plane, approver, self._progress, on_progress, PATIENCE)
        self._ips = {f"worker-{index}": ip for index, ip in enumerate(unused_ips(nodes))}
        self._host_tokens: dict[str, str] = {}
        self._recovery_tokens: dict[str, str] = {}
        self._joiners: list[LastingKubelet] = []
        self._returners: list[LastingKubelet] = []
        self._banned = 0
        self._attempts: list[tuple[str, Object | None, str | None]] = []

    async def tell(self) -> Report:
        stolen, victim = "worker-0", "worker-1"
        await for_each(self._ips, self._create_token, in_flight=4)
        await self._approver.ready()
        shared = await self._cluster.credentials.bootstrap_token()
        host_token = self._host_tokens[stolen]
        await self._attempt("Joins with a shared bootstrap token", shared, victim)
        await self._attempt("Uses a host token for another name", host_token, "db-0")

        async with self._running(self._joiners, self._host_tokens) as longest_join:
            await self._attempt("Uses a host token a second time", host_token, stolen)
            await for_each(self._ips, self._run_agent, in_flight=4)
        self._cluster.plane.start_signer(node_lifecycle=True, node_grace=MIN_SILENCE / 2)
        await self._tracker.until(lambda: self._progress()["expired"] == len(self._ips))
        recovery_token = self._recovery_tokens[stolen]
        await self._attempt("Uses a recovery token for another name", recovery_token, victim)

        async with self._running(self._returners, self._recovery_tokens) as longest_recovery:
            await self._attempt("Recovers a copy of a running node", recovery_token, stolen)
            await self._command("ban", stolen, "--note=The disk was copied.")
            self._banned = 1
            certificate = self._returners[0].client_credential
            assert certificate
            await self._attempt("Renews a banned node's certificate", certificate, stolen)
            await self._attempt("Uses a banned node's recovery token", recovery_token, stolen)
            await self._attempt("Asks for a banned name", shared, stolen)
            await self._tracker.until(lambda: True)
        return self._report(longest_join, longest_recovery)

    def _report(self, longest_join: float, longest_recovery: float) -> Report:
        nodes = len(self._ips)
        joined = self._proven(self._joiners, "host-token")
        recovered = self._proven(self._returners, "recovery-token")
        figures = {
            "Joins approved for a host token": f"{joined:,} of {nodes:,}",
            "Kubelets' start to last join": seconds(longest_join),
            "Recoveries approved for a token": f"{recovered:,} of {nodes:,}",
            "Kubelets' start to last recovery": seconds(longest_recovery),
        }
        failures = {
            "nodes that did not join by token": nodes - joined,
            "nodes that did not recover by token": nodes - recovered,
        }
        impostors = [
            ImpostorOutcome(attempt, bool(request and self._is_approved(request)), reason)
            for attempt, request, reason in self._attempts
        ]
        return Report(figures, impostors, failures, stall=None)

    async def _create_token(self, name: str) -> None:
        token = orjson.loads(await self._command("token", "create", name, "-o", "json"))["token"]
        self._host_tokens[name] = await self._cluster.credentials.accepted(token)

    async def _run_agent(self, name: str) -> None:
        agent = await Agent.on(self._cluster, await self._cluster.get(objects.node(name)))
        await run_command(self._cluster.plane.workspace, *agent.words, "--once")
        self._recovery_tokens[name] = agent.recovery_token()

    async def _command(self, *words: str) -> bytes:
        return await run_command(self._cluster.plane.workspace, *words, *self._flags)

    @asynccontextmanager
    async def _running(
        self, kubelets: list[LastingKubelet], tokens: dict[str, str]
    ) -> AsyncIterator[float]:
        """The hosts are on, and have both certificates. Yields the longest wait for the first."""
        kubelets += (
            LastingKubelet(self._bootstrap, name, ip, timing=TIMING, token=tokens[name])
            for name, ip in self._ips.items()
        )
        began = time.monotonic()
        async with in_background(*(each.run() for each in kubelets)):
            await self._tracker.until(lambda: all(each.serving_credential for each in kubelets))
            granted = (name_of(each.client_requests[-1]) for each in kubelets)
            yield max(self.tally.approved_at[name] for name in granted) - began

    async def _attempt(self, attempt: str, credential: str | pki.Credential, name: str) -> None:
        """Its request is left pending, to show that it keeps no host out."""
        try:
            request = await self._cluster.file_with(credential, objects.client_csr(name))
        except ApiError as error:
            if POLICIES.kind not in str(error):
                raise
            self._attempts.append((attempt, None, "the API server refuses it"))
            return
        impostor = Impostor(attempt, request)
        await eventually(
            lambda: impostor.reason(self._approver) or self._is_approved(request),
            f"a verdict on the impostor that {attempt.lower()}",
            timeout=PATIENCE,
        )
        self._attempts.append((attempt, request, impostor.reason(self._approver)))

    def _is_approved(self, request: Object) -> bool:
        return name_of(request) in self.tally.approved_at

    def _proven(self, kubelets: list[LastingKubelet], proof: str) -> int:
        """How many of them got an approval that names this proof."""
        granted = (name_of(each.client_requests[-1]) for each in kubelets)
        return sum(bool(self._approver.records(csr=name, proof=proof)) for name in granted)

    def _progress(self) -> Progress:
        certificates = [each.serving_credential for each in self._joiners]
        return {
            "host_tokens": len(self._host_tokens),
            "joined": sum(map(bool, certificates)),
            "recovery_tokens": len(self._recovery_tokens),
            "expired": sum(each.seconds_left < 0 for each in certificates if each),
            "recovered": sum(bool(each.serving_credential) for each in self._returners),
            "banned": self._banned,
        }
