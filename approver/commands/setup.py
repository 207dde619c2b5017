"""How the approver is set up. A command uses the same setup as the deployed approver."""

from dataclasses import dataclass

from msgspec import Struct

from approver.commands.deployed import Deployed
from approver.hosts.machines import MachineScope
from approver.model.policy import Policy


class EffectiveConfig(Struct, frozen=True, kw_only=True, rename="camel"):
    """The summary of a setup that commands show. In JSON it is the field `basis`."""

    deployment: str
    namespace: str  # Of the Lease and of the pause. Empty means any.
    config: str
    machines: str
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    deployed: Deployed | None
    policy: Policy
    config_origin: str
    config_error: str  # Why the deployed config is invalid, if it is.
    scope: MachineScope
    namespace: str  # Of the Lease and of the pause.
    lease: str  # Empty without leader election.
    dry_run: bool
    dial_loopback: bool
    runs_in_management_cluster: bool
    notes: tuple[str, ...]  # What could not be found out.

    @property
    def effective_config(self) -> EffectiveConfig:
        scope = self.scope
        machines = ", ".join("/".join(filter(None, api)) for api in scope.apis)
        machines += f" in {scope.namespace}" if scope.namespace else ""
        machines += f", cluster {scope.cluster_name}" if scope.cluster_name else ""
        return EffectiveConfig(
            deployment=str(self.deployed or ""),
            namespace=self.namespace,
            config=self.config_origin,
            machines=machines,
            notes=self.notes,
        )
