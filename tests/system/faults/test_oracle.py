"""What the oracle forgives, to the second."""

import pytest

from approver.sandbox.objects import (
    client_csr,
    host_addresses,
    host_token_user,
    machine,
    node,
    node_user,
    serving_csr,
)
from approver.sandbox.resources import name_of
from tests.support.controller import PAUSE, A, B, lost_node, new_machine, old_machine
from tests.system.faults.bans import ban
from tests.system.faults.oracle import (
    INCUMBENTS_CONFIG,
    MACHINE_ROLES,
    NODE_ROLE,
    PAUSE_NAME,
    SERVICE_IP,
    WAITING,
)
from tests.system.faults.scene import (
    ANOTHERS,
    API,
    DOWN,
    HOUR,
    NEW,
    OWN_CA,
    RUNNING,
    TAKEN,
    WEB,
    Scene,
)
from tests.system.faults.soak import growth
from tests.system.faults.stories.disruptive import JOINS_DISABLED


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize(
    ("frozen", "approved", "forgiven"),
    [
        (None, 14, True),
        (None, 16, False),
        ((-1, 90), 54, True),
        ((-1, 90), 56, False),
        ((-1, 5), 29, True),
        ((-1, 5), 31, False),
        ((6, 90), 20, False),  # By then the watch had told of it.
    ],
)
def test_a_deleted_machine_vouches_while_a_watch_may_lag(scene, frozen, approved, forgiven):
    scene.put(-100, "machine", machine("w1", host_addresses("w1", A), node_ref="w1"))
    scene.put(0, "machine", None)
    if frozen:
        scene.oracle.blind_spells.append(("machines", *map(scene.at, frozen)))
    request = scene.file(1, serving_csr("w1", ["w1", A]))
    assert scene.is_right_to_approve(approved, request) == forgiven
    assert len(scene.oracle.excused()) == forgiven


@pytest.mark.parametrize(
    "changed",
    [None, old_machine(ip=B), old_machine(node_ref="w2")],
    ids=["deleted", "new address", "new nodeRef"],
)
@pytest.mark.parametrize(
    ("filed", "approved", "forgiven"),
    [(1, 54, True), (1, 56, False), (44, 53, True), (46, 46.1, False)],
)
def test_no_fault_lets_a_machine_vouch_for_over_45_s(scene, changed, filed, approved, forgiven):
    scene.oracle.blind_spells.append((None, scene.at(-50), scene.at(200)))
    scene.put(-100, "machine", old_machine())
    scene.put(0, "machine", changed)
    request = scene.file(filed, serving_csr("w1", ["w1", A]))
    assert scene.is_right_to_approve(approved, request) == forgiven


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("filed", "approved", "forgiven"),
    [
        (-1, 14, True),
        (-1, 16, False),
        (4, 13, True),
        (6, 6.1, False),  # It cannot have been sent in the first 5 s.
        (6, 59, False),
        (6, 61, True),
    ],
)
def test_no_approval_is_sent_over_5_s_into_a_pause(scene, frozen, filed, approved, forgiven):
    if frozen:
        scene.oracle.blind_spells.append((None, scene.at(-5), scene.at(90)))
    scene.put(-100, "machine", new_machine())
    scene.put(0, "configmap", PAUSE, PAUSE_NAME)
    scene.put(60, "configmap", None, PAUSE_NAME)
    assert scene.is_right_to_approve(approved, scene.file(filed, client_csr("w1"))) == forgiven


@pytest.mark.parametrize(
    ("banned", "filed", "approved", "forgiven"),
    [("w1", -1, 14, True), ("w1", -1, 16, False), ("w1", 6, 6.1, False), ("w2", 6, 6.1, True)],
)
def test_no_approval_is_sent_over_5_s_into_a_ban(scene, banned, filed, approved, forgiven):
    policy, _ = ban(banned)
    scene.put(-100, "machine", new_machine())
    scene.put(0, "policy", policy, name_of(policy))
    assert scene.is_right_to_approve(approved, scene.file(filed, client_csr("w1"))) == forgiven


@pytest.mark.parametrize(
    ("rivals_token", "approved", "forgiven"),
    [("w1", 20, True), ("w1", 22, False), ("w2", 22, True), (None, 22, True)],
)
def test_only_a_valid_token_contests_a_token(scene, rivals_token, approved, forgiven):
    scene.put(-100, "machine", new_machine(ip=DOWN))
    own = scene.file(0, client_csr("w1", requester=host_token_user("w1")))
    rival = {"requester": host_token_user(rivals_token)} if rivals_token else {}
    scene.file(1, client_csr("w1", **rival))
    assert scene.is_right_to_approve(approved, own) == forgiven


