"""What a person should do next, as a value. `advice/` words it for a node and its cluster."""

from enum import Enum

from msgspec import Struct


class Placeholder(Enum):
    """A name of the request. Its value is printed where that name is unknown."""

    NODE = "NODE"
    NODE_USER = "system:node:NODE"
    CSR = "CSR_NAME"
    IP = "ADDRESS"  # The Node's.


NODE, CSR = Placeholder.NODE, Placeholder.CSR
APPROVER = "machine-approver"
# A host that has no Node, or has another name, may be of the control plane without our knowing.
RESET_IT = "reset it (unless it runs etcd, whose data would go too)"


class Command(Struct, frozen=True, gc=False):
    program: str
    verb: str
    arguments: tuple[str | Placeholder, ...]


class NextStep(Struct, frozen=True, gc=False):
    """Its parts are printed with a space between them. Text is printed as it is."""

    parts: tuple[str | Placeholder | Command, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def has_waiver(self) -> bool:
        return any(isinstance(each, Command) and "--waive" in each.arguments for each in self.parts)


Part = str | Placeholder | Command | NextStep
NO_STEP = NextStep()


def next_step(*parts: Part) -> NextStep:
    """Joins text, commands and other steps. Empty ones are left out."""
    flat = (each.parts if isinstance(each, NextStep) else (each,) for each in parts)
    return NextStep(tuple(part for each in flat for part in each if part))


def command(verb: str, *arguments: str | Placeholder) -> Command:
    """One of the approver's own commands. In a fleet, it is printed with `--cluster`."""
    return Command(APPROVER, verb, arguments)


def kubectl(verb: str, *arguments: str | Placeholder) -> Command:
    return Command("kubectl", verb, arguments)


def waive(*reasons: str) -> tuple[str, ...]:
    return tuple(word for reason in reasons for word in ("--waive", reason))


def recover(*waived: str) -> Command:
    return command("recover", NODE, *waive(*waived))


EXPLAIN = command("explain", NODE)
GET_CSR = kubectl("get", "csr", CSR)
APPROVE_WITH_KUBECTL = kubectl("certificate", "approve", CSR)
