"""The text output of `status`: the answer in one sentence, and then the details."""

import sys
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from approver.advice.wording import word
from approver.commands.shared.effective_config_view import effective_config_fields, pause_field
from approver.commands.shared.kubectl_flags import DATA_FORMATS
from approver.commands.shared.selection import print_node_names
from approver.commands.shared.strangers_view import show_strangers
from approver.commands.shared.waiting_rows import WaitingRow
from approver.commands.status.summary import BannedNode, Status, Unrecognized
from approver.model.request import Kind
from approver.rules.checks import a_few
from approver.rules.next_step import EXPLAIN
from approver.rules.reasons import Reason
from approver.runtime.text import printable
from approver.terminal.console import console
from approver.terminal.output import (
    ROWS_ON_SCREEN,
    age,
    counted,
    print_data,
    print_fields,
    print_notes,
    print_table,
)

DETAILS_ON_SCREEN = SIGNERS_ON_SCREEN = 5

# The rows with these reasons say too little without their detail.
_NEED_DETAIL = (Reason.DENIED, Reason.SIGNING_FAILED, Reason.UNKNOWN_REQUESTER)


class StatusView:
    def __init__(self, output: str | None, is_dump: bool) -> None:
        self._output, self._is_dump, self._out = output, is_dump, console()
        self._last: object = None

    def update(self, status: Status) -> None:
        """Redraws a terminal. In a pipe it prints the status again, but only if it has changed."""
        if self._output in (None, "wide") and self._out.is_terminal:
            with self._out.redrawn():
                self.show(status)
            return
        rows = [replace(row, waiting_seconds=0) for row in status.waiting + status.strangers]
        leader = status.leader.state, status.leader.holder
        others = status.unknown, status.silence, status.other_signers
        of_nodes = status.self_signed, status.bans, status.unrecognized
        summary = rows, leader, status.paused, status.pauses, others, of_nodes
        if summary != self._last:
            self._last = summary
            if self._output not in ("json", "name"):
                print("---" if self._output == "yaml" else f"--- {status.as_of}")
            self.show(status)
            sys.stdout.flush()

    def show(self, status: Status) -> None:
        if self._output in DATA_FORMATS:
            print_data(status, self._output)
            return
        if self._output == "name":
            print_node_names(row.node for row in status.waiting)
            print_notes("Unknown", *status.unknown)
            return
        out = self._out
        out.print(printable(_headline(status)), style="bold")
        for pause in status.pauses:
            out.print(printable(str(pause)), soft_wrap=True)
        for silence in status.silence:
            print_fields(out, [("Silent", f"{silence.summary} {silence.next_step}")])
        print_fields(out, self._bans(status))
        if status.waiting or (status.strangers and self._output == "wide"):
            out.print()
            self._show_rows(status)
        if status.totals:
            out.print()
            totals = ([each.reason, str(each.nodes), str(each.next_step)] for each in status.totals)
            print_table(out, ["REASON", "NODES", "NEXT STEP"], totals)
        if self._output != "wide":
            show_strangers(out, [row for row in status.strangers if row.known])
        out.print()
        print_fields(out, self._fields(status))

    def _show_rows(self, status: Status) -> None:
        headings = ["NODE", "KIND", "WAITING", "REASON", "ABANDONED"]
        if self._output == "wide":
            rows = [(row, "") for row in status.waiting]
            rows += [(row, f"{row.requester} is not a kubelet. ") for row in status.strangers]
            cells = ([*_cells(row), row.csr, who + row.detail] for row, who in rows)
            print_table(self._out, [*headings, "CSR", "DETAIL"], cells)
            return
        shown = _sample(status.waiting) if self._out.is_terminal else status.waiting
        print_table(self._out, headings, map(_cells, shown))
        if hidden := len(status.waiting) - len(shown):
            self._out.print(f"... and {hidden:,} more. To list them all, add -o wide.")
        if details := [row for row in shown if row.reason in _NEED_DETAIL][:DETAILS_ON_SCREEN]:
            self._out.print()
            lines = dict.fromkeys(f"{row.node}: {row.detail}" for row in details)
            print_fields(self._out, (("Detail", line) for line in lines))

    def _bans(self, status: Status) -> list[tuple[str, str]]:
        is_cut = self._out.is_terminal and self._output != "wide"
        shown = status.bans[:ROWS_ON_SCREEN] if is_cut else status.bans
        lines = [_describe_ban(each) for each in shown]
        if hidden := len(status.bans) - len(shown):
            lines.append(f"... and {hidden:,} more. To list them all, add -o wide.")
        return [("Banned", line) for line in lines]

    def _fields(self, status: Status) -> list[tuple[str, str]]:
        fields = [("Leader", str(status.leader))]
        if not status.paused:  # Otherwise the headline says so.
            fields.append(pause_field(status.paused, status.basis, (), self._is_dump))
        fields += effective_config_fields(status.basis, status.as_of if self._is_dump else "")
        fields += [("Unknown", why) for why in status.unknown]
        if status.bans_unknown:
            fields.append(("Bans", f"unknown: {status.bans_unknown}"))
        if status.selected is not None:
            fields.append(("Selected", f"{counted(status.selected, 'Node')}, and no other name"))
        if names := {row.node for row in status.waiting if row.known is False}:
            why = (
                "Alerts cover only names that a Node has, or that a Machine or the inventory lists"
            )
            fields.append(("Note", f"No alert fires for {a_few(names)}. {why}."))
        if status.hint:
            fields.append(("Note", status.hint))
        if status.unrecognized:
            fields.append(("Note", _unrecognized(status.unrecognized)))
        for each in status.self_signed:
            cluster = status.basis.cluster
            step = word("For the next step, run:", EXPLAIN, node=each.nodes[0], cluster=cluster)
            fields.append(("Note", f"{each.summary} {step}"))
        if status.other_signers:
            fields.append(("Note", _other_signers(status.other_signers)))
        return fields


