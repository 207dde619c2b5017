"""The limit: a client that approves every request there is, checks nothing, and watches nothing.

It uses the approver's ServiceAccount, so the API server gives it the same priority level.
"""

import argparse
import asyncio
import base64
import gc
import signal
import ssl
from pathlib import Path

import orjson
import uvloop

from approver.sandbox.api import Api
from approver.sandbox.resources import CSRS, Object, path_of
from approver.sandbox.waiting import for_each

APPROVED = {"conditions": [{"type": "Approved", "status": "True", "reason": "Benchmark"}]}


async def approve_all(kubeconfig: Path, in_flight: int) -> None:
    config = orjson.loads(kubeconfig.read_bytes())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    tls = ssl.create_default_context(cadata=authority)
    async with Api(cluster["server"], tls, user["token"], connections=in_flight) as api:
        approvals = [
            (f"{path_of(each)}/approval", _approval(each)) for each in await api.items(CSRS)
        ]
        # The approver opens its connections before its first approval, from which a rate is timed.
        await asyncio.gather(*(api.request("GET", "/version") for _ in range(in_flight)))
        await for_each(approvals, lambda each: api.request("PUT", *each), in_flight=in_flight)


def _approval(request: Object) -> Object:
    """The least that the API server takes, so that nothing here holds the limit down."""
    metadata = {key: request["metadata"][key] for key in ("name", "uid", "resourceVersion")}
    kind = {"apiVersion": CSRS.api_version, "kind": CSRS.kind}
    return kind | {"metadata": metadata, "status": APPROVED}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload-cluster-kubeconfig", type=Path, required=True)
    parser.add_argument("--max-concurrent-reconciles", type=int, required=True)
    args, _ = parser.parse_known_args()
    gc.disable()
    uvloop.run(approve_all(args.workload_cluster_kubeconfig, args.max_concurrent_reconciles))
    signal.pause()  # Like any approver, it stays until it is ended.
