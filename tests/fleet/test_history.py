"""A fleet keeps its histories in the management cluster, which a tenant must not fill."""

from approver.model.history import history_name
from approver.sandbox.objects import client_csr, host_addresses
from approver.sandbox.resources import HISTORIES
from tests.controller.helpers import A, B, altered
from tests.fleet.helpers import EAST, join
from tests.history.helpers import install_history, recorded

QUICKLY = "import approver.reporting.history.recorder as r; r.DELAY = r.SCAN_AFTER = 0.2"


async def test_only_the_nodes_that_its_machines_name_get_a_history(
    cluster, management, east, start_fleet
):
    await install_history(cluster)
    owner = await management.add(EAST, east.plane.kubeconfig())
    approver = await start_fleet(command=altered(QUICKLY))
    await east.issued(await join(management, EAST, east))
    history = await recorded(cluster, history_name("w1", "east"), namespace="team-a")

    for name in ("made-up", A, "named-later"):
        request = await east.create(client_csr(name))
        await east.approve(request)
        await east.issued(request)
    against = "machine_approver_approvals_against_rules_total"
    await approver.metric_is(3, against, workload_cluster=EAST)
    await management.add_machine(EAST, "m2", host_addresses("other", B), node_ref="named-later")
    await recorded(cluster, history_name("named-later", "east"), namespace="team-a")

    nodes = {each["nodeName"] for each in await cluster.api.items(HISTORIES)}
    assert nodes == {"w1", "named-later"}
    [reference] = history["metadata"]["ownerReferences"]
    assert (reference["kind"], reference["uid"]) == ("Cluster", owner["metadata"]["uid"])
    assert history["metadata"]["name"].startswith("east-w1-")
    assert history["metadata"]["labels"] == {"cluster.x-k8s.io/cluster-name": "east"}