def _headline(status: Status) -> str:
    count = len({row.node for row in status.waiting})
    if count:
        answer = (
            f"{counted(count, 'node')} {'is' if count == 1 else 'are'} waiting for a certificate"
        )
        answer += ", but some objects could not be read" if status.unknown else ""
    elif status.unknown:
        answer = "it is not known whether a node is waiting, because some objects could not be read"
    elif status.selected == 0:
        answer = "no Node has these labels"
    elif named := {row.node for row in status.strangers if row.known}:
        answer = f"no node is known to be waiting, but another identity asks for {a_few(named)}"
    elif any(row.kind is Kind.CLIENT for row in status.strangers):
        answer = "no node is known to be waiting, but an unrecognized requester asks to join"
    elif status.silence:
        answer = "no node is asking for a certificate, but not every Node sends heartbeats"
    else:
        answer = "no node is waiting for a certificate"
    if status.paused:
        return f"Approvals are paused, and {answer}."
    return f"{answer[0].upper()}{answer[1:]}."


def _describe_ban(ban: BannedNode) -> str:
    """The note comes last, where it can pass for nothing else."""
    since = ban.banned_at and f" since {ban.banned_at}"
    by = ban.banned_by and f" by {ban.banned_by}"
    return f"{ban.node}{since}{by}" + (ban.note and f": {ban.note}")


def _unrecognized(found: Unrecognized) -> str:
    step = "If your kubelets bootstrap as that, add it to nodeClientCert.requesters. "
    return (
        f"Unrecognized requesters ({a_few(found.requesters)}) have "
        f"{counted(found.requests, 'pending request')} for {a_few(found.nodes)}. "
        f"{step if found.joins else ''}No alert fires. -o wide lists those that still wait."
    )


def _other_signers(counts: dict[str, int]) -> str:
    signers = [f"{count:,} for {signer}" for signer, count in counts.items()]
    if hidden := len(signers[SIGNERS_ON_SCREEN:]):
        signers[SIGNERS_ON_SCREEN:] = [f"and others for {counted(hidden, 'more signer')}"]
    return f"Pending requests of signers that the approver does not handle: {', '.join(signers)}"


def _cells(row: WaitingRow) -> list[str]:
    return [row.node, row.kind, age(row.waiting_seconds), row.reason, str(row.abandoned)]


def _sample(rows: Sequence[WaitingRow]) -> Sequence[WaitingRow]:
    """The first few rows of each reason, so that a common reason does not hide a rare one."""
    if len(rows) <= ROWS_ON_SCREEN:
        return rows
    share = max(1, ROWS_ON_SCREEN // 2 // len({row.reason for row in rows}))
    seen, shown = Counter[str](), []
    for row in rows:
        seen[row.reason] += 1
        if seen[row.reason] <= share:
            shown.append(row)
    return shown
