"""Checks a config file as the controller would at its start. It needs no cluster.

examples:
  machine-approver config check config.yaml

exit codes: 0 valid, 1 invalid or missing, 2 bad usage
"""

import argparse
import sys
from pathlib import Path

from approver.cli.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["check"])
    parser.add_argument("file", type=Path, metavar="FILE", help="YAML or JSON")


def execute(args: argparse.Namespace) -> int:
    from approver.config import describe, find_warnings, load_config

    policy = load_config(args.file)
    for warning in find_warnings(policy):
        print(f"warning: {warning}", file=sys.stderr)
    print("The config is valid. These values are in effect:")
    for key, value in describe(policy):
        print(f"  {key}: {printable(value)}")
    return 0
