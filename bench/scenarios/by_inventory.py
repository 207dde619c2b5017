"""The same burst of serving requests, approved in turn by Machines and by an inventory."""

from dataclasses import dataclass
from functools import partial

from approver.sandbox.resources import CSRS, name_of
from bench.contenders import with_inventory
from bench.fleet import inventory_of
from bench.results import BY_INVENTORY
from bench.scenarios.burst import drain
from bench.testbed import Plan, Testbed


@dataclass(frozen=True)
class ByInventory:
    size: int
    rounds: int

    async def __call__(self, plan: Plan) -> None:
        async with Testbed.set_up(plan) as testbed:
            cluster = testbed.cluster
            hosts = await testbed.add_joined_hosts(plan.sized(self.size))
            inventory = cluster.plane.workspace.write("inventory.yaml", inventory_of(hosts))
            plan.on_step(f"filing {len(hosts):,} requests")
            requests = await cluster.create_all(host.serving_request() for host in hosts)
            names, pending = set(map(name_of, requests)), await testbed.dump(CSRS)
            for contender in plan.order(self.rounds, 0, with_inventory(BY_INVENTORY, inventory)):
                await testbed.load(CSRS, pending)
                await testbed.turn(contender, partial(drain, names))
