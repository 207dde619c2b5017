"""The scripts of the real cluster start nothing as the host's root. This starts no cluster."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.real_cluster.prerequisites import SCRIPTS

pytestmark = pytest.mark.skipif(
    Path("/proc/sys/kernel/panic").stat().st_uid != os.geteuid(),
    reason="only the host's root can be refused",
)


@pytest.mark.parametrize("disguise", [[], ["unshare", "--map-user=1000"]], ids=["plain", "mapped"])
@pytest.mark.parametrize("script", ["host.sh", "start.sh", "kubeadm.sh"])
def test_the_hosts_root_is_refused(script, disguise):
    # Without arguments, a script that failed to refuse would still start nothing.
    done = subprocess.run([*disguise, SCRIPTS / script], capture_output=True, text=True, timeout=20)

    assert done.returncode == 1
    assert "refusing to run a kubelet as the host's root" in done.stderr
