"""The flags with which commands find their cluster, after kubectl's habits."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from approver.cli.machine_flags import GROUPS, add_machine_flags, machine_scope

if TYPE_CHECKING:
    from approver.cluster.live import Target
    from approver.kube.credentials import Source


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--kubeconfig", metavar="FILE", help="default: KUBECONFIG, or ~/.kube/config"
    )
    group.add_argument("--context", metavar="NAME", help="default: the current context")
    add_machine_flags(parser, default=GROUPS[0])


def find_target(args: argparse.Namespace) -> "Target":
    from approver.cluster.live import Target
    from approver.kube.credentials import Kubeconfig

    elsewhere = args.management_cluster_kubeconfig
    management = Kubeconfig(elsewhere) if elsewhere else _workload(args)
    return Target(_workload(args), management, machine_scope(args, default_groups=GROUPS[:1]))


def _workload(args: argparse.Namespace) -> "Source":
    from approver.kube.credentials import InCluster, Kubeconfig

    usual = "~/.kube/config"
    paths = args.kubeconfig or os.environ.get("KUBECONFIG")
    if (
        not paths
        and "KUBERNETES_SERVICE_HOST" in os.environ
        and not Path(usual).expanduser().exists()
    ):
        return InCluster()
    return Kubeconfig(paths or usual, args.context)
