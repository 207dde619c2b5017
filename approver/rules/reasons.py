"""Reason codes. They are public: logs, metrics, events and commands all show them."""

from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    next_step: str

    def __new__(cls, code: str, next_step: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.next_step = code, next_step
        return member

    # Nothing is wrong.
    APPROVED = "Approved", "Nothing to do: every rule passes."
    ISSUING = "Issuing", "Nothing to do: it was just approved, and the signer is at work."
    ISSUED = "Issued", "Nothing to do: the certificate was issued."
    SUPERSEDED = "Superseded", "Nothing to do: look at the node's newest request."
    ABANDONED = "Abandoned", "Nothing to do: its kubelet has thrown the key away."

    # It is in other hands.
    DENIED = "Denied", "Someone denied it. A running kubelet asks again within a minute."
    SIGNING_FAILED = "SigningFailed", "Read the Failed condition that the signer put on the CSR."
    NOT_ISSUED = "NotIssued", "Check that the signer, kube-controller-manager, runs and has its CA."
    NOT_OURS = (
        "NotOurs",
        "kube-controller-manager approves a node's own renewal. Check that it runs, and that "
        "system:nodes may create certificatesigningrequests/selfnodeclient.",
    )

    # Every request.
    MALFORMED_REQUEST = "MalformedRequest", "No kubelet writes this. Find out who filed it."
    BAD_SUBJECT = "BadSubject", "Check the host's name, or the kubelet's --hostname-override."
    BAD_USAGES = "BadUsages", "No kubelet asks for these usages. Find out who filed it."
    BAD_SANS = "BadSANs", "No kubelet asks for these SANs. Find out who filed it."
    UNKNOWN_REQUESTER = (
        "UnknownRequester",
        "If this is how your nodes bootstrap, list the identity in nodeClientCert.requesters.",
    )
    UNVERIFIED = (
        "Unverified",
        "A fact could not be had. If that lasts, check our rights and the API server.",
    )

    # Client certificates.
    CLIENT_FLOW_DISABLED = (
        "ClientFlowDisabled",
        "Approve it by hand, or unset nodeClientCert.disabled.",
    )
    NODE_EXISTS = (
        "NodeExists",
        "If the node lost its certificate, set nodeRecovery.mode to guarded, or run recover. If "
        "not, another host is using its name.",
    )
    NO_MACHINE = (
        "NoMachine",
        "Wait for the Machine to get its addresses and nodeRef, or check the host's name. Without "
        "Machines, serving needs a servingPolicy, and a lost node recover --waive NoMachine.",
    )
    MACHINE_NOT_LIVE = "MachineNotLive", "Replace the Machine: it has failed or is being deleted."
    AMBIGUOUS_MACHINE = (
        "AmbiguousMachine",
        "Delete the Machine that is wrong, or set --cluster-name.",
    )
    MALFORMED_MACHINE = "MalformedMachine", "Correct the Machine's field, or what writes it."
    MACHINE_TAKEN = "MachineTaken", "The Machine has had a Node before. Replace the Machine."
    OUTSIDE_WINDOW = (
        "OutsideWindow",
        "If hosts take this long to boot, widen nodeClientCert.window. Else replace the Machine.",
    )
    SECOND_KEY = (
        "SecondKey",
        "A kubelet that restarts asks twice. If it did not, suspect the bootstrap credential.",
    )

    # Recovery.
    NODE_GONE = "NodeGone", "If this is the node, run: recover NODE --waive NodeGone"
    NODE_ALIVE = (
        "NodeAlive",
        "A node that reports in has its certificate: find out who else is asking. If it has only "
        "just gone silent, wait.",
    )
    IDENTITY_MISMATCH = (
        "IdentityMismatch",
        "The Machine and the Node are different hosts. Compare their providerIDs. Delete a Node "
        "that reports another host's, or else the object that is out of date.",
    )
    HOST_SILENT = (
        "HostSilent",
        "Check that the host is up, and that we can reach its kubelet's port.",
    )
    SETTLING = "Settling", "Nothing to do: it is approved at the end of the period."
    CONTESTED = (
        "Contested",
        "Two keys ask for one node. Delete its pending requests: a running kubelet asks again "
        "within about half a minute. If both come back, suspect the bootstrap credential.",
    )

    # Serving certificates.
    SERVING_FLOW_DISABLED = (
        "ServingFlowDisabled",
        "Approve it by hand, or unset nodeServingCert.disabled.",
    )
    ADDRESS_MISMATCH = (
        "AddressMismatch",
        "Have the Machine list the address, or stop the kubelet from reporting it (--node-ip).",
    )
    NO_CURRENT_CERTIFICATE = (
        "NoCurrentCertificate",
        "If this is a renewal, check that we can reach the kubelet's port.",
    )
    RENEWAL_MISMATCH = (
        "RenewalMismatch",
        "A renewal cannot change names or addresses. Have a Machine list the new ones.",
    )

    # The serving policy.
    NAME_NOT_ALLOWED = (
        "NameNotAllowed",
        "If the name is the node's, allow it in servingPolicy.names or extraNames.",
    )
    ADDRESS_NOT_ALLOWED = (
        "AddressNotAllowed",
        "If the address is the node's, have its Node report it or, where servingPolicy.ipRanges is "
        "set, add it there. Once set, the ranges must cover every node.",
    )
    ADDRESS_TAKEN = (
        "AddressTaken",
        "Delete the other holder if it is gone, or list the address in "
        "servingPolicy.sharedAddresses if they share it.",
    )
    EXPIRATION_TOO_LONG = (
        "ExpirationTooLong",
        "Have it ask for less, or raise servingPolicy.maxExpiration.",
    )
    DNS_MISMATCH = "DNSMismatch", "Correct the DNS records, or unset servingPolicy.resolveDNS."

    # Every rule passes, but the approval was not written.
    PAUSED = "Paused", "Delete ConfigMap machine-approver-pause to resume."
    DRY_RUN = "DryRun", "Run without --dry-run to have it approved."
    NOT_PLANNED = "NotPlanned", "Find out who filed it. Run recover again to see it in a plan."
    AUDIT_LOG_BLOCKED = (
        "AuditLogBlocked",
        "The approver cannot write its log, so it approves nothing. Free the disk of its node or "
        "restart whatever reads its standard error, or delete its pod.",
    )
    WRITE_FAILED = "WriteFailed", "Check our right to approve, and the API server. We keep trying."

    # Only commands say these: they approve nothing, and have not watched a period pass.
    APPROVABLE = (
        "Approvable",
        "Every rule passes, but no approver has acted yet. If that lasts, run doctor.",
    )
    RECOVERING = (
        "Recovering",
        "The leader approves it once its host has answered for nodeRecovery.settle. If that takes "
        "longer, read the leader's log, or run recover.",
    )
