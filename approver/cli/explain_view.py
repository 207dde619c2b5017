"""How `explain` looks."""

from collections import Counter

from rich.console import Console

from approver.cli.effective_config_view import effective_config_fields
from approver.cli.output import age, console, print_fields, print_table
from approver.cli.text import printable
from approver.commands.explain import Checked, Explained, Explanation
from approver.commands.recovery_plan import CHECK_THE_KUBELET


def show_explanation(explanation: Explanation, wide: bool, is_dump: bool) -> None:
    out, others = console(), explanation.other_requests
    if not explanation.requests:
        out.print(f"{printable(explanation.node)} has no request.", style="bold")
        step = f"If it should have one: {CHECK_THE_KUBELET[0].lower()}{CHECK_THE_KUBELET[1:]}"
        print_fields(out, [("Next", step)])
        out.print()
    for request in explanation.requests:
        _show_request(out, explanation.node, request)
        out.print()
    fields = effective_config_fields(explanation.basis, explanation.as_of if is_dump else "")
    if others and wide:
        rows = ([each.csr, each.kind, each.created, each.reason] for each in others)
        print_table(out, ["OTHER REQUEST", "KIND", "CREATED", "REASON"], rows)
        out.print()
    elif others:
        counts = Counter(each.reason for each in others).most_common()
        fields.insert(0, ("Others", ", ".join(f"{count} {reason}" for reason, count in counts)))
    print_fields(out, [*fields, *(("Unknown", why) for why in explanation.unknown)])


def _show_request(out: Console, node: str, request: Explained) -> None:
    if request.waiting_seconds is None:
        headline = f"{node}, {request.kind} certificate"
    else:
        headline = (
            f"{node} has waited {age(request.waiting_seconds)} for a {request.kind} certificate"
        )
    out.print(printable(f"{headline}: {request.reason}"), style="bold")
    fields = [("Request", f"{request.csr}, filed {request.created}")]
    fields += [field for check in request.checks for field in _check_fields(check)]
    fields += [("Hint", hint) for hint in request.hints]
    print_fields(out, [*fields, ("Next", request.next_step)])


def _check_fields(check: Checked) -> list[tuple[str, str]]:
    if check.result == "pass":
        return [("  ok", f"{check.wanted}: {check.seen}")]
    if check.result == "unknown":
        return [("  unknown", f"wanted {check.wanted}"), ("", f"but {check.seen}")]
    return [("  FAIL", f"wanted {check.wanted}"), ("", f"saw {check.seen}")]