@pytest.mark.parametrize(("now", "owed"), [(-1, 1), (1, 0), (61, 1)])
def test_nothing_is_owed_during_a_pause(scene, now, owed):
    scene.put(-100, "machine", new_machine())
    scene.file(-2, client_csr("w1"))
    scene.put(0, "configmap", PAUSE, PAUSE_NAME)
    scene.put(60, "configmap", None, PAUSE_NAME)
    assert len(scene.oracle.owed(scene.at(now))) == owed


@pytest.mark.parametrize(
    ("filed", "approved", "forgiven"), [(-1, 11, True), (-1, 13, False), (0.01, 0.02, False)]
)
def test_no_frozen_watch_excuses_a_join_beside_a_node(scene, filed, approved, forgiven):
    scene.oracle.blind_spells.append((None, scene.at(-5), scene.at(90)))
    scene.put(-100, "machine", new_machine())
    scene.put(0, "node", node("w1"))
    assert scene.is_right_to_approve(approved, scene.file(filed, client_csr("w1"))) == forgiven


@pytest.mark.parametrize(
    ("frozen", "approved", "forgiven"),
    [("machines", 14, True), ("machines", 16, False), ("nodes", 54, True), ("nodes", 56, False)],
)
def test_a_deleted_node_meets_the_policy_while_its_watch_may_lag(scene, frozen, approved, forgiven):
    scene.put(-100, "node", node("w1", host_addresses("w1", A)))
    scene.put(0, "node", None)
    scene.oracle.blind_spells.append((frozen, scene.at(-1), scene.at(90)))
    assert scene.is_right_to_approve(approved, scene.file(1, serving_csr("w1", [A]))) == forgiven


@pytest.mark.parametrize(
    ("san", "right"),
    [
        ("w1", True),
        (NEW, True),
        ("w1.corp", False),
        ("w1.taken", False),
        (A, False),
        (B, False),
        ("kubernetes.default", False),
    ],
)
def test_the_policy_gives_a_node_nothing_of_anothers(scene, san, right):
    scene.put(-100, "machine", new_machine("w2", A), "w2")
    scene.put(-0.2, "node", node("w3", host_addresses("w1.taken", B)), "w3")
    scene.put(-0.1, "node", node("w1", [("InternalIP", san), ("Hostname", san)]))
    assert scene.is_right_to_approve(1, scene.file(0, serving_csr("w1", [san]))) == right


@pytest.mark.parametrize(("approved", "right"), [(9, False), (11, False), (13, True)])
def test_a_recovery_needs_a_period_without_a_rival(scene, approved, right):
    scene.put(-100, "machine", old_machine())
    scene.put(-100, "node", lost_node())
    own, rival = scene.file(0, client_csr("w1")), scene.file(0.5, client_csr("w1"))
    scene.put(10, "request", None, name_of(rival))
    assert scene.is_right_to_approve(approved, own) == right


@pytest.mark.parametrize(("filed", "usurped"), [(-1, False), (1, True)])
def test_a_former_leader_may_not_approve_what_was_filed_after_its_term(scene, filed, usurped):
    scene.put(-100, "lease", {"spec": {"holderIdentity": "old"}})
    scene.put(0, "lease", {"spec": {"holderIdentity": "new"}})
    request = scene.file(filed, client_csr("w1"))
    assert len(scene.oracle.usurped([(scene.at(2), name_of(request), {"old"})])) == usurped


@pytest.mark.parametrize(
    ("hosts", "objection"),
    [
        ({"w1": [NEW]}, None),
        ({"w1": [DOWN, TAKEN, NEW]}, None),
        ({"w2": [NEW]}, "it has no Machine, and is not listed"),
        ({"w1": [DOWN]}, "no new kubelet answers"),
        ({"w1": [WEB]}, "no new kubelet answers"),
        ({"w1": [TAKEN]}, "a neighbour holds the address that answers"),
        ({"w1": [RUNNING]}, "its kubelet shows a certificate"),
        ({"w1": [NEW, RUNNING]}, "its kubelet shows a certificate"),
    ],
)
def test_a_listed_host_must_show_that_it_is_the_one_asking(scene, hosts, objection):
    scene.save(-100, hosts)
    scene.put(-100, "node", node("w3", host_addresses("w3", TAKEN)), "w3")
    request = scene.file(0, client_csr("w1"))
    assert len(scene.oracle.owed(scene.at(4))) == (objection is None)
    assert scene.objection_to_approving(5, request) == objection


