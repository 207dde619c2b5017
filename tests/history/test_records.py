"""The pure parts: the Approved condition's message, an entry, and a history's list of entries."""

import random

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from approver.model.approval import (
    APPROVAL_REASON,
    MAX_MESSAGE,
    MAX_NOTE,
    Approval,
    ApproverName,
    message_of,
    read_approval,
)
from approver.model.fields import format_time
from approver.model.history import (
    MAX_CERTIFICATES,
    Entry,
    Summary,
    Validity,
    history_name,
    with_entries,
)
from approver.model.node import Node
from approver.model.pkcs10 import Content, IssuedCertificate, Names
from approver.model.request import Kind, Request
from approver.reporting.history.entry import entry_for, with_hold
from approver.reporting.history.entry_queue import EntryQueue
from approver.reporting.other_approvals import Hold
from approver.rules.reasons import Reason
from tests.history.helpers import CRD

PIECES = ['"', "\\", ". Note: ", '. Administrator: "root"', ". Waived: X", "\n", "é", "\x1b", "a"]
TRICKY = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=40)


@given(
    command=st.sampled_from([ApproverName.APPROVE, ApproverName.RECOVER]),
    host=st.sampled_from(["", "Machine ns/w1.example", "Host w1"]),
    evidence=st.sampled_from(["", "It is silent. Port 10250 answers at 127.0.0.1"]),
    waived=st.sampled_from([(), ("HostSilent",), ("NoMachine", "NodeGone")]),
    administrator=TRICKY,
    note=TRICKY,
)
def test_a_message_reads_back_whatever_a_person_wrote(command, **parts):
    approval = Approval(approver=command, rule="inventory-join", **parts)

    assert read_approval(APPROVAL_REASON, message_of(approval)) == approval


def test_the_longest_message_is_not_truncated():
    worst = "\x00" * MAX_NOTE
    approval = Approval(
        approver=ApproverName.APPROVE,
        rule="join",
        evidence="e" * 9999,
        administrator=worst,
        note=worst,
    )

    assert len(message_of(approval)) < MAX_MESSAGE - 1000  # The rest is for the host and waivers.


@pytest.mark.parametrize(
    ("reason", "message", "approver"),
    [
        ("AutoApproved", "", "kube-controller-manager"),
        ("KubectlApprove", "", "kubectl"),
        (APPROVAL_REASON, "Approved by the Node CSR Approver", "cluster-machine-approver"),
        (APPROVAL_REASON, "", "other"),
        ("Loop", "Approved by machine-approver under its join rule", "other"),
        (APPROVAL_REASON, "Approved by machine-approver under its join rule", "machine-approver"),
        (APPROVAL_REASON, "Approved by machine-approver under its new, long", "machine-approver"),
    ],
)
def test_approvers_are_told_apart(reason, message, approver):
    assert read_approval(reason, message).approver == approver


def entry(number, kind="client"):
    times = {"not_before": number // 3, "not_after": number + 1000, "approved_at": number}
    written = {name: format_time(seconds) for name, seconds in times.items()}
    return Entry(kind=kind, csr="csr", csr_uid=str(number), approver="kubectl", **written)


@given(st.lists(st.sampled_from(["client", "serving"]), min_size=1, max_size=50), st.integers())
def test_a_history_does_not_depend_on_the_order_of_its_writes_or_on_repeats(kinds, seed):
    entries = [entry(number, kind) for number, kind in enumerate(kinds)]
    history = {}
    for each in random.Random(seed).sample(entries * 2, 2 * len(entries)):
        history = with_entries(history, [each])

    assert history == with_entries({}, entries)
    assert len(history["certificates"]) == min(len(entries), MAX_CERTIFICATES)
    for each in {each.kind: each for each in entries}.values():
        assert history[f"{each.kind}Expires"] == each.not_after


def test_an_entry_keeps_what_another_release_wrote():
    history = with_entries({"nodeMissingSince": format_time(0)}, [entry(1)])
    history["certificates"][0]["later"] = "field"

    assert "nodeMissingSince" not in history
    assert with_entries(history, [entry(1), entry(2)])["certificates"][0]["later"] == "field"


def test_the_crd_has_every_field_of_an_entry():
    [version] = yaml.safe_load(CRD.read_text())["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]["properties"]["certificates"]
    fields = msgspec.structs.fields(Entry)

    assert list(schema["items"]["properties"]) == [each.encode_name for each in fields]
    assert schema["items"]["required"] == [each.encode_name for each in fields if each.required]
    assert schema["maxItems"] == MAX_CERTIFICATES


@pytest.mark.parametrize("piece", ["\x1b[2J", "\u202e", "😀", '"', "<", "\udc80"])
def test_an_entry_is_small_and_printable_whatever_the_request_says(piece):
    long = piece * 5000
    request = Request(
        name=long,
        uid="1",
        version="1",
        kind=Kind.SERVING,
        node="w1",
        created=0,
        requester=long,
        groups=frozenset(),
        usages=frozenset(),
        content=Content(Names(("system:node:w1",), (), dns=(long,) * 256), "key"),
        approval_reason=long,
        approval_message=long,
        certificate=IssuedCertificate(0, 1, b"hash"),
    )

    made = with_hold(entry_for(request), Hold(Reason.NO_MACHINE, long, True))

    texts = [made.csr, made.requester, made.reason, made.message, made.held_because, *made.sans]
    assert all(each.isprintable() and each.endswith("...") for each in texts)
    assert len(msgspec.json.encode(made).replace(b"<", rb"\u003c")) < 5 * 1024
    assert (len(made.sans), made.omitted_sans) == (8, 248)


def test_a_node_whose_writes_fail_waits_behind_the_others_and_keeps_its_entries():
    queue = EntryQueue()
    for number in range(50):
        queue.add("looping", entry(number, "serving" if number else "client"), due=number)
    node, entries = queue.pop()
    queue.retry_later(node, entries, now=100)
    queue.add("healthy", entry(1), due=100)

    assert len(queue) == MAX_CERTIFICATES + 1
    assert [queue.pop() for _ in range(2)] == [("healthy", [entry(1)]), ("looping", entries)]
    assert (entries[0], len(queue)) == (entry(0), 0)


def test_names_in_a_fleet_are_valid_and_distinct():
    long = "n" * 175 + "." + "n" * 70
    pairs = [("a", "b-c"), ("a-b", "c"), ("c" * 63, long), ("c" * 63, long + "2")]
    names = [history_name(node, cluster) for cluster, node in pairs]

    assert len(set(names)) == len(pairs)
    assert all(len(name) <= 253 and ".-" not in name for name in names)


@pytest.mark.parametrize(
    ("created", "heartbeat", "known"),
    [
        (0, 900, ["client", "serving"]),
        (0, 1100, ["client", "serving"]),  # Its clock may be a little ahead.
        (0, 2000, ["serving"]),  # It has a client certificate that was never recorded.
        (-9, -9, ["serving"]),  # It fell silent before it could have collected the certificate.
        (2000, 2000, []),  # They were an earlier Node's.
    ],
)
def test_a_record_counts_only_if_the_node_can_still_be_using_it(created, heartbeat, known):
    last = dict.fromkeys(["client", "serving"], Validity(0, 1000))
    names = {"name": "w1", "uid": "1", "version": "1"}
    history = Summary(**names, **last, node="w1", cluster="", node_missing_since=None)
    node = Node(**names, created=created, heartbeat=heartbeat, ready="Unknown")

    assert [kind for kind in Kind if history.current(kind, node)] == known
