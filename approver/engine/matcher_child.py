"""The program that `matcher.py` runs: one line of JSON in, one line out.

It imports only the standard library, so that it starts quickly.
"""

import json
import re
import resource
import signal
import sys
from contextlib import suppress

CPU_SECONDS = 1
MEMORY = 48 * 2**20  # It counts against the approver's container.


def main() -> None:
    with suppress(ValueError):  # The limit is lower already, or the platform has none.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for line in sys.stdin:
        text, flags, names = json.loads(line)
        pattern = re.compile(text, flags)
        # The kernel ends us with SIGPROF, even if the parent is gone. CPU time, unlike the clock,
        # gives the same verdict on a busy machine.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            print(json.dumps([bool(pattern.fullmatch(name)) for name in names]), flush=True)
        except MemoryError:
            signal.raise_signal(signal.SIGPROF)
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main()
