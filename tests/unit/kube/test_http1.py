"""How one pooled connection takes the bytes that arrive on it."""

import pytest

from approver.kube.request import MAX_ERROR_BYTES, BrokenError, OversizeError, Reply
from tests.support.wire import OK, exchange

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"
THROTTLED = b"HTTP/1.1 429 \r\nDATE: now\r\nretry-after: 2 \r\nContent-Length: 0\r\n\r\n"
EMPTY = Reply(200, b"{}")


@pytest.mark.parametrize("step", [1, 7, 1000])
@pytest.mark.parametrize(
    ("received", "expected", "is_reusable"),
    [
        (OK, EMPTY, True),
        (CHUNKED, EMPTY, True),
        (THROTTLED, Reply(429, b"", "2"), True),
        (b"HTTP/1.1 103 Early Hints\r\nDate: early\r\n\r\n" + OK, EMPTY, True),
        (OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n"), EMPTY, False),
        (b"HTTP/1.0 200 OK\r\n\r\n{}", EMPTY, False),
        # What follows a reply must never be taken for the next request's.
        (OK + THROTTLED, EMPTY, False),
        (OK + b"HTTP/1.1 404", EMPTY, False),
        (OK[:-1], BrokenError, False),
        (CHUNKED[:-5], BrokenError, False),
        (b"", BrokenError, False),
        (b"SSH-2.0-OpenSSH\r\n", BrokenError, False),
        (b"HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: h2\r\n\r\n" + OK, BrokenError, False),
        (OK.replace(b"OK\r\n", b"OK\r\nContent-Length: 1\r\n"), BrokenError, False),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 1000, OversizeError, False),
    ],
)
async def test_a_reply_is_whole_or_an_error(received, expected, is_reusable, step):
    assert exchange(received, step) == (expected, is_reusable)


async def test_the_date_is_reported_before_the_body_and_only_for_the_final_reply():
    heads = []
    early = b"HTTP/1.1 103 Early Hints\r\nDate: early\r\n\r\n"
    exchange(early + THROTTLED.replace(b": 0", b": 9"), 7, on_head=lambda *head: heads.append(head))
    assert heads == [(429, "now")]


async def test_a_fault_in_our_own_callback_is_not_blamed_on_the_connection():
    assert exchange(OK, 1000, on_head=lambda *_: 1 / 0) == (ZeroDivisionError, False)


async def test_a_long_error_is_cut_off_and_keeps_its_status():
    received = b"HTTP/1.1 500 \r\nContent-Length: 4194304\r\n\r\n" + b"x" * 2**22
    reply, is_reusable = exchange(received, 4096, max_bytes=2**21)
    assert (reply.status, is_reusable) == (500, False)
    assert len(reply.body) <= MAX_ERROR_BYTES + 4096
