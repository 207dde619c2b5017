"""The entry point. Each command is a module with `add_arguments(parser)` and `execute(args)`."""

import argparse
import os
import sys
from importlib import import_module

from approver.cli.flags import Parser
from approver.cli.text import printable
from approver.errors import UserError

COMMANDS = {
    "run": "run the controller (the default)",
    "recover": "let nodes back in that lost their certificates",
    "config": "check a config file",
    "probe": "ask a controller on this host how it is",
    "demo": "replay a field report on a real, local control plane",
}

EXIT_ERROR = 1
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main() -> int:
    try:
        return _dispatch(sys.argv[1:])
    except UserError as error:
        print(f"machine-approver: {printable(str(error))}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE


def _dispatch(words: list[str]) -> int:
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words = ["run", *words]
    name = _overview().parse_args(words[:1]).command
    command = import_module(f"approver.cli.{name}")
    parser = Parser(prog=f"machine-approver {name}", description=command.__doc__)
    command.add_arguments(parser)
    exit_code: int = command.execute(parser.parse_words(words[1:]))
    return exit_code


def _overview() -> Parser:
    table = "\n".join(f"  {name:<9} {summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        prog="machine-approver",
        description=f"Approves the certificate requests of Kubernetes nodes.\n\ncommands:\n{table}",
        usage="machine-approver [COMMAND] [FLAGS]",
        epilog="For a command's flags and examples: machine-approver COMMAND --help",
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    return parser


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("machine-approver"))
        parser.exit()
