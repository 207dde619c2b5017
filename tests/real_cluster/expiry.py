"""Compares what the approver says of expiry with the certificates in the kubelets' files."""

import json
from datetime import UTC, datetime

OVERDUE = "machine_approver_overdue_certificates"
FILES = {"client": "client", "serving": "server"}  # By kind, as the kubelet names them.


def certificates(hosts):
    """By node and kind, if every host has both."""
    found = {
        (name, kind): host.certificate(file)
        for name, host in hosts.items()
        for kind, file in FILES.items()
    }
    return found if all(found.values()) else None


def all_renewed(hosts, first):
    return all(now != first[key] for key, now in certificates(hosts).items())


def agrees(report, hosts):
    """Whether the output of `expiry -o json` has the files' times, to the second."""
    nodes = {each["node"]: each for each in json.loads(report)["nodes"]}
    return all(
        nodes[name][f"{kind}Expires"] == f"{certificate.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}"
        for (name, kind), certificate in certificates(hosts).items()
    )


def first_to_expire(hosts):
    """That certificate of each kind, the earlier one first."""
    first = {}
    in_order = sorted(certificates(hosts).items(), key=lambda each: each[1].not_valid_after_utc)
    for (_, kind), certificate in in_order:
        first.setdefault(kind, certificate)
    return first


def share_of_life_used(certificate):
    starts, expires = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return (datetime.now(UTC) - starts) / (expires - starts)
