"""The flags that select a command's cluster or dump. They follow kubectl's conventions."""

import argparse
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from approver.commands.shared.fleet_flags import add_cluster_flag, check_fleet_flags
from approver.config.machine_flags import add_machine_flags, given_apis
from approver.deployment.target import Target
from approver.errors import UserError
from approver.model.fields import timestamp
from approver.runtime.parser import add_switch, object_name

EXIT_NODES_LEFT = 3
DATA_FORMATS = ("json", "yaml")


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterOptions:
    """Of a command that works on a cluster. A subclass has a field for each flag of its own."""

    target: Target
    output: str | None

    @classmethod
    def read(cls, args: argparse.Namespace) -> Self:
        given: dict[str, Any] = vars(args) | {"target": read_target(args)}
        return cls(**{each.name: given[each.name] for each in fields(cls)})

    @property
    def data_format(self) -> str | None:
        return self.output if self.output in DATA_FORMATS else None


def add_connection_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--kubeconfig", metavar="FILE", help="default: KUBECONFIG, or ~/.kube/config"
    )
    group.add_argument("--context", metavar="NAME", help="default: the current context")
    add_cluster_flag(group)


def add_selector_flag(parser: argparse.ArgumentParser) -> None:
    """Its value is None unless it is given. `selection.py` applies it."""
    parser.add_argument(
        "-l",
        "--selector",
        metavar="SELECTOR",
        help="only the Nodes with these labels or, with --fleet, the Clusters",
    )


def add_cluster_flags(
    parser: argparse.ArgumentParser, file_prefix: str = "", prints_names: bool = False
) -> None:
    formats = (*DATA_FORMATS, "wide", *(("name",) if prints_names else ()))
    parser.add_argument("-o", "--output", choices=formats, help="the output format")
    add_connection_flags(parser)
    group = parser.add_argument_group("the approver (default: as it is deployed)")
    group.add_argument(
        "-n",
        "--namespace",
        type=object_name,
        default="",
        metavar="NAME",
        help="the namespace that the approver runs in",
    )
    for name, meaning in (("config", "use this config file"), ("inventory", "use this inventory")):
        flag = f"--{file_prefix}{name}"
        group.add_argument(flag, dest=name, type=Path, metavar="FILE", help=meaning)
    group.add_argument(
        "--lease", type=object_name, metavar="NAME", help="the leader election Lease"
    )
    add_switch(
        group, "--dial-loopback", default=None, help="connect to kubelets at loopback addresses"
    )
    add_machine_flags(parser, default="as deployed")


def add_from(group: argparse._ArgumentGroup, what: str) -> None:
    about = f"{what}; repeatable"
    group.add_argument(
        "--from", dest="dumps", type=Path, action="append", metavar="PATH", help=about
    )


def add_dump_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("without a cluster")
    add_from(group, "a must-gather, a folder, a file of YAML or JSON, or - for standard input")
    group.add_argument(
        "--at",
        type=_time,
        metavar="TIME",
        help="when the dump was taken (default: its latest timestamp)",
    )


def read_target(args: argparse.Namespace) -> Target:
    """Reads those of the flags above that the command has. Raises UserError if they conflict."""
    given = vars(args)
    target = Target(
        kubeconfig=args.kubeconfig or None,
        context=args.context or None,
        management_kubeconfig=given.get("management_cluster_kubeconfig") or None,
        cluster=args.cluster,
        fleet=given.get("fleet", False),
        dumps=tuple(given.get("dumps") or ()),
        dumped_at=given.get("at"),
        namespace=given.get("namespace") or None,
        lease=given.get("lease") or None,
        config=given.get("config"),
        inventory=given.get("inventory"),
        dial_loopback=given.get("dial_loopback"),
        machine_apis=given_apis(args) if "apigroup" in given else (),
        machine_namespace=given.get("machine_namespace") or None,
        cluster_name=given.get("cluster_name") or None,
    )
    check_fleet_flags(target)
    if target.dumped_at and not target.dumps:
        raise UserError("--at needs --from, because a live cluster is evaluated as of now.")
    return target


def _time(written: str) -> float:
    seconds = timestamp(written)
    if seconds is None or not 0 < seconds < 2**34:
        raise argparse.ArgumentTypeError(
            f"{written[:64]!r} is not a time like 2026-01-02T03:04:05Z"
        )
    return seconds
