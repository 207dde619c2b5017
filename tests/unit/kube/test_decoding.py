from io import BytesIO
from random import Random

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from approver.kube.decoding import ArrivingList, decode, decode_items
from approver.kube.errors import UnreachableError
from approver.kube.projection import Projection

ABYSS = "[" * 2000 + "]" * 2000
TRICKY = st.text('"\\[]{}x', max_size=6)
SHALLOW = st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner))


@given(SHALLOW, SHALLOW)
def test_what_lies_beside_an_abyss_is_read_whole(before, after):
    decoded = decode(orjson.dumps({"a": before, "b": orjson.Fragment(ABYSS), "c": after}))
    assert (decoded["a"], decoded["c"]) == (before, after)


@pytest.mark.parametrize(
    "reply", ["", "null", "<html>", '{"a": "', '{"a":' + ABYSS[:-1], ABYSS], ids=len
)
def test_what_is_no_json_object_is_an_error(reply):
    with pytest.raises(UnreachableError, match="not JSON"):
        decode(reply.encode())


@pytest.mark.parametrize("odd", [b'"\xff"', b'"\\ud800"', b"1e999", b"9" * 5000], ids=len)
def test_whatever_go_takes_for_json_spoils_nothing_beside_it(odd):
    assert decode(b'{"odd": %s, "port": 10250}' % odd)["port"] == 10250


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r"\ud800", "\ufffd"),
        (r"\uDC00\ud83d\ude00", "\ufffd\U0001f600"),
        (r"\\ud800\\\ud800", "\\ud800\\\ufffd"),
    ],
)
def test_half_a_surrogate_pair_is_read_as_go_reads_it(written, read):
    assert decode(f'{{"name": "{written}"}}'.encode()) == {"name": read}


@pytest.mark.parametrize("odd", [b"7", b'"\xff"', b"1e999", ABYSS.encode()], ids=len)
def test_the_items_of_a_list_are_read_whatever_one_of_them_holds(odd):
    items = decode_items(b'{"items": [{"n": 1, "odd": %s}, {"n": 2}]}' % odd)
    assert [each["n"] for each in items] == [1, 2]


@pytest.mark.parametrize("reply", [b"{}", b'{"items": 7}', b"<html>"])
def test_what_has_no_items_is_no_empty_list(reply):
    with pytest.raises(UnreachableError):
        decode_items(reply)


def test_items_are_projected_unless_they_are_odd():
    reply = b'{"items": [{"spec": {"a": 1, "b": 2}}, {"spec": 3, "c": 4}]}'
    items = decode_items(reply, Projection(["spec.a"]).item)
    assert list(items) == [{"spec": {"a": 1}}, {"spec": 3, "c": 4}]


@pytest.mark.parametrize("seed", range(40))
def test_a_list_that_is_read_as_it_arrives_has_the_same_objects(seed, monkeypatch):
    monkeypatch.setattr("approver.kube.decoding.DECODED_AT_ONCE", 200)
    random, projection = Random(seed), Projection(["spec.a"])
    head = random.choice([{}, {"apiVersion": "v1", "kind": "Machine"}])
    decoy = head | {"metadata": {"name": "decoy"}}
    specs = [{"a": 1}] * 20 + [{"a": [decoy, decoy]}, {"a": '},{"metadata":'}, {"b": [decoy] * 2}]
    specs += ["odd"] * (seed % 2)
    objects = [
        head | {"metadata": {"name": f"n{n}"}, "spec": random.choice(specs)} for n in range(200)
    ]
    reply = orjson.dumps({"kind": "List", "items": objects, "metadata": {"continue": ""}})

    early = []
    arriving, source = ArrivingList(projection.page, early.extend), BytesIO(reply)
    while chunk := source.read(random.randint(1, 300)):
        arriving.write(chunk)

    found = [*early, *decode_items(arriving.getvalue(), projection.item)]
    assert found == list(decode_items(reply, projection.item))
    assert len(early) > 100 or "odd" in specs
