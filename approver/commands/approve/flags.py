"""Approves one request by hand. It applies every rule, and sets aside only the
failed checks that you name. It shows the request and what is waived, and asks.
The approval records your user name and your note.

examples:
  machine-approver approve worker-5 --note 'New NIC' --dry-run    # what fails?
  machine-approver approve csr-7xk2p --note 'New NIC' --waive AddressMismatch
  machine-approver approve csr-7xk2p --note 'OPS-42' --cluster team-a/prod

exit codes: 0 approved now or before (with --dry-run: would be), 1 error, no such
CSR, several keys or not confirmed, 2 bad usage, 3 the request cannot be
approved
"""

import argparse
from dataclasses import dataclass

from approver.commands.shared.acting_flags import (
    PlanOptions,
    add_note_flag,
    add_plan_flags,
    add_timeout_flag,
)
from approver.commands.shared.kubectl_flags import add_cluster_flags
from approver.runtime.parser import add_list


@dataclass(frozen=True, slots=True, kw_only=True)
class Options(PlanOptions):
    csr: str
    note: str
    waive: list[str]
    timeout: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CSR|NODE --note TEXT [FLAGS]"
    parser.add_argument(
        "csr",
        type=_csr_name,
        metavar="CSR|NODE",
        help="a request, or a node that has only one pending",
    )
    add_note_flag(parser, required=True)
    add_list(
        parser,
        "--waive",
        metavar="REASON",
        help="set a failed check aside; for a serving request: AddressMismatch, NoMachine, "
        "NotInInventory, NameNotAllowed, AddressNotAllowed, DNSMismatch, ExpirationTooLong or "
        "AddressTaken; for a client request: what recover accepts",
    )
    add_plan_flags(parser, "the request and its checks")
    add_timeout_flag(parser, "15m", "how long to wait for a client request's settle time")
    add_cluster_flags(parser)


def _csr_name(written: str) -> str:
    """Also accepts what `kubectl get csr -o name` prints."""
    kind, slash, name = written.partition("/")
    if slash and kind in ("csr", "certificatesigningrequest.certificates.k8s.io"):
        written = f"csr/{name}"
    if written in ("", "csr/"):
        raise argparse.ArgumentTypeError("the CSR's name is empty")
    return written.encode(errors="replace").decode()
