"""Connections that charge a quota for all that they receive, even what nobody asked for."""

from approver.fleet.resolver import OneThreadResolver
from approver.kube.budget import Budget
from approver.kube.connector import MAX_REPLIES, CountingProtocol, GuardedConnector

MAX_DEBT = 30  # Seconds. Only what is sent past the reader's flow control can run up this much.
PIECE = 16 * 2**10
# These are estimates, since the work happens in the event loop's own code.
HANDSHAKE_SECONDS, SECONDS_PER_READ, SECONDS_PER_BYTE = 0.02, 50e-6, 5e-9
# Longer than a cache's rest, or each proof would cost a TLS handshake. An API server allows 90.
KEEP_IDLE = 88
LARGE_REPLY = 32 * 2**10


class MeteredConnector(GuardedConnector):
    keep_spares = 1.0  # Each takes a tenth of the memory of a whole idle cluster.

    def __init__(self, budget: Budget, resolver: OneThreadResolver) -> None:
        super().__init__(
            lambda: _MeteredProtocol(budget), resolver=resolver, keepalive_timeout=KEEP_IDLE
        )
        self._budget = budget

    async def before_new_connection(self) -> None:
        await self._budget.take_turn()
        self._budget.charge(HANDSHAKE_SECONDS)

    def after_list(self) -> None:
        """A TLS connection keeps buffers of twice its largest reply, which adds up in a fleet."""
        self.close_idle_over(LARGE_REPLY)


class _MeteredProtocol(CountingProtocol):
    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def data_received(self, data: bytes) -> None:
        self._budget.charge(SECONDS_PER_READ + len(data) * SECONDS_PER_BYTE)
        for start in range(0, len(data) or 1, PIECE):  # aiohttp resumes parsing with no data.
            with self._budget.charging():
                super().data_received(data[start : start + PIECE])
            if self.received_replies > MAX_REPLIES or self._budget.debt > MAX_DEBT:
                self.cut_off()
                return
