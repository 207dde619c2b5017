"""The CPU time and the memory of each command, beside kubectl."""

import sys
from dataclasses import dataclass
from pathlib import Path

from approver.sandbox import objects, rights
from approver.sandbox.errors import SandboxError
from approver.sandbox.etcd import entry_for
from approver.sandbox.programs import KUBECTL as KUBECTL_PACKAGE
from approver.sandbox.programs import install
from approver.sandbox.resources import CSRS, HISTORIES, name_of
from approver.sandbox.slot import run_command
from bench.contenders import IN_FLIGHT, OUR_APPROVER, Contender
from bench.fleet import inventory_of
from bench.results import CHECKOUT, KUBECTL, OURS, SECOND_RELEASE, Outcome, Turn
from bench.scenarios.history import full_history
from bench.testbed import Plan, Testbed

ONE_IN = 8  # So many nodes have a request that is held.
DUMPED = "nodes,csr,machines -A"
KUBECTL_LINES = (
    *("get nodes,csr", "get nodes,csr -o json"),
    *(f"get {DUMPED} -o {form}" for form in ("json", "yaml")),
)
_FORMATS = ("", " -o json", " -o yaml")
OUR_LINES = (
    *(each + form for each in ("status", "explain NODE", "history", "expiry") for form in _FORMATS),
    *("status -o wide", "status -o name", "history NODE", "doctor", "wait --timeout 1s"),
    "preview --inventory hosts.yaml",
    "approve CSR --waive AddressMismatch --note benchmark --dry-run",
    "recover --dry-run",
    *(f"status --from dump.{form}" for form in ("json", "yaml")),
    *(f"{each} --from dump.json" for each in ("explain NODE", "doctor")),
    "inventory check hosts.yaml",
    "config check config.yaml",
)
_USAGE = sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "usage.py")
_HAS_LOOKED = 0, 3


@dataclass(frozen=True)
class Commands:
    nodes: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        kubectl = Contender(KUBECTL, [str(await install(KUBECTL_PACKAGE) / "kubectl")])
        others = [each for each in plan.peers if each.label in (SECOND_RELEASE, CHECKOUT)]
        ours = [OUR_APPROVER, *others]
        async with Testbed.set_up(plan) as testbed:
            terminal = await Terminal.on(testbed, plan.sized(self.nodes))
            for number in range(plan.rounds or self.rounds):
                # kubectl comes first, because it writes the dumps.
                for contender in (kubectl, *(ours[::-1] if number % 2 else ours)):
                    plan.on_step(contender.label)
                    figures = await terminal.time_all(contender)
                    plan.on_turn(Turn(contender.label, Outcome.FINISHED, figures))


@dataclass(frozen=True)
class Terminal:
    testbed: Testbed
    meanings: dict[str, str]  # Of the placeholders and file names in a line.

    @classmethod
    async def on(cls, testbed: Testbed, nodes: int) -> "Terminal":
        hosts, write = await testbed.add_joined_hosts(nodes), testbed.cluster.plane.workspace.write
        await testbed.load(HISTORIES, (entry_for(full_history(x.name, renewals=3)) for x in hosts))
        asking = (objects.serving_csr(each.name, ["unlisted.example"]) for each in hosts[::ONE_IN])
        requests = await testbed.cluster.create_all(asking)
        await testbed.load(CSRS, await testbed.dump(CSRS))
        files = {"hosts.yaml": inventory_of(hosts), "config.yaml": b"nodeRecovery: {settle: 1m}"}
        files |= {"dump.json": b"", "dump.yaml": b"", "output": b""}
        paths = {name: str(write(name, content)) for name, content in files.items()}
        return cls(testbed, {"NODE": hosts[0].name, "CSR": name_of(requests[0]), **paths})

    async def time_all(self, contender: Contender) -> dict[str, float]:
        figures: dict[str, float] = {}
        for line in KUBECTL_LINES if contender.label == KUBECTL else OUR_LINES:
            dump = f"dump.{line.split()[-1]}" if DUMPED in line else ""
            figures |= await self.time(contender, line, self.meanings[dump or "output"])
            if dump:
                figures[f"{dump}_mib"] = Path(self.meanings[dump]).stat().st_size / 2**20
        return figures

    async def time(self, contender: Contender, line: str, output: str) -> dict[str, float]:
        """Empty for what another release lacks."""
        plane = self.testbed.cluster.plane
        words = [self.meanings.get(word, word) for word in line.split()]
        if "--from" not in words and "check" not in words:
            words.append(f"--kubeconfig={plane.kubeconfig()}")
        if words[0] in ("history", "expiry"):
            words.append(f"--namespace={rights.NAMESPACE}")
        program = [word for word in contender.words if word != IN_FLIGHT]
        said = await run_command(plane.workspace, *words, command=[*_USAGE, output, *program])
        code, seconds, peak = map(float, said.split())
        if code in _HAS_LOOKED:
            return {f"{line}_s": round(seconds, 3), f"{line}_mib": round(peak / 1024, 1)}
        if contender.label in (OURS, KUBECTL):
            raise SandboxError(f"`{line}` exited with code {code:.0f}")
        return {}
