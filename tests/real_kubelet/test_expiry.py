"""The history follows a real kubelet's renewals. `make test-kubelet` runs this in isolated.sh."""

from datetime import timedelta
from functools import partial

import pytest

from approver.sandbox import objects, rights
from approver.sandbox.machine_controller import MachineController
from approver.sandbox.resources import CSRS
from approver.sandbox.waiting import in_background
from tests.history.helpers import install_history
from tests.real_cluster import expiry
from tests.real_kubelet.host import IP, NAME

# The signer backdates by 5 minutes, so a kubelet renews after 15 to 105 s, and is late for 45 s.
# Under 129 s, it could renew without a pause.
LIFETIME = 150


@pytest.mark.timeout(600)
async def test_expiry_follows_a_renewal_and_a_late_one_shows_before_it_expires(
    cluster, host, until, start_approver, command
):
    hosts = {NAME: host}

    async def has_renewed():
        for request in await cluster.api.items(CSRS):  # As kube-controller-manager would.
            asks = request["spec"]["username"], request["spec"]["signerName"]
            is_renewal = asks == (f"system:node:{NAME}", objects.CLIENT_SIGNER)
            if is_renewal and not objects.conditions(request):
                await cluster.approve(request)
        return expiry.all_renewed(hosts, first)

    async def expiry_agrees():
        ended = await command("expiry", "-o=json", f"--namespace={rights.NAMESPACE}")
        assert ended.returncode == 0, ended.stderr
        return expiry.agrees(ended.stdout, hosts)

    await install_history(cluster)
    cluster.plane.start_signer(lifetime=timedelta(seconds=LIFETIME))
    approver = await start_approver()
    machines = MachineController(cluster)
    await machines.provision(NAME)
    await machines.report_addresses({NAME: IP})
    async with in_background(machines.run()):
        host.boot()
        first = await until("both certificates", lambda: expiry.certificates(hosts))
        await until("both renewed", has_renewed, timeout=LIFETIME)

    cluster.plane.stop_signer()
    await until("expiry agrees with the files", expiry_agrees, timeout=30)

    for kind, certificate in expiry.first_to_expire(hosts).items():
        is_overdue = partial(approver.metric, expiry.OVERDUE, kind=kind)
        await until(f"the {kind} certificate overdue", is_overdue, timeout=LIFETIME)
        assert 0.9 <= expiry.share_of_life_used(certificate) < 1
