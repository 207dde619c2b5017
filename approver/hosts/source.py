"""The interface between an engine and whatever knows a cluster's hosts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from approver.model.host import Host
from approver.rules.questions import LiveHost
from approver.runtime.store import Store


class HostSource(ABC):
    """An engine only reads a source. Whoever created the source keeps its stores up to date."""

    kind: str  # The `kind` of its hosts.
    # The caches of its hosts. An engine subscribes to them, and uses no host while one is stale.
    stores: Sequence[Store[Any]]

    @abstractmethod
    def find(self, name_or_address: str) -> tuple[Host, ...]:
        """The cached hosts that have it among their `mentions`. It must not scan every host."""

    @abstractmethod
    async def read_live(self, wanted: LiveHost) -> Host | None:
        """Reads one host past the cache, or returns None if it is gone. Raises KubeError."""

    def affected_by(self, changed: Sequence[Host]) -> Iterable[str]:
        """The names and addresses whose users must be evaluated again when these hosts change."""
        return [each for host in changed for each in host.lookup_keys]

    async def wait_for_first_list(self) -> None:
        """Returns once the first attempt to fill the stores has ended, even if it failed."""
        return
