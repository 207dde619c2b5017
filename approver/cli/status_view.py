"""How `status` looks."""

import sys
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from approver.cli.effective_config_view import effective_config_fields, pause_field
from approver.cli.kubectl_flags import DATA_FORMATS
from approver.cli.output import age, console, counted, print_data, print_fields, print_table
from approver.commands.status import Row, Status
from approver.rules.checks import a_few

ROWS_ON_SCREEN = 20


class StatusView:
    def __init__(self, output: str | None, is_dump: bool) -> None:
        self._output, self._is_dump, self._out = output, is_dump, console()
        self._last: object = None

    def update(self, status: Status) -> None:
        """Redraws a screen. To a pipe it adds the whole, but only when there is news."""
        if self._out.is_terminal and self._output not in DATA_FORMATS:
            with self._out:  # One write, so that it does not flicker.
                self._out.clear()
                self.show(status)
            return
        rows = [replace(row, waiting_seconds=0) for row in status.waiting + status.strangers]
        news = rows, status.leader.state, status.leader.holder, status.paused, status.unknown
        if news != self._last:
            self._last = news
            if self._output != "json":
                print("---" if self._output == "yaml" else f"--- {status.as_of}")
            self.show(status)
            sys.stdout.flush()

    def show(self, status: Status) -> None:
        if self._output in DATA_FORMATS:
            print_data(status, self._output)
            return
        out = self._out
        if status.waiting or (status.strangers and self._output == "wide"):
            self._show_rows(status)
        else:
            out.print("No node waits for a certificate.")
        if status.totals:
            out.print()
            totals = ([each.reason, str(each.nodes), each.next_step] for each in status.totals)
            print_table(out, ["REASON", "NODES", "NEXT STEP"], totals)
        out.print()
        print_fields(out, self._fields(status))

    def _show_rows(self, status: Status) -> None:
        headings = ["NODE", "KIND", "WAITING", "REASON", "ABANDONED"]
        if self._output == "wide":
            rows = [(row, "") for row in status.waiting]
            rows += [(row, f"no kubelet: filed by {row.requester}; ") for row in status.strangers]
            cells = ([*_cells(row), row.csr, who + row.detail] for row, who in rows)
            print_table(self._out, [*headings, "CSR", "DETAIL"], cells)
            return
        shown = _sample(status.waiting) if self._out.is_terminal else status.waiting
        print_table(self._out, headings, map(_cells, shown))
        if hidden := len(status.waiting) - len(shown):
            self._out.print(f"... and {hidden:,} more, which -o wide or a pipe shows.")

    def _fields(self, status: Status) -> list[tuple[str, str]]:
        fields = [("Leader", str(status.leader)), pause_field(status.paused, status.basis)]
        fields += effective_config_fields(status.basis, status.as_of if self._is_dump else "")
        fields += [("Unknown", why) for why in status.unknown]
        if names := {row.node for row in status.waiting if row.known is False}:
            fields.append(("Note", f"no Machine or Node, and so no alert, for {a_few(names)}"))
        if status.strangers and self._output != "wide":
            requests = counted(len(status.strangers), "request")
            fields.append(("Note", f"-o wide also shows {requests} that no kubelet filed"))
        return fields


def _cells(row: Row) -> list[str]:
    return [row.node, row.kind, age(row.waiting_seconds), row.reason, str(row.abandoned)]


def _sample(rows: Sequence[Row]) -> Sequence[Row]:
    """The first few of each reason, so that a common one does not hide a rare one."""
    if len(rows) <= ROWS_ON_SCREEN:
        return rows
    share = max(1, ROWS_ON_SCREEN // 2 // len({row.reason for row in rows}))
    seen, shown = Counter[str](), []
    for row in rows:
        seen[row.reason] += 1
        if seen[row.reason] <= share:
            shown.append(row)
    return shown
