"""Turns a reply into a JSON object."""

import re
from typing import Any

import orjson

from approver.kube.errors import UnreachableError

Json = dict[str, Any]

KEPT_DEPTH = 32  # Far below any field that we read.

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def decode(reply: bytes) -> Json:
    decoded = _load(reply)
    if decoded is None:
        # The API server stores JSON ten times as deep as orjson reads, and anyone who may file a
        # CSR can put such a thing in its managedFields. That must not spoil the whole list.
        decoded = _load(_without_depths(reply))
    if not isinstance(decoded, dict):
        raise UnreachableError(
            f"the API server's reply is not JSON ({reply[:60]!r}): check what stands in front of it"
        )
    return decoded


def _load(reply: bytes) -> object:
    try:
        return orjson.loads(reply)
    except orjson.JSONDecodeError:
        return None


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
