"""Imports an inventory, or checks one. Notes go to standard error, apart from the list itself."""

from pathlib import Path

from approver.commands.inventory.addresses import read_interface_address
from approver.commands.inventory.flags import Options
from approver.commands.inventory.from_file import MAX_IMPORT_BYTES, read_hosts, read_input
from approver.commands.inventory.hosts import build_inventory, find_inventory_warnings
from approver.commands.inventory.to_yaml import write_inventory
from approver.errors import UsageError, UserError
from approver.hosts.inventory_file import MAX_BYTES, parse_inventory
from approver.model.address import INTERNAL_IP, Address, values
from approver.model.inventory import MAX_SHARED_ADDRESSES, Inventory
from approver.terminal.output import counted, print_notes


def run(options: Options) -> int:
    origin = "standard input" if options.file == Path("-") else options.file or "the Nodes"
    try:
        if options.action == "check" and options.file:
            _check(options.file, origin)
        else:
            _import(options)
    except ValueError as error:
        raise UserError(f"{origin}: {error}") from None
    return 0


def _check(path: Path, origin: object) -> None:
    inventory = parse_inventory(read_input(path, MAX_BYTES), origin)
    print_notes("warning", *find_inventory_warnings(inventory))
    print(f"The inventory is valid: {_summary_of(inventory)}.")


def _import(options: Options) -> None:
    shared = _read_shared_addresses(options.shared_addresses)
    if options.file is None:
        # Only here, since loading the client takes as long as all the rest.
        from approver.commands.inventory.from_nodes import find_nodes, read_nodes
        from approver.commands.shared.target import run_command

        imported = read_nodes(run_command(lambda _: find_nodes(options.target)), set(shared))
    else:
        content = read_input(options.file, MAX_IMPORT_BYTES)
        imported = read_hosts(content, options.csv, options.ansible_groups, shared, options.file)
    print_notes("", *imported.notes)
    inventory = build_inventory(imported, shared)
    print(write_inventory(inventory), end="")
    # These come last, so that a long list does not scroll them out of sight.
    print_notes("warning", *imported.warnings, *find_inventory_warnings(inventory))
    print_notes("", f"Imported {_summary_of(inventory)}.")


def _read_shared_addresses(written: tuple[str, ...]) -> list[Address]:
    if len(written) > MAX_SHARED_ADDRESSES:
        raise UsageError(f"there are over {MAX_SHARED_ADDRESSES:,} shared addresses")
    try:
        return [read_interface_address(each) for each in written]
    except ValueError as error:
        raise UsageError(f"argument --shared-address: {error}") from None


def _summary_of(inventory: Inventory) -> str:
    ips = {ip for host in inventory.hosts.values() for ip in values(host.addresses, INTERNAL_IP)}
    counts = [
        counted(len(inventory.hosts), "host"),
        counted(len(ips), "IP address"),
        counted(len(inventory.shared_addresses), "shared address"),
    ]
    if marked := sum(host.control_plane for host in inventory.hosts.values()):
        counts[0] += f" ({marked:,} of the control plane)"
    return ", ".join(counts)
