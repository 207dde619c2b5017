"""Prints the public names that no release has yet, as JSON. For a new release, run:

python -m tests.support.releases.record > names.json

Then move that file to the release's folder, as public_names.json.
"""

import asyncio
import json

from approver.sandbox.control_plane import ControlPlane
from tests.support.api.cluster import Cluster
from tests.support.releases import from_cluster, from_source, public_names


async def new_names():
    names = {kind: read() for kind, read in from_source.READERS.items()}
    async with ControlPlane.start() as plane:
        for read in from_cluster.READERS:
            async with Cluster.on(plane) as cluster:
                names |= await read(cluster)
    return {kind: sorted(set(found) - public_names(kind)) for kind, found in names.items()}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(new_names()), indent=1))
