"""`explain` works without the history, so it leaves out what it cannot read."""

from contextlib import suppress

from approver.commands.shared.histories import open_histories
from approver.errors import UserError
from approver.history.certificates import RecordedCertificate, read_certificates, time_of_approval
from approver.history.reader import AnyHistories
from approver.history.uses import read_clones
from approver.model.fields import Json, items, text
from approver.reporting.certificate_uses import Clone
from approver.snapshot.snapshot import Snapshot


class OptionalHistory:
    def __init__(self, reader: AnyHistories | None) -> None:
        self._reader = reader
        self._found: dict[str, Json] = {}

    @classmethod
    async def of(cls, snapshot: Snapshot) -> "OptionalHistory":
        try:
            return cls(await open_histories(snapshot))
        except UserError:
            return cls(None)

    async def of_node(self, node: str) -> list[RecordedCertificate]:
        """Oldest first."""
        return _certificates(await self._find(node))

    async def clones_of(self, node: str) -> list[Clone]:
        return read_clones(await self._find(node))

    async def _find(self, node: str) -> Json:
        if self._reader and node not in self._found:
            with suppress(UserError):
                self._found[node] = await self._reader.find(node) or {}
        return self._found.get(node, {})

    async def of_request(self, name: str) -> RecordedCertificate | None:
        """The latest for a CSR of that name. It reads every history, since any could have it."""
        if self._reader is None:
            return None
        try:
            found = [
                certificate
                async for history in self._reader.every()
                if any(text(each, "csr") == name for each in items(history, "certificates"))
                for certificate in _certificates(history)
                if certificate.csr == name
            ]
        except UserError:
            return None
        return max(found, key=time_of_approval, default=None)


def _certificates(history: Json) -> list[RecordedCertificate]:
    try:
        return read_certificates(history)
    except ValueError:
        return []
