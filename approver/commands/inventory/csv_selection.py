"""Chooses the rows of a CSV. An asset list also has retired hosts, switches and sums."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence

from approver.commands.inventory import headings
from approver.commands.inventory.addresses import is_blank, starts_with_ip
from approver.commands.inventory.csv_columns import (
    ChosenColumns,
    as_flag_value,
    columns_headed,
    find_column,
)
from approver.commands.inventory.csv_table import CsvRow, CsvTable
from approver.commands.inventory.hosts import shown
from approver.commands.inventory.not_nodes import is_other_name, is_other_role, is_virtual_role
from approver.terminal.output import counted

# The first three are NetBox's, for a device, a VM or an address that is in use.
_IN_SERVICE = ("active", "dhcp", "slaac", "ready", "online", "running", "inuse", "inservice", "")
_MOST_LISTED = 5
_TOTAL = re.compile(r"(grand|sub)?(total|sum|average|count)s?")
_COUNT = re.compile(r"\d{1,12}", re.ASCII)


def select_rows(
    table: CsvTable, columns: ChosenColumns, where: Sequence[tuple[str, str]], warnings: list[str]
) -> list[CsvRow]:
    """Adds a warning for what it leaves out unasked. Raises ValueError."""
    header = table.header
    wanted: dict[int, set[str]] = {}
    for given, value in where:
        wanted.setdefault(find_column(header, given), set()).add(value.strip().casefold())
    rows = leave_out(table.rows, lambda row: row[0].startswith("#"), "starting with #", warnings)
    sums = _lines_of_sums(rows, columns)
    rows = leave_out(rows, lambda row: row.line in sums, "of sums", warnings)
    for column, values in wanted.items():
        for value in sorted(values - {row[column].casefold() for row in rows}):
            warnings.append(f"No row has {shown(value)} in column {shown(header[column])}.")
    rows = [row for row in rows if all(row[each].casefold() in wanted[each] for each in wanted)]

    networks = [each for each in columns_headed(header, "Interface", "VRF") if each not in wanted]
    rows = leave_out(
        rows,
        lambda row: any(headings.is_management(row[each]) for each in networks),
        "on a management interface or VRF",
        warnings,
    )
    for column in set(_role_columns(header)) - wanted.keys():
        rows = _without_other_roles(header, rows, column, warnings)
    if columns.name not in wanted:
        why = "named like a bastion, a virtual IP or localhost"
        rows = leave_out(rows, lambda row: is_other_name(row[columns.name]), why, warnings)
    for column in columns_headed(header, "Status", "status__name"):
        if column not in wanted:
            _require_in_service(header, rows, column)
    return rows


def virtual_rows(table: CsvTable) -> list[CsvRow]:
    """Those of an address that moves between hosts, so that another host can answer at it."""
    roles = _role_columns(table.header)
    return [row for row in table.rows if any(is_virtual_role(row[each]) for each in roles)]


def _role_columns(header: CsvRow) -> list[int]:
    return columns_headed(
        header, "Role", "role__name", "Device role", "Function", "Purpose", "Type"
    )


def _without_other_roles(
    header: CsvRow, rows: list[CsvRow], column: int, warnings: list[str]
) -> list[CsvRow]:
    roles = sorted({row[column] for row in rows if is_other_role(row[column])})
    why = f"whose {shown(header[column])} is {' or '.join(map(shown, roles[:_MOST_LISTED]))}"
    return leave_out(rows, lambda row: is_other_role(row[column]), why, warnings)


def _lines_of_sums(rows: list[CsvRow], columns: ChosenColumns) -> set[int]:
    """In another language, such a row is known by its numbers, which add up the hosts'."""
    bare = [row for row in rows if not any(starts_with_ip(row[each]) for each in columns.addresses)]
    lines = {row.line for row in bare if _TOTAL.fullmatch(headings.key_of(row[columns.name]))}
    bare = [row for row in bare if all(is_blank(row[each]) for each in columns.addresses)]
    others = lines | {row.line for row in bare}
    hosts, sums = [row for row in rows if row.line not in others], Counter[int]()
    for row in hosts if bare and hosts[1:] else ():
        sums.update(_counts(row))
    return lines | {
        row.line for row in bare if _counts(row) and _counts(row).items() <= sums.items()
    }


def _counts(row: CsvRow) -> dict[int, int]:
    return {column: int(cell) for column, cell in enumerate(row.cells) if _COUNT.fullmatch(cell)}


def leave_out(
    rows: list[CsvRow], applies: Callable[[CsvRow], bool], why: str, warnings: list[str]
) -> list[CsvRow]:
    left_out = {row.line for row in rows if applies(row)}
    if left_out:
        lines = ", ".join(map(str, sorted(left_out)[:_MOST_LISTED]))
        more = ", ..." if len(left_out) > _MOST_LISTED else ""
        warnings.append(f"Left out {counted(len(left_out), 'row')} {why} (line {lines}{more}).")
    return [row for row in rows if row.line not in left_out]


def _require_in_service(header: CsvRow, rows: list[CsvRow], column: int) -> None:
    """A planned host may be about to join, and a failed one may come back. Only a person knows."""
    doubtful = next((row for row in rows if headings.key_of(row[column]) not in _IN_SERVICE), None)
    if doubtful is None:
        return
    statuses = sorted(
        {row[column] for row in rows if row[column].isprintable()},
        key=lambda each: (not each, headings.key_of(each) not in _IN_SERVICE, each),
    )
    name = as_flag_value(header, column)
    flags = [f"--where {shlex.quote(f'{name}={each}')}" for each in statuses[: 2 * _MOST_LISTED]]
    raise ValueError(
        f"line {doubtful.line}: the status is {shown(doubtful[column])}, so the host may not be "
        f"in service. Choose the rows to take with one or more of: {' '.join(flags)}"
    )