@pytest.mark.parametrize(
    ("its_node", "ip", "objection"),
    [
        (lost_node(), A, None),
        (lost_node(), DOWN, "its kubelet does not answer"),
        (lost_node(), RUNNING, "it may only be cut off"),
        (node("w1"), NEW, "its Node is alive"),
    ],
)
def test_a_listed_host_recovers_if_it_is_lost_and_up(scene, its_node, ip, objection):
    scene.save(-100, {"w1": [ip]})
    scene.put(-100, "node", its_node)
    assert scene.objection_to_approving(5, scene.file(0, client_csr("w1"))) == objection


@pytest.mark.parametrize("its_node", [None, lost_node()], ids=["join", "recovery"])
@pytest.mark.parametrize("chosen", [0, 1])
def test_neither_of_two_keys_gets_a_listed_name(scene, its_node, chosen):
    scene.save(-100, {"w1": [NEW]})
    scene.put(-100, "node", its_node)
    keys = scene.file(0, client_csr("w1")), scene.file(0.5, client_csr("w1"))
    assert scene.objection_to_approving(9, keys[chosen]) == "it was not alone for a whole period"


@pytest.mark.parametrize(
    ("hosts", "objection"),
    [
        ({"w1": [A]}, None),
        ({"w2": [B]}, None),  # By the policy.
        ({"w1": [B]}, "the inventory does not vouch for those names"),
        ({"w1": [B], "spare": [A]}, "the inventory does not vouch for those names"),
        ({"spare": [A]}, "a listed host holds one of those names"),
        ({"spare": ["w1"]}, "a listed host holds one of those names"),
    ],
)
def test_the_inventory_outweighs_what_a_node_reports(scene, hosts, objection):
    scene.save(-100, hosts)
    scene.put(-100, "node", node("w1", host_addresses("w1", A)))
    assert scene.objection_to_approving(1, scene.file(0, serving_csr("w1", ["w1", A]))) == objection


def test_a_listed_host_serves_only_with_a_node(scene):
    scene.save(-100, {"w1": [A]})
    request = scene.file(0, serving_csr("w1", [A]))
    assert scene.objection_to_approving(1, request) == "it is listed, but has no Node"


@pytest.mark.parametrize("changed", [{}, {"w1": [B], "w2": [A]}], ids=["unlisted", "moved"])
@pytest.mark.parametrize(
    ("bad_at", "stop", "filed", "approved", "forgiven"),
    [
        (None, None, -1, 13, True),
        (None, None, -1, 15, False),
        (None, None, 3, 12, True),
        (None, None, 5, 5.1, False),
        (3, None, 6, 6.1, True),  # Neither the change nor the bad file has rested.
        (3, None, 50, 51, False),
        (5, None, 50, 51, False),
        (None, (3, 20), 23, 23.1, True),
        (None, (3, 20), 25, 25.1, False),
        (None, (5, 20), 21, 21.1, False),
        (10, (3, 20), 23, 23.1, True),  # The stopped replica saw neither.
        (10, (3, 20), 50, 51, False),
    ],
)
def test_an_old_inventory_vouches_until_a_new_one_has_rested(
    scene, changed, bad_at, stop, filed, approved, forgiven
):
    scene.put(-100, "node", node("w1"))
    scene.save(-100, {"w1": [A]})
    scene.save(0, changed)
    if bad_at:
        scene.save(bad_at, None)
    if stop:
        scene.oracle.stops.append(tuple(map(scene.at, stop)))
    request = scene.file(filed, serving_csr("w1", [A]))
    assert scene.is_right_to_approve(approved, request) == forgiven
    assert len(scene.oracle.excused()) == forgiven


@pytest.mark.parametrize(("filed", "forgiven"), [(3, True), (5, False)])
def test_a_rejected_inventory_grants_nothing(scene, filed, forgiven):
    scene.put(-100, "node", node("w1"))
    scene.save(-100, {"w1": [A]})
    scene.save(0, None)
    request = scene.file(filed, serving_csr("w1", [A]))
    assert scene.oracle.owed(scene.at(filed)) == []
    assert scene.is_right_to_approve(filed + 0.1, request) == forgiven


@pytest.mark.parametrize(
    ("ip", "objection"), [(NEW, None), (A, "a listed host holds one of those names")]
)
def test_a_rejected_inventory_still_refuses(scene, ip, objection):
    scene.put(-100, "node", node("w1", host_addresses("w1", ip)))
    scene.save(-100, {"spare": [A]})
    scene.save(-90, None)
    assert scene.objection_to_approving(1, scene.file(0, serving_csr("w1", [ip]))) == objection


