"""An administrator's list of hosts as a host source."""

import math
import time
from collections.abc import Generator

from approver.hosts.source import HostSource
from approver.model.inventory import Inventory, ListedHost
from approver.rules.questions import LiveHost
from approver.runtime.steps import run_at_once
from approver.runtime.store import Store


class InventorySource(HostSource):
    """Lookups use `inventory`, which is swapped whole. The store only announces what changed."""

    kind = ListedHost.kind

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = Inventory()
        self.store = Store[ListedHost]("inventory")
        self.stores = [self.store]
        run_at_once(self.replace_in_steps(inventory))

    def find(self, name_or_address: str) -> tuple[ListedHost, ...]:
        return tuple(self.inventory.by_address.get(name_or_address, ()))

    async def read_live(self, wanted: LiveHost) -> ListedHost | None:
        return self.inventory.hosts.get(wanted.name)

    def replace_in_steps(self, inventory: Inventory) -> Generator[None, None, None]:
        """No decision sees half of a change. Yields after each host, so the caller can pause."""
        old, self.inventory = self.inventory, inventory
        self.store.mark_synced(time.monotonic(), math.inf)
        for name, host in inventory.hosts.items():
            self.store.put(name, host)
            yield
        for name in old.hosts:
            if name not in inventory.hosts:
                self.store.put(name, None)
            yield
