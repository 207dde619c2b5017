"""Three real API servers: `cluster` is the management cluster, and `east` and `west` are served."""

from contextlib import AsyncExitStack

import pytest
import pytest_asyncio

from approver.sandbox.cluster import Cluster
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.management import Management


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def workload_planes():
    async with AsyncExitStack() as stack:
        started = []

        async def plane(number):
            while len(started) <= number:
                started.append(await stack.enter_async_context(ControlPlane.start()))
            return started[number]

        yield plane


@pytest.fixture
async def east(workload_planes):
    async with Cluster.on(await workload_planes(0)) as cluster:
        yield cluster


@pytest.fixture
async def west(workload_planes):
    async with Cluster.on(await workload_planes(1)) as cluster:
        yield cluster


@pytest.fixture
async def management(cluster):
    return await Management.on(cluster)


@pytest.fixture
def start_fleet(management, start_approver):
    async def start(*flags, via=None, **options):
        usual = await management.approver_flags(via and via.url)
        return await start_approver(*usual, *flags, bare=True, **options)

    return start
