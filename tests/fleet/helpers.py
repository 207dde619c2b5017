from approver.sandbox.objects import client_csr, host_addresses
from approver.sandbox.waiting import eventually
from tests.controller.helpers import A

EAST, WEST = "team-a/east", "team-b/west"
STATE = "machine_approver_cluster_state"


async def state_is(approver, cluster, state, timeout=20):
    async def probe():
        return await approver.metric(STATE, workload_cluster=cluster, state=state)

    await eventually(probe, f"{cluster} to be {state}", timeout=timeout)


async def join(management, name, workload, node="w1", ip=A):
    """Makes a Machine of the Cluster `name`, and returns its kubelet's request in `workload`."""
    await management.add_machine(name, node, host_addresses(node, ip))
    return await workload.create(client_csr(node))
