"""Turns a reply into a JSON object."""

import io
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import orjson

from approver.kube.errors import TooLargeError, UnreachableError

Json = dict[str, Any]

KEPT_DEPTH = 32  # Far below any field that we read.
DECODED_AT_ONCE = 2**19  # Bytes of a list that is still arriving.

_START_OF_ITEM = re.compile(rb'"items":\[(\{.{0,400}?"metadata":)')
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f]\w\w))", re.ASCII)


def decode(reply: bytes, max_odd_bytes: float = math.inf) -> Json:
    """A reply that needs the slow decoder, and is over `max_odd_bytes`, is a TooLargeError."""
    try:
        decoded = orjson.loads(reply)
    except orjson.JSONDecodeError:
        if len(reply) > max_odd_bytes:
            raise TooLargeError("a large reply of the API server is not ordinary JSON") from None
        decoded = _decode_as_go_would(reply)
    if not isinstance(decoded, dict):
        # It is not quoted, because it may be part of a Secret.
        raise UnreachableError("the API server's reply is not JSON: check what is in front of it")
    return decoded


def decode_items(
    reply: bytes, project: Callable[[bytes], Json | None] | None = None
) -> Iterator[Json]:
    """A list's objects, one at a time: decoded all at once, a fleet would take a gigabyte."""
    try:
        raw = msgspec.json.decode(reply, type=_List).items
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        items = decode(reply).get("items")
        if not isinstance(items, list):
            raise UnreachableError("the API server's reply is not a list") from None
        return iter(items)
    return ((project and project(each)) or decode(each) for each in map(bytes, raw))


class ArrivingList(io.BytesIO):
    """Hands a list's objects to `take` as they arrive. What is left is a list of the others.

    It cuts where the text looks like the start of an object. A wrong cut gives no valid JSON.
    """

    def __init__(
        self, project: Callable[[bytes], Json | None], take: Callable[[list[Json]], None]
    ) -> None:
        super().__init__()
        self._project, self._take, self._cut_from = project, take, DECODED_AT_ONCE

    def write(self, chunk: Any, /) -> int:
        count = super().write(chunk)
        if self.tell() >= self._cut_from:
            self._cut(self.getvalue())
            self._cut_from = max(DECODED_AT_ONCE, 2 * self.tell())  # Or odd ones cost quadratic.
        return count

    def _cut(self, text: bytes) -> None:
        first = _START_OF_ITEM.search(text, endpos=1000)
        end = text.rfind(b"}," + first[1]) + 1 if first else 0
        if end and (page := self._project(text[:end] + b"]}")):
            self._take(page["items"])
            self.seek(0)
            self.truncate(super().write(b'{"items":[' + text[end + 1 :]))


def mend_escapes(written: str) -> str:
    """Half a surrogate pair becomes U+FFFD, as in Go. Python would keep it, and fail later."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], written)


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


def _decode_as_go_would(reply: bytes) -> object:
    """Slow, but one object must not spoil a whole list.

    The API server passes managedFields on byte for byte, from anyone who may file a CSR. It takes
    what orjson does not: great depth, invalid UTF-8, and numbers of any size.
    """
    try:
        written = mend_escapes(_without_depths(reply).decode(errors="replace"))
        return json.loads(written, parse_int=_short_int)
    except ValueError:
        return None


def _short_int(digits: str) -> int | None:
    return int(digits) if len(digits) <= 20 else None


def _without_depths(reply: bytes) -> bytes:
    """Puts null in place of each list or object that lies deeper than KEPT_DEPTH."""
    kept, depth, resume = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(reply):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == KEPT_DEPTH + 1:
                kept += [reply[resume : token.start()], b"null"]
                resume = token.start()
        elif token[0] in (b"]", b"}"):
            if depth == KEPT_DEPTH + 1:
                resume = token.end()
            depth -= 1
    return b"".join([*kept, reply[resume:]])
