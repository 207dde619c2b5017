from approver.sandbox import rights
from approver.sandbox.objects import host_addresses, machine, node, serving_csr
from approver.sandbox.proxy import Fault
from approver.sandbox.resources import MACHINES
from tests.controller.helpers import A, B, C, altered

READ_API_SERVICE = rights.Rule(("get",), "", "services", ("kubernetes",), "default")


async def test_a_neighbours_address_is_held_until_the_neighbour_goes(
    cluster, start_approver, config_flag
):
    await cluster.uninstall(MACHINES)
    _, neighbour = await cluster.create_all(node(each, host_addresses(each, A)) for each in "ab")
    approver = await start_approver(config_flag("servingPolicy: {}"))
    request = await cluster.create(serving_csr("a", ["a", A]))
    await approver.logged(event="waiting", reason="AddressTaken")
    await cluster.delete(neighbour)
    await cluster.issued(request, timeout=10)
    await approver.logged(event="approved", rule="policy")


async def test_the_api_services_address_is_nobodys(cluster, start_approver, config_flag):
    await cluster.rights.grant(READ_API_SERVICE)
    service = await cluster.api.find("/api/v1/namespaces/default/services/kubernetes")
    ip = service["spec"]["clusterIP"]
    await cluster.create(node("w1", host_addresses("w1", ip)))
    approver = await start_approver(config_flag("servingPolicy: {}"))
    await cluster.create(serving_csr("w1", [ip]))
    await approver.logged(event="waiting", reason="AddressTaken")


async def test_while_machines_cannot_be_read_nothing_is_approved(
    cluster, start_approver, config_flag
):
    await cluster.rights.revoke(rights.READ_MACHINES)
    await cluster.create(node("w1", host_addresses("w1", A)))
    approver = await start_approver(config_flag("servingPolicy: {}"), ready=False)
    request = await cluster.create(serving_csr("w1", ["w1", A]))
    await approver.logged(event="waiting", reason="Unverified")
    assert await cluster.is_pending(request)
    await cluster.rights.grant(rights.READ_MACHINES)
    await cluster.approved(request)


async def test_sans_that_a_machine_lacks_are_held_until_the_policy_may_supplement_it(
    cluster, start_approver, config_flag
):
    full = "short.corp.example"
    hosts = {  # What its Machine has, and what its Node reports beside that.
        full: ([("InternalDNS", full)], [("Hostname", "short")]),
        "dual-stack": ([("InternalIP", A)], [("InternalIP", "::1")]),
        "behind-nat": ([("ExternalIP", B)], [("Hostname", "behind-nat"), ("InternalIP", C)]),
    }
    requests = []
    for name, (known, lacking) in hosts.items():
        await cluster.create_all([machine(name, known, node_ref=name), node(name, known + lacking)])
        sans = [value for _, value in known + lacking]
        requests.append(await cluster.create(serving_csr(name, sans)))
    approver = await start_approver(config_flag("servingPolicy: {}"))
    for name in hosts:
        await approver.logged(event="waiting", node=name, reason="AddressMismatch")
    await cluster.stays_pending(*requests)

    config_flag("servingPolicy: {supplementMachines: true}")
    for name, request in zip(hosts, requests, strict=True):
        await cluster.issued(request)
        await approver.logged(event="approved", node=name, rule="policy")


async def test_names_are_resolved_if_asked(cluster, start_approver, config_flag):
    await cluster.create(node("localhost", [("InternalIP", "127.0.0.1"), ("InternalIP", B)]))
    approver = await start_approver(config_flag("servingPolicy: {resolveDNS: true}"))
    await cluster.create(serving_csr("localhost", ["localhost", B]))
    await approver.logged(event="waiting", reason="DNSMismatch")
    await cluster.approved(
        await cluster.create(serving_csr("localhost", ["localhost", "127.0.0.1"]))
    )


async def test_a_node_that_finds_a_failed_answer_cached_does_not_wait_for_the_resync(
    cluster, proxy, start_approver, config_flag
):
    first, second = await cluster.create_all([serving_csr("w1", [A]), serving_csr("w2", [B])])
    await cluster.create(node("w1", [("InternalIP", A)]))
    proxy.inject(Fault("get", "services", status=500, times=1))
    without_resync = altered(
        "from approver.engine import reconciler as r\nr.RESYNC_PERIOD = 999, 999"
    )
    approver = await start_approver(
        config_flag("servingPolicy: {}"), via=proxy, command=without_resync
    )
    await approver.logged(event="trouble")
    await cluster.create(node("w2", [("InternalIP", B)]))
    await cluster.issued(first)
    await cluster.issued(second)
