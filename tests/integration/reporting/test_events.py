from approver.advice.wording import word
from approver.reporting.event_writer import MAX_MESSAGE
from approver.rules.reasons import Reason
from approver.sandbox import objects, rights
from approver.sandbox.objects import client_csr, node, serving_csr
from approver.sandbox.resources import EVENTS
from approver.sandbox.waiting import eventually
from tests.support.api.waiting import consistently
from tests.support.controller import (
    QUICK_LEASE,
    RECORD_EVENTS,
    UNVERIFIED,
    A,
    B,
    join,
    minutes,
    new_machine,
)


async def stuck(cluster, sans=(B,), **options):
    machine, _ = await cluster.create_all([new_machine(node_ref="w1"), node("w1")])
    return machine, await cluster.create(serving_csr("w1", sans, age=minutes(1), **options))


async def events_on(cluster, request, count=1):
    async def probe():
        selector = f"involvedObject.uid={request['metadata']['uid']},source=machine-approver"
        found = await cluster.api.items(EVENTS, fieldSelector=selector)
        in_order = sorted(found, key=lambda each: int(each["metadata"]["resourceVersion"]))
        return in_order if len(found) >= count else None

    return await eventually(probe, f"{count} Events")


async def test_the_leader_tells_of_each_change_of_verdict_once(cluster, proxy, start_approver):
    await cluster.rights.grant(RECORD_EVENTS)
    machine, request = await stuck(cluster, name="Odd_\x1b[2J name")
    leader = await start_approver(*QUICK_LEASE, via=proxy)
    await leader.logged(event="leading")
    await start_approver(*QUICK_LEASE, via=proxy)
    await start_approver("--dry-run", via=proxy)
    await cluster.issued(await join(cluster, "plain", ip=objects.loopback_ip(9)))
    await events_on(cluster, request)
    await cluster.patch(machine, {"metadata": {"labels": {"decided": "again"}}})
    await consistently(lambda: len(proxy.calls("create", "events")) == 1)

    await cluster.set_addresses(machine, objects.host_addresses("w1", B))
    held, approved = await events_on(cluster, request, 2)

    assert (held["type"], held["reason"]) == ("Warning", "AddressMismatch")
    assert B in held["message"]
    assert word(Reason.ADDRESS_MISMATCH.step) in held["message"]
    assert (approved["type"], approved["reason"]) == ("Normal", "Approved")
    await leader.metric_is(2, "machine_approver_events_total", outcome="written")


async def test_a_second_key_is_told_and_a_hostile_name_stays_text(
    cluster, start_approver, config_flag
):
    await cluster.rights.grant(RECORD_EVENTS)
    _, hostile = await stuck(cluster, [A, *(f"\x1b[2J\n{n}{'x' * 60}" for n in range(40))])
    await cluster.create(client_csr("w2", age=minutes(1)))
    second = await join(cluster, "w2", ip=B)
    await start_approver(config_flag(UNVERIFIED))

    [told], [quoted] = await events_on(cluster, second), await events_on(cluster, hostile)

    assert (told["type"], told["reason"]) == ("Warning", "SecondKey")
    assert quoted["message"].isprintable()
    assert len(quoted["message"]) == MAX_MESSAGE


async def test_without_the_right_there_is_one_line_and_one_try(cluster, proxy, start_approver):
    await cluster.rights.grant(*rights.GET_API_NAMES, rights.READ_POLICIES)
    await cluster.create_all(client_csr(f"w{n}", age=minutes(1)) for n in range(2, 9))
    approver = await start_approver(via=proxy)
    await approver.logged(event="missing right", create="default/events")
    await cluster.issued(await join(cluster))

    await consistently(lambda: len(proxy.calls("create", "events")) == 1, duration=1.5)
    assert len(approver.records(level="warning")) == 1


async def test_a_denied_and_a_renamed_node_are_logged_counted_and_told(cluster, start_approver):
    await cluster.rights.grant(RECORD_EVENTS)
    _, refused = await stuck(cluster)
    await cluster.deny(refused)
    await cluster.create(node("old"))
    renamed, _ = await cluster.create_all(
        serving_csr(name, [name], requester=objects.node_user("old"), age=minutes(1))
        for name in ("w1", "w2")
    )
    approver = await start_approver()

    await approver.logged(event="waiting", node="w1", reason="Denied", level="warning")
    await approver.logged(event="waiting", node="old", reason="UnknownRequester", level="warning")
    [of_denial], [of_name] = await events_on(cluster, refused), await events_on(cluster, renamed)
    assert (of_denial["reason"], "The request was denied" in of_denial["message"]) == (
        "Denied",
        True,
    )
    assert of_name["message"].startswith("old is waiting")
    for reason in ("Denied", "UnknownRequester"):
        await approver.metric_is(1, "machine_approver_waiting_nodes", reason=reason, known="true")
