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
    from approver.config import ConfigError, describe, find_warnings, parse_config, read_config
    from approver.model.policy import Policy

    content = read_config(args.file)
    if content is None:  # The controller would use defaults, but in CI it is a mistyped path.
        raise ConfigError(f"{args.file}: no such file")
    policy = parse_config(content, args.file) or Policy()
    for warning in find_warnings(policy):
        print(f"warning: {warning}", file=sys.stderr)
    print("valid; in effect:")
    for key, value in describe(policy):
        print(f"  {key}: {printable(value)}")
    return 0
