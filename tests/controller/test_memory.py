import platform
import subprocess
import sys

import pytest

# Buffers in a cycle, with survivors between them, as broken connections leave them.
SCRIPT = """
import gc
from approver.manager.memory import release_memory

def resident():
    return int(open("/proc/self/statm").read().split()[1])

gc.disable()
before, cycle, survivors = resident(), [], []
for _ in range(500):
    cycle += [cycle, bytearray(b"x" * 100_000)]
    survivors.append(bytearray(1000))
peak = resident()
del cycle
release_memory()
print((resident() - before) / (peak - before))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is trimmed")
def test_freed_buffers_go_back_to_the_system():
    share_kept = float(subprocess.check_output([sys.executable, "-c", SCRIPT]))
    assert share_kept < 0.25
