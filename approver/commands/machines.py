"""The Machines that a command lists, and those of them that count for its cluster."""

from dataclasses import dataclass

from approver.commands.setup import Setup
from approver.engine.tenancy import Tenancy
from approver.fleet.machines import ClusterMachines, FleetMachines
from approver.hosts.machines import MachineSource
from approver.kube.client import Client

OwnMachines = MachineSource | ClusterMachines


@dataclass(frozen=True, slots=True)
class Machines:
    own: OwnMachines
    listed: MachineSource  # In a fleet, every Cluster's: an address that two list is not dialed.
    tenancy: Tenancy | None = None


def machines_for(setup: Setup, management: Client) -> Machines:
    if setup.fleet and setup.cluster:
        return part_of(fleet_machines(setup, management), setup.cluster)
    source = MachineSource(setup.scope, management)
    return Machines(source, source)


def fleet_machines(setup: Setup, management: Client) -> FleetMachines:
    [(_, version)] = setup.scope.apis
    return FleetMachines(management, setup.scope.namespace, version)


def part_of(fleet: FleetMachines, cluster: str) -> Machines:
    own = ClusterMachines(fleet, cluster)
    return Machines(own, fleet.source, own.tenancy)
