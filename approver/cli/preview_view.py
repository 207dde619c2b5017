"""The text output of `preview`: what would break, and then what else would change."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from approver.cli.effective_config_view import effective_config_fields
from approver.cli.next_steps import next_step_fields
from approver.cli.output import console, counted, print_fields, print_table, sentence
from approver.commands.preview import Comparison, Judged, Preview, UnlistedNode
from approver.commands.setup import EffectiveConfig

ROWS_SHOWN = 20


def show_preview(preview: Preview, wide: bool, is_dump: bool) -> None:
    out, broken = console(), len(preview.broken_nodes)
    if broken:
        passes = "passes" if broken == 1 else "pass"
        out.print(f"{counted(broken, 'node')} that {passes} today would be held.", style="bold")
    else:
        out.print("No node that passes today would be held.", style="bold")
    out.print()
    # Moving to an inventory changes the rule of every node, which is only worth a count.
    same_result = [each for each in preview.changes if _passes_under_both(each)]
    changed = [each for each in preview.changes if wide or not _passes_under_both(each)]
    _show_rows(out, [*changed, *preview.still_held], wide)

    judged = f"{counted(preview.nodes, 'Node')} and {counted(preview.requests, 'pending request')}"
    fields = [("Judged", judged)]
    moves = Counter((each.deployed.rule, each.candidate.rule) for each in same_result)
    for (before, after), count in moves.items():
        moved = f"{counted(count, 'request')} would pass by the rule {after} instead of {before}"
        fields.append(("Rule", moved))
    if preview.unlisted_nodes:
        names = _some(list(map(_unlisted, preview.unlisted_nodes)), wide)
        fields.append(("Unlisted", f"Nodes that are not in the inventory: {names}"))
    if preview.hosts_without_node:
        names = _some(preview.hosts_without_node, wide)
        fields.append(("No Node", f"Hosts that have no Node, and could join: {names}"))
    print_fields(out, fields)
    out.print()
    fields = effective_config_fields(preview.basis, preview.as_of if is_dump else "")
    print_fields(out, [*fields, ("Candidate", _differences(preview.basis, preview.candidate))])


def _differences(deployed: EffectiveConfig, candidate: EffectiveConfig) -> str:
    new = []
    if candidate.config != deployed.config:
        new.append(f"the config in {candidate.config}")
    if candidate.inventory != deployed.inventory:
        new.append(f"the inventory in {candidate.inventory}")
    return ", and ".join(new) or "the same as deployed"


def _show_rows(out: Console, compared: list[Comparison], wide: bool) -> None:
    if not compared:
        return
    shown = compared if wide else compared[:ROWS_SHOWN]
    rows = (
        [
            each.node,
            f"{each.csr or 'next'} ({each.kind})",
            _verdict(each.deployed),
            _verdict(each.candidate),
            each.candidate.detail and sentence(each.candidate.detail),
        ]
        for each in shown
    )
    print_table(out, ["NODE", "REQUEST", "DEPLOYED", "CANDIDATE", "DETAIL"], rows)
    if len(shown) < len(compared):
        out.print(f"... and {len(compared) - len(shown):,} more (-o wide lists them)")
    out.print()
    steps = ((each.candidate.reason, each.candidate.next_step) for each in compared)
    print_fields(out, next_step_fields(steps))


def _passes_under_both(compared: Comparison) -> bool:
    return bool(compared.deployed.passes and compared.candidate.passes)


def _verdict(judged: Judged) -> str:
    return f"passes ({judged.rule})" if judged.passes else judged.reason


def _unlisted(each: UnlistedNode) -> str:
    if each.machine:
        return f"{each.node} (Machine {each.machine})"
    return f"{each.node} (nearest: {each.nearest_host})" if each.nearest_host else each.node


def _some(names: Sequence[str], wide: bool) -> str:
    if wide or len(names) <= ROWS_SHOWN:
        return ", ".join(names)
    return (
        f"{', '.join(names[:ROWS_SHOWN])} and {len(names) - ROWS_SHOWN:,} more (-o wide lists them)"
    )