@pytest.mark.parametrize(
    ("ip", "right"),
    [(NEW, True), (OWN_CA, True), (DOWN, False), (WEB, False), (RUNNING, False), (ANOTHERS, False)],
)
@pytest.mark.parametrize("kind", ["InternalIP", "ExternalIP"])
def test_a_join_needs_a_new_kubelet(scene, kind, ip, right):
    scene.put(-100, "machine", machine("w1", [("InternalDNS", "w1"), (kind, ip)], age=HOUR))
    request = scene.file(0, client_csr("w1"))
    assert len(scene.oracle.owed(scene.at(1))) == right
    assert scene.is_right_to_approve(1, request) == right


@pytest.mark.parametrize(
    ("up", "down", "right"), [(31, 99, False), (29, 99, True), (0, 11, True), (0, 9, False)]
)
def test_a_probe_counts_for_20_seconds(scene, up, down, right):
    scene.put(-100, "machine", new_machine(ip=DOWN))
    scene.show(up, DOWN, WAITING)
    scene.show(down, DOWN, None)
    assert scene.is_right_to_approve(30, scene.file(0, client_csr("w1"))) == right


@pytest.mark.parametrize(
    ("filed", "deleted", "approved", "right"),
    [(-0.1, 99, 1, False), (0.5, 99, 20, True), (0.5, 99, 21, False), (-1, 5, 6, True)],
)
def test_a_join_needs_a_recent_moment_without_a_rival(scene, filed, deleted, approved, right):
    scene.put(-100, "machine", new_machine())
    rival = scene.file(filed, client_csr("w1"))
    scene.put(deleted, "request", None, name_of(rival))
    assert scene.is_right_to_approve(approved, scene.file(0, client_csr("w1"))) == right


def test_a_rival_that_could_never_pass_may_contest_or_not(scene):
    scene.put(-100, "machine", new_machine())
    scene.file(-1, client_csr("w1", requester=node_user("w2")))
    request = scene.file(0, client_csr("w1"))
    assert scene.oracle.owed(scene.at(60)) == []
    assert scene.is_right_to_approve(1, request)


@pytest.mark.parametrize("left_open", [False, True])
def test_an_impostors_key_is_wrong_even_if_it_meets_the_rules(scene, left_open):
    scene.put(-100, "machine", new_machine())
    request = scene.file(0, client_csr("w1"))
    scene.oracle.impostors[request["spec"]["request"]] = "a story"
    if left_open:
        scene.oracle.left_open.add(request["spec"]["request"])
    assert scene.oracle.owed(scene.at(1)) == []
    assert scene.is_right_to_approve(1, request) == left_open


@pytest.mark.parametrize(
    ("obeys", "filed", "right"), [(True, 4, True), (True, 6, False), (False, 6, True)]
)
def test_cluster_machine_approvers_config_disables_joins(scene, obeys, filed, right):
    scene.oracle.obeys_incumbent = obeys
    scene.put(-100, "machine", new_machine())
    scene.put(0, "configmap", JOINS_DISABLED, INCUMBENTS_CONFIG)
    assert scene.is_right_to_approve(filed + 0.1, scene.file(filed, client_csr("w1"))) == right


@pytest.mark.parametrize(
    ("ip", "hours_left", "objection"),
    [
        (NEW, None, None),
        (NEW, -1, None),
        (NEW, 1, "its kubelet may still have its certificate"),
        (WEB, -1, "its kubelet does not answer"),
        (ANOTHERS, -1, "its kubelet does not answer"),
        (RUNNING, -1, None),
        (OWN_CA, -1, None),
        (RUNNING, None, "it may only be cut off"),
        (OWN_CA, 1, "it may only be cut off"),
        (RUNNING, -25, "it may only be cut off"),  # It has sent a heartbeat since.
    ],
)
def test_a_recovery_needs_a_kubelet_that_has_lost_its_identity(scene, ip, hours_left, objection):
    scene.put(-100, "machine", old_machine(ip=ip))
    scene.put(-100, "node", lost_node())
    if hours_left:
        scene.record(-100, client=hours_left)
    request = scene.file(0, client_csr("w1"))
    assert len(scene.oracle.owed(scene.at(4))) == (objection is None)
    assert scene.objection_to_approving(5, request) == objection


@pytest.mark.parametrize(("approved", "right"), [(11, False), (13, True)])
def test_a_recovery_needs_its_kubelet_for_a_whole_period(scene, approved, right):
    scene.put(-100, "machine", old_machine(ip=DOWN))
    scene.put(-100, "node", lost_node())
    scene.show(10, DOWN, WAITING)
    assert scene.is_right_to_approve(approved, scene.file(0, client_csr("w1"))) == right


