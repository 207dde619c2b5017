"""The programs that are measured, and their flags."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from approver.sandbox.slot import OUR_COMMAND
from bench.results import LIMIT, NOT_PEERS, OURS

IN_FLIGHT = "--max-concurrent-reconciles=32"
"""Our default, spelt out so that the limit is measured with as many."""

# Those of cluster-machine-approver's Deployment, less --config: its file is optional.
DEPLOYMENT_FLAGS = (
    "-v=2",
    "--logtostderr",
    "--leader-elect=true",
    "--leader-elect-lease-duration=137s",
    "--leader-elect-renew-deadline=107s",
    "--leader-elect-retry-period=26s",
    "--leader-elect-resource-namespace=openshift-cluster-machine-approver",
    "--api-group-version=machine.openshift.io/v1beta1",
    "--max-concurrent-reconciles=10",
)


@dataclass(frozen=True)
class Contender:
    label: str
    words: Sequence[str]

    @property
    def is_peer(self) -> bool:
        return self.label not in NOT_PEERS

    @property
    def command(self) -> list[str]:
        """Its own words, then each of the Deployment's flags that they do not set."""
        given = {word.partition("=")[0] for word in self.words}
        rest = [flag for flag in DEPLOYMENT_FLAGS if flag.partition("=")[0] not in given]
        return [*self.words, *rest]


OUR_APPROVER = Contender(OURS, [*OUR_COMMAND, IN_FLIGHT])
LIMIT_CLIENT = Contender(
    LIMIT, [sys.executable, str(Path(__file__).with_name("limit.py")), IN_FLIGHT]
)


def with_inventory(label: str, inventory: Path, *flags: str) -> Contender:
    """Our approver, looking for Machines where there are none, so that only the list can vouch."""
    sources = [f"--inventory={inventory}", "--machine-namespace=default"]
    return Contender(label, [*OUR_APPROVER.words, *sources, *flags])
