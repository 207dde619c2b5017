"""A replay of a cluster without Machines, for whose hosts a spreadsheet vouches.

The real `inventory import` reads the spreadsheet. The hosts join, and then go through the outage.
"""

import csv
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.kubelet import Bootstrap, LastingKubelet
from approver.sandbox.kubelet_port import unused_ips
from approver.sandbox.resources import MACHINES
from approver.sandbox.scenarios import outage
from approver.sandbox.scenarios.comeback import SUCCESS
from approver.sandbox.scenarios.impostors import TARGETED_HOSTS, against_an_inventory
from approver.sandbox.scenarios.script import OnProgress, Report, Script
from approver.sandbox.slot import run_command
from approver.sandbox.workspace import Workspace

HOSTS_PER_RACK = 40


def script(nodes: int) -> Script:
    title = "Bare metal: a spreadsheet instead of Machines"
    story = (
        "The cluster has no Machine API. `inventory import` reads a CSV of its hosts.",
        "A listed host joins once its new kubelet has answered for the settle time.",
        f"Then the API server is killed, until the certificates of {outage.lifetime(nodes)} s "
        "have expired.",
        f"The approver runs with {outage.SHORT_TIMES}.",
    )
    return Script(title, story, outage.steps(nodes), SUCCESS, replay, starts_own_signer=True)


async def replay(plane: ControlPlane, nodes: int, on_progress: OnProgress) -> Report:
    workers = [f"worker-{index}" for index in range(nodes)]
    ips = dict(zip([*TARGETED_HOSTS, *workers], unused_ips(), strict=False))
    spreadsheet = _write_spreadsheet(plane.workspace, ips)
    imported = await run_command(plane.workspace, "inventory", "import", str(spreadsheet))
    inventory = plane.workspace.write("inventory.yaml", imported)
    async with Cluster.on(plane) as cluster, Bootstrap.on(plane) as bootstrap:
        await cluster.uninstall(MACHINES)
        async with outage.ready_approver(cluster, nodes, f"--inventory={inventory}") as approver:
            loaded = await approver.logged(event="inventory loaded")
            timing = outage.timing(nodes)
            fleet = [LastingKubelet(bootstrap, name, ips[name], timing=timing) for name in workers]
            replaying = outage.OutageReplay(cluster, bootstrap, approver, fleet, on_progress)
            report = await replaying.run(against_an_inventory(cluster, bootstrap, ips))
    listed = {"Hosts imported from the CSV": f"{loaded['hosts']:,} of {len(ips):,}"}
    return replace(report, figures={**listed, **report.figures})


def _write_spreadsheet(workspace: Workspace, ips: Mapping[str, str]) -> Path:
    """As Excel saves one: with a BOM, a title, semicolons, and columns that do not matter here."""
    path = workspace.new_path("hosts.csv")
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file, delimiter=";")
        sheet.writerow(["Servers in hall 2", "", "", ""])
        sheet.writerow(["", "", "", ""])
        sheet.writerow(["Rack", "Host Name", "IP Address", "Notes"])
        for index, (name, ip) in enumerate(ips.items()):
            rack = f"R{1 + index // HOSTS_PER_RACK}"
            sheet.writerow([rack, name.upper(), f"{ip}/8", TARGETED_HOSTS.get(name, "")])
    return path