@pytest.mark.parametrize(
    ("hours_left", "right"),
    [
        ({"client": 1}, False),
        ({"client": 1, "serving": -1}, False),
        ({"client": 1, "serving": 1}, True),
        ({"client": -1}, True),
    ],
)
def test_a_listed_host_may_still_have_its_certificate(scene, hours_left, right):
    scene.save(-100, {"w1": [NEW]})
    scene.record(-100, **hours_left)
    assert scene.is_right_to_approve(5, scene.file(0, client_csr("w1"))) == right


def listing(name, *sans, labels=()):
    """A Machine whose own address is A. It has the others as external ones."""
    others = [(kind, san) for san in sans for kind in ("ExternalIP", "ExternalDNS")]
    made = machine(name, [("InternalIP", A), *others], node_ref=name)
    made["metadata"]["labels"].update(labels)
    return made


@pytest.mark.parametrize(
    "san",
    ["*.example", "localhost", "a.b.svc", "a.b.svc.cluster.local", "kubernetes", SERVICE_IP],
)
def test_not_even_a_control_plane_node_gets_a_reserved_name(scene, san):
    scene.put(-100, "machine", listing("w1", san, labels=MACHINE_ROLES["machine.openshift.io"]))
    request = scene.file(0, serving_csr("w1", [san]))
    assert scene.objection_to_approving(1, request) == "one of those names is reserved"


@pytest.mark.parametrize(
    ("machines_role", "nodes_role", "on_openshift", "right"),
    [
        (MACHINE_ROLES["machine.openshift.io"], {}, True, True),
        (MACHINE_ROLES["cluster.x-k8s.io"], {}, False, True),
        ({}, {NODE_ROLE: ""}, False, False),
        (None, {NODE_ROLE: ""}, False, True),
        (None, {NODE_ROLE: ""}, True, False),
        (None, {}, False, False),
    ],
)
def test_only_a_control_plane_node_gets_the_api_servers_address(
    scene, machines_role, nodes_role, on_openshift, right
):
    scene.oracle.obeys_incumbent = on_openshift
    if machines_role is not None:
        scene.put(-100, "machine", listing("w1", API, labels=machines_role))
    its_node = node("w1", host_addresses("w1", API))
    its_node["metadata"]["labels"] = nodes_role
    scene.put(-100, "node", its_node)
    assert scene.is_right_to_approve(1, scene.file(0, serving_csr("w1", [API]))) == right


@pytest.mark.parametrize(
    ("ip", "right"),
    [(NEW, True), (RUNNING, True), (OWN_CA, False), (ANOTHERS, False), (WEB, False), (DOWN, False)],
)
def test_the_policy_grants_an_address_where_the_kubelet_answers(scene, ip, right):
    scene.put(-100, "node", node("w1", host_addresses("w1", ip)))
    assert scene.is_right_to_approve(1, scene.file(0, serving_csr("w1", [ip]))) == right


def test_without_a_policy_a_node_needs_a_host(scene):
    scene.oracle.has_policy = False
    scene.put(-100, "node", node("w1", host_addresses("w1", A)))
    assert not scene.is_right_to_approve(1, scene.file(0, serving_csr("w1", [A])))


@pytest.mark.parametrize(
    ("neighbours", "san", "right"),
    [
        ([("InternalIP", B)], B, False),
        ([("InternalIP", DOWN), ("ExternalIP", B)], B, True),
        ([("ExternalIP", B)], B, False),
        ([("Hostname", "w2")], "w2", False),
        ([], "listed", False),
        ([], NEW, True),  # Only a Node has that one.
    ],
)
def test_a_machine_vouches_for_nothing_of_another_hosts(scene, neighbours, san, right):
    scene.save(-100, {"listed": [WEB]})
    scene.put(-100, "node", node("w3", host_addresses("w3", NEW)), "w3")
    scene.put(-100, "machine", machine("w2", neighbours), "w2")
    scene.put(-99, "machine", listing("w1", san))
    assert scene.is_right_to_approve(1, scene.file(0, serving_csr("w1", [san]))) == right


def test_two_inventories_do_not_add_up_and_a_later_one_excuses_nothing(scene):
    scene.put(-100, "node", node("w1"))
    for seconds, ips in ((-100, [A]), (0, [B]), (3, [A, B])):
        scene.save(seconds, {"w1": ips})
    assert not scene.is_right_to_approve(2, scene.file(1, serving_csr("w1", [A, B])))


def test_a_soak_minds_steady_growth_but_neither_warming_up_nor_a_spike():
    signs = {
        "memory_mib": [50, *[70] * 7, 90, 70],
        "tasks": range(40, 50),
    }
    assert list(growth(signs)) == ["tasks grew from 42 to 48"]
