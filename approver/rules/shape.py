"""What every request must look like, whoever it is for."""

from approver.model.pkcs10 import Content, Malformed, Names
from approver.model.request import Kind, Request, node_named_by
from approver.rules.reasons import Reason
from approver.rules.verdict import Check, listing

NODES_GROUP = "system:nodes"

_AUTH_USAGE = {Kind.CLIENT: "client auth", Kind.SERVING: "server auth"}


def check_shape(request: Request) -> list[Check]:
    if isinstance(request.content, Malformed):
        wanted = "a request that we read as the signer will"
        return [Check(False, Reason.MALFORMED_REQUEST, wanted, request.content.why)]
    names, usage = request.content.names, _AUTH_USAGE[request.kind]
    return [
        Check(
            has_subject(request),
            Reason.BAD_SUBJECT,
            "one CN, system:node: and then a valid Node name",
            _strings(names.common_names),
        ),
        Check(
            names.organizations == (NODES_GROUP,),
            Reason.BAD_SUBJECT,
            f"one O, {NODES_GROUP}",
            _strings(names.organizations),
        ),
        Check(
            request.usages - {"key encipherment"} == {"digital signature", usage},
            Reason.BAD_USAGES,
            f"usages digital signature and {usage}, with or without key encipherment",
            listing(sorted(request.usages)),
        ),
        _check_sans(request.kind, names),
    ]


def has_subject(request: Request) -> bool:
    """`W1` or `w1.` would match the Machine of `w1`, and miss its Node."""
    match request.content:
        case Content(Names(common_names=[only])):
            return node_named_by(only) == request.node
    return False


def _check_sans(kind: Kind, names: Names) -> Check:
    seen = listing(san or "an empty name" for san in names.sans + names.other_san_kinds)
    if kind is Kind.CLIENT:
        return Check(not (names.sans or names.other_san_kinds), Reason.BAD_SANS, "no SAN", seen)
    return Check(
        bool(names.sans) and all(names.sans) and not names.other_san_kinds,
        Reason.BAD_SANS,
        "at least one DNS or IP SAN, none empty, and no other kind",
        seen,
    )


def _strings(values: tuple[str | None, ...]) -> str:
    return listing("one neither UTF8 nor Printable" if each is None else each for each in values)
