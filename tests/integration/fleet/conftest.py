"""Three real API servers: `cluster` is the management cluster, and `east` and `west` are served."""

import pytest
import pytest_asyncio

from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.management import Management
from tests.support.api.cluster import Cluster


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def east_plane():
    async with ControlPlane.start() as plane:
        yield plane


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def west_plane():
    async with ControlPlane.start() as plane:
        yield plane


@pytest.fixture
async def east(east_plane):
    async with Cluster.on(east_plane) as cluster:
        yield cluster


@pytest.fixture
async def west(west_plane):
    async with Cluster.on(west_plane) as cluster:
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
