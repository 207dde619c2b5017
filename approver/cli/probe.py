"""Prints the health or metrics of a controller that runs with --probe-socket.

examples:
  machine-approver probe readyz --probe-socket=/tmp/probe.sock

exit codes: 0 HTTP status 200, 1 another status or no answer, 2 bad usage
"""

import argparse
import socket

from approver.errors import UserError

TIMEOUT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("page", choices=["healthz", "readyz", "metrics"])
    parser.add_argument(
        "--probe-socket", required=True, metavar="FILE", help="the controller's --probe-socket"
    )


def execute(args: argparse.Namespace) -> int:
    # A kubelet starts this every few seconds, so it loads no HTTP library.
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(args.probe_socket)
            connection.sendall(f"GET /{args.page} HTTP/1.0\r\n\r\n".encode())
            head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    except OSError as error:
        raise UserError(
            f"There is no answer on {args.probe_socket}: {error}. Check that the controller is "
            "running with the same --probe-socket."
        ) from None
    print(body.decode(), end="")
    return 0 if head.startswith(b"HTTP/1.0 200 ") else 1
