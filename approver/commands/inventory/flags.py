"""Makes an inventory of hosts, or checks one.

import prints an inventory from a CSV, from the JSON of ansible-inventory --list, or
from a cluster's Nodes. check reads one as the controller would, and needs no cluster.

examples:
  machine-approver inventory import hosts.csv > inventory.yaml
  machine-approver inventory import netbox_devices.csv --where Status=Active
  ansible-inventory -i hosts.ini --list | machine-approver inventory import -
  machine-approver inventory import --from-nodes
  machine-approver inventory check inventory.yaml

exit codes: 0 imported or valid, 1 invalid or missing, 2 bad usage
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from approver.commands.shared.kubectl_flags import add_connection_flags, add_from, read_target
from approver.deployment.target import Target
from approver.errors import UsageError
from approver.runtime.parser import add_list, add_switch

_FILE_FLAGS = (
    "--name-column",
    "--address-column",
    "--provider-id-column",
    "--where",
    "--merge-rows",
    "--group",
)
_NODE_FLAGS = ("--from-nodes", "--from", "--kubeconfig", "--context", "--cluster")


@dataclass(frozen=True, slots=True)
class CsvOptions:
    """A column is given by its heading, or by its number from 1."""

    name_column: str | None = None
    address_columns: Sequence[str] = ()
    provider_id_column: str | None = None
    where: Sequence[tuple[str, str]] = ()  # A column, and a value that selects a row.
    merge_rows: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    action: str
    file: Path | None  # None with --from-nodes.
    shared_addresses: tuple[str, ...]  # As written.
    csv: CsvOptions
    ansible_groups: tuple[str, ...]
    target: Target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s {import FILE | import --from-nodes | check FILE} [FLAGS]"
    parser.add_argument("action", choices=["import", "check"])
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE", help="- is standard input")
    add_list(
        parser,
        "--shared-address",
        metavar="ADDRESS",
        help="a name or address that several hosts may have; repeatable",
    )
    group = parser.add_argument_group("from a CSV (COLUMN is a heading, or a number from 1)")
    group.add_argument("--name-column", metavar="COLUMN", help="the column with the Node's name")
    group.add_argument(
        "--address-column",
        action="append",
        metavar="COLUMN",
        help="a column with IP addresses or further names; repeatable",
    )
    group.add_argument(
        "--provider-id-column", metavar="COLUMN", help="the column with the providerID"
    )
    group.add_argument(
        "--where",
        type=_condition,
        action="append",
        metavar="COLUMN=VALUE",
        help="take only the rows with this value; repeatable",
    )
    add_switch(group, "--merge-rows", help="a host may have several rows, one for each address")

    group = parser.add_argument_group("from Ansible")
    add_list(group, "--group", metavar="NAME", help="take only this group's hosts; repeatable")
    group = parser.add_argument_group("from Nodes")
    add_switch(group, "--from-nodes", help="list the Nodes, with the addresses that they report")
    add_from(group, "with --from-nodes, read a dump rather than a cluster")
    add_connection_flags(parser)


def read(args: argparse.Namespace) -> Options:
    _check_usage(args)
    return Options(
        action=args.action,
        file=args.file,
        shared_addresses=tuple(args.shared_address),
        csv=CsvOptions(
            name_column=args.name_column,
            address_columns=args.address_column or (),
            provider_id_column=args.provider_id_column,
            where=args.where or (),
            merge_rows=args.merge_rows,
        ),
        ansible_groups=tuple(args.group),
        target=read_target(args),
    )


def _check_usage(args: argparse.Namespace) -> None:
    if args.action == "check":
        use, unusable = "check", [*_FILE_FLAGS, *_NODE_FLAGS, "--shared-address"]
    elif args.from_nodes:
        use, unusable = "--from-nodes", [*_FILE_FLAGS]
    else:
        use, unusable = "import FILE", [*_NODE_FLAGS]
    if args.action == "import" and bool(args.file) == args.from_nodes:
        raise UsageError("import takes either a FILE or --from-nodes")
    if args.action == "check" and not args.file:
        raise UsageError("check needs a FILE")
    for flag in unusable:
        if getattr(args, "dumps" if flag == "--from" else flag[2:].replace("-", "_")):
            raise UsageError(f"{flag} does not go with {use}")


def _condition(written: str) -> tuple[str, str]:
    column, equals, value = written.partition("=")
    if not (column and equals):
        raise argparse.ArgumentTypeError(f"{written[:64]!r} is not COLUMN=VALUE")
    return column, value
