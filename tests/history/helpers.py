"""The history's real CRD, and reads of what is stored under it."""

from pathlib import Path

import yaml

from approver.sandbox.resources import HISTORIES
from approver.sandbox.rights import KEEP_HISTORIES, NAMESPACE
from approver.sandbox.waiting import eventually

CRD = Path(__file__).parents[2] / "manifests/chart/crd/nodecertificatehistories.yaml"


async def install_history(cluster):
    """Installs the CRD, and lets the approver write under it."""
    await cluster.install(HISTORIES, definition=yaml.safe_load(CRD.read_text()))
    await cluster.rights.grant(KEEP_HISTORIES)


async def recorded(cluster, name="w1", count=1, namespace=NAMESPACE):
    """Waits until the history of that name has at least `count` entries, and returns it."""

    async def probe():
        history = await cluster.api.find(HISTORIES.path(name, namespace))
        return history if history and len(history["certificates"]) >= count else None

    return await eventually(probe, f"{count} certificates in the history {name}", timeout=30)
