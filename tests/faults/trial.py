"""One trial: rounds of faults over a busy fleet, each followed by a calm and by the verdict."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

from approver.sandbox.proxy import Proxy
from approver.sandbox.waiting import in_background
from tests.faults.faults import Faults
from tests.faults.history import Archive, History
from tests.faults.inventory import Inventory
from tests.faults.listed_fleet import ListedFleet
from tests.faults.oracle import Oracle
from tests.faults.replicas import Replicas

OWED_FOR = 30
"""Seconds that a right request may stay pending once the faults are over."""
LONGEST_CALM = 120
SHORT_LEASE = 7
QUIET_TIME = 16
"""Seconds between a lane's faults, all told. Replicas that never get to act can do no wrong."""
MAX_HOSTS_A_ROUND = 100
MAX_HOSTS_AT_ONCE = 24


@asynccontextmanager
async def witnessing(cluster):
    """An oracle that sees all that happens from now on, and the etcd where it does."""
    history = History()
    async with Archive(cluster.plane.etcd_url) as archive:
        following = archive.follow(history, after=await archive.revision())
        async with in_background(following):
            yield Oracle(history), archive


class Trial:
    def __init__(self, seed, cluster, proxy, oracle, archive, lease_seconds):
        self.problems = []
        self.felt, self.unfelt = Counter(), Counter()
        self.longest_owed = 0
        self._storms = []
        inventory = Inventory(cluster.plane.workspace, oracle.history)
        self.oracle, self.fleet = oracle, ListedFleet(cluster, oracle, inventory)
        self.replicas = Replicas(cluster, proxy, oracle.history, inventory.path, lease_seconds)
        self.faults = Faults(cluster, proxy, archive, self.replicas, self.fleet, inventory, oracle)
        self.timeline = []
        self._seed, self._rounds, self._began = seed, 0, time.monotonic()

    @classmethod
    @asynccontextmanager
    async def on(cls, cluster, seed, lease_seconds=SHORT_LEASE):
        async with AsyncExitStack() as stack:
            oracle, archive = await stack.enter_async_context(witnessing(cluster))
            proxy = await stack.enter_async_context(Proxy.start(cluster.plane))
            trial = cls(seed, cluster, proxy, oracle, archive, lease_seconds)
            await stack.enter_async_context(trial.fleet.ports)
            stack.callback(trial.replicas.stop)
            await trial.fleet.prepare()
            oracle.started = time.monotonic()
            await trial.replicas.start()
            yield trial

    async def round(self, lanes):
        """Every fault of `lanes` once. Adds to `problems`, and leaves the cluster empty."""
        self._rounds += 1
        stories, began = [], time.monotonic()
        async with asyncio.TaskGroup() as group:
            async with in_background(self._send_hosts(group, stories)):
                await asyncio.gather(*map(self._inflict, lanes))
            self._storms.append((began, time.monotonic()))
            await self._calm(stories)
            for story in stories:
                story.cancel()
        self._judge()
        await self.fleet.sweep()

    def summary(self):
        requests = self.oracle.requests().values()
        approved = [each.approved for each in requests if each.approved]
        return {
            "seed": self._seed,
            "seconds": round(time.monotonic() - self._began),
            "hosts": dict(self.fleet.told),
            "approved": len(approved),
            "approved_amid_faults": sum(a <= at <= b for at in approved for a, b in self._storms),
            "left_pending": len(requests) - len(approved),
            "excused_by_lag": len(self.oracle.excused()),
            "longest_owed_seconds": round(self.longest_owed, 1),
            "faults_felt": self.felt.total(),
            "faults_unfelt": dict(self.unfelt),
            "problems": self.problems,
        }

    def _random(self, purpose):
        """One for each purpose, so that timing does not change who draws which number."""
        return Random(f"{self._seed} {self._rounds} {purpose}")

    async def _send_hosts(self, group, stories):
        random = self._random("hosts")
        kinds, weights = zip(*self.fleet.stories.items(), strict=True)
        chosen = random.choices(kinds, weights, k=MAX_HOSTS_A_ROUND)
        for story in (*kinds, *chosen)[:MAX_HOSTS_A_ROUND]:
            if len(going := [each for each in stories if not each.done()]) >= MAX_HOSTS_AT_ONCE:
                await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
            stories.append(group.create_task(self.fleet.tell(story, random.random())))
            await asyncio.sleep(random.uniform(0.2, 1.8))

    async def _inflict(self, lane):
        random = self._random(lane[0].__name__)
        for fault in random.sample(lane, len(lane)):
            await asyncio.sleep(random.uniform(0, 2 * QUIET_TIME / len(lane)))
            name, began = fault.__name__, time.monotonic() - self._began
            was_felt = await fault(self._random(f"{name} itself"))
            (self.felt if was_felt else self.unfelt)[name] += 1
            self.timeline.append(f"{began:6.1f} to {time.monotonic() - self._began:6.1f} s  {name}")

    async def _calm(self, stories):
        """Waits until every story has ended, nothing is owed, and both replicas are back."""
        began, owed_since = time.monotonic(), {}
        while (now := time.monotonic()) < began + LONGEST_CALM:
            owed_since = {
                name: owed_since.get(name, now) for name in map(str, self.oracle.owed(now))
            }
            for request, since in owed_since.items():
                self.longest_owed = max(self.longest_owed, now - since)
                if now - since > OWED_FOR:
                    self.problems.append(
                        f"{request} is right, and was not approved in {OWED_FOR} s"
                    )
                    return
            unheard = self.replicas.unheard_since(began)
            if not (owed_since or unheard) and all(story.done() for story in stories):
                await self.replicas.ready()
                return
            await asyncio.sleep(0.5)
        waiting = sorted(self.fleet.waiting)
        self.problems.append(f"no calm: hosts {waiting} wait, and replicas {unheard} are cut off")

    def _judge(self):
        usurped = self.oracle.usurped(self.replicas.approvals_sent())
        found = [
            *(f"{request} was approved, but {why}" for request, why in self.oracle.wrongs()),
            *(f"{request} was approved by a replica that did not lead" for request in usurped),
            *(
                f"replica {replica.pid} logged a traceback"
                for replica in self.replicas.started
                if "Traceback" in replica.output()
            ),
        ]
        self.problems = list(dict.fromkeys([*self.problems, *found]))
