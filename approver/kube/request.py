"""One request and its reply, whether `pool.py` or `session.py` sends it."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

CONNECT_TIMEOUT = 5
MAX_ERROR_BYTES = 64 * 2**10
JSON_TYPE = "application/json"
HEADERS = (("User-Agent", "machine-approver"), ("Content-Type", JSON_TYPE))

Guard = Callable[[], None]


@dataclass(slots=True)
class HttpRequest:
    method: str
    target: str  # The path and the query, already quoted.
    max_bytes: float  # Of the reply.
    timeout: float  # For all of it, including the connection.
    on_head: Callable[[int, str], None]  # It gets the status and `Date` before the body is read.
    max_silence: float | None = None
    accept: str = JSON_TYPE
    body: bytes = b""
    # It runs with the connection in hand. If it raises, nothing is sent.
    guard: Guard | None = None
    may_resend: bool = False  # Once, if the server has closed an idle connection.
    is_stream: bool = False
    new_body: Callable[[], BytesIO] = BytesIO  # For a reply of status 200, in the pool.

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


class Reply(NamedTuple):
    status: int
    body: bytes  # An error's is cut off somewhere after MAX_ERROR_BYTES.
    retry_after: str = ""
    stream: AsyncGenerator[bytes] | None = None  # In place of the body, if the request `is_stream`.


class ConnectError(OSError):
    """Nothing was sent."""

    def __init__(self, cause: object, fix: str | None = None) -> None:
        super().__init__(str(cause))
        self.cause, self.fix = cause, fix


class BrokenError(ConnectionError):
    """No whole reply came."""


class OversizeError(Exception):
    pass
