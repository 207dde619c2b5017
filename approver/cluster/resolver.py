"""Looks up DNS names, on threads of its own: the loop's few also find the API server."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from approver.model.address import parse_ip
from approver.model.facts import Absent, Fact, Known, Unknown

MAX_LOOKUPS = 64
TIMEOUT = 5

_threads = ThreadPoolExecutor(MAX_LOOKUPS, thread_name_prefix="resolver")


async def resolve(name: str) -> Fact[frozenset[str]]:
    lookup = asyncio.get_running_loop().run_in_executor(_threads, socket.getaddrinfo, name, None)
    try:
        found = await asyncio.wait_for(lookup, TIMEOUT)
    except TimeoutError:
        return Unknown(f"no DNS answer for {name} in {TIMEOUT}s")
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == socket.EAI_AGAIN:
            return Unknown(f"no DNS answer for {name}")
        return Absent()
    return Known(frozenset(filter(None, (parse_ip(str(entry[4][0])) for entry in found))))
