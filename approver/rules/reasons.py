"""Reason codes. They are public: logs, metrics, Events and commands all show them."""

from enum import StrEnum
from typing import Self

from approver.rules.next_step import (
    APPROVE_WITH_KUBECTL,
    CSR,
    EXPLAIN,
    GET_CSR,
    NODE,
    RESET_IT,
    NextStep,
    Part,
    command,
    kubectl,
    next_step,
    recover,
)


class Reason(StrEnum):
    """Each has its code, its meaning for the manual, and the parts of its usual next step."""

    meaning: str
    step: NextStep  # A failed check or `choose_step.py` gives another where it would not work.

    def __new__(cls, code: str, meaning: str = "", *step: Part) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.meaning, member.step = code, meaning, next_step(*step)
        return member

    # Nothing is wrong.
    APPROVED = (
        "Approved",
        "Every check passed",
        "Nothing to do. Every check passed.",
    )
    ISSUING = (
        "Issuing",
        "The request was approved under a minute ago, and has no certificate yet",
        "Nothing to do. The request was just approved, and will be signed soon.",
    )
    ISSUED = (
        "Issued",
        "The request has its certificate",
        "Nothing to do. The certificate was issued.",
    )
    SUPERSEDED = (
        "Superseded",
        "A newer request replaced this one",
        "Nothing to do. The node has filed a newer request.",
    )
    ABANDONED = (
        "Abandoned",
        "The request is over an hour old, or 15 minutes if it has a host token or a recovery token",
        "Nothing to do. The request is so old that its kubelet has discarded the key.",
    )

    # Another component or a person is responsible.
    DENIED = (
        "Denied",
        "The request has a Denied condition. The detail has its reason and message",
        "Another approver or a person denied the request. Stop that approver, or make it accept "
        "the node. A running kubelet asks again within a minute. To see the denial, run:",
        kubectl("get", "csr", CSR, "-o", "yaml"),
    )
    SIGNING_FAILED = (
        "SigningFailed",
        "The request has a Failed condition",
        "The signer refused the request. To read its Failed condition, run:",
        kubectl("get", "csr", CSR, "-o", "yaml"),
    )
    NOT_ISSUED = (
        "NotIssued",
        "The request was approved over a minute ago, and has no certificate",
        "The request was approved but not signed. Check that kube-controller-manager is running "
        "and has a CA (--cluster-signing-cert-file).",
    )
    NOT_OURS = (
        "NotOurs",
        "A node is renewing its own client certificate",
        "kube-controller-manager approves a node's own renewal. Check that it is running, and "
        "that the group system:nodes may create certificatesigningrequests/selfnodeclient.",
    )

    # Every request.
    MALFORMED_REQUEST = (
        "MalformedRequest",
        "The signer might parse the request differently from the approver",
        "No kubelet writes such a request. To see who filed it, run:",
        GET_CSR,
    )
    BAD_SUBJECT = (
        "BadSubject",
        "The CN or O is not a node's",
        "Give the host a name that is valid for a Node, or set the kubelet's --hostname-override.",
    )
    BAD_USAGES = (
        "BadUsages",
        "The usages are not a kubelet's",
        "No kubelet asks for these usages. To see who did, run:",
        GET_CSR,
    )
    BAD_SANS = (
        "BadSANs",
        "A client request has SANs, or a serving request has none or an unsupported one",
        "No kubelet asks for these SANs. To see who did, run:",
        GET_CSR,
    )
    UNKNOWN_REQUESTER = (
        "UnknownRequester",
        "This identity may not ask for this certificate. That includes a kubelet that asks under "
        "another node's name",
        "If your nodes bootstrap with this identity, add it to nodeClientCert.requesters.",
    )
    BANNED = (
        "Banned",
        "The name is banned. The detail has the ban's note",
        "Give a rebuilt host another name. If the ban is no longer needed, run:",
        command("unban", NODE),
    )
    UNVERIFIED = (
        "Unverified",
        "Something that a check needs could not be read. The detail says what",
        "The approver could not complete a check, and keeps trying. If this lasts, check its RBAC "
        "and the API server with:",
        command("doctor"),
    )

    # Client certificates.
    CLIENT_FLOW_DISABLED = (
        "ClientFlowDisabled",
        "Client approvals are turned off",
        "Remove nodeClientCert.disabled from the config, or check the request yourself and run:",
        APPROVE_WITH_KUBECTL,
    )
    NODE_EXISTS = (
        "NodeExists",
        "A Node has the name, and recovery is off",
        "If the Node is healthy, another host is using its name. If the node lost its "
        "certificate, set nodeRecovery.mode to guarded, or run:",
        recover(),
    )
    NO_MACHINE = (
        "NoMachine",
        "No Machine has the name as `InternalDNS` (client) or `nodeRef` (serving). With a "
        "`servingPolicy`, it means that there is no Node either, or that a Machine lists the "
        "node's address",
        "No Machine vouches for the node, and the next step depends on why. To see it, run:",
        EXPLAIN,
    )
    NOT_IN_INVENTORY = (
        "NotInInventory",
        "The inventory has no host of this name, and the cluster has no Machines",
        "If this is your host, add it to the inventory, with its IP address and other names.",
    )
    MACHINE_NOT_LIVE = (
        "MachineNotLive",
        "All Machines with this name have failed or are being deleted",
        "The Machine has failed or is being deleted. Replace it with a new one.",
    )
    AMBIGUOUS_MACHINE = (
        "AmbiguousMachine",
        "Several Machines claim the node",
        "Delete the Machine that is wrong. That destroys its host, and drains and deletes the Node "
        "that it names, even a healthy one. If it belongs to another cluster, set the approver's "
        "--cluster-name instead.",
    )
    MALFORMED_MACHINE = (
        "MalformedMachine",
        "A field of the Machine has the wrong type",
        "Correct that field of the Machine, or the controller that writes it.",
    )
    MACHINE_TAKEN = (
        "MachineTaken",
        "The Machine already has a `nodeRef`, and recovery is off",
        "The Machine already had a Node, so it cannot join again. Replace it with a new one, "
        "which destroys its host.",
    )
    OUTSIDE_WINDOW = (
        "OutsideWindow",
        "The request was created too long after the Machine, or before it",
        "If your hosts take this long to boot, raise nodeClientCert.window. To let this node in "
        "once, run:",
        recover("OutsideWindow"),
    )
    WRONG_TOKEN = (
        "WrongToken",
        "The request was not filed with the token of the node's Machine, or was filed with the "
        "token of another Machine, host or Node",
        "If this is the Machine's own host, it did not boot with the Machine's bootstrap data: "
        "replace the Machine, which destroys the host. Otherwise another host is using its name.",
    )
    SHARED_TOKEN = (
        "SharedToken",
        "Another Machine has the same token",
        "Remove the token from the KubeadmConfigTemplate, so that each Machine gets its own, and "
        "replace the Machines that share it. Or set nodeClientCert.bindTokens to false, so that "
        "their hosts are probed instead.",
    )
    NO_JOIN_TOKEN = (
        "NoJoinToken",
        "The Machine has no KubeadmConfig with a join token, and either `bindTokens` is `true` or "
        "it lacks the name as `InternalDNS`",
        "Only a Machine that joins with a kubeadm token of its own can be bound to it. Remove "
        "nodeClientCert.bindTokens from the config, or check the request yourself and run:",
        APPROVE_WITH_KUBECTL,
    )
    SECOND_KEY = (
        "SecondKey",
        "The join was approved, but another key was asking for the node too",
        "A kubelet that restarts while it joins asks twice. If this one did not restart, someone "
        "else may have the bootstrap credential: rotate it and replace the node.",
    )

    # Host tokens and recovery tokens.
    NO_PROOF = (
        "NoProof",
        "`requireProof` is set and the request was not filed with the node's own token, or the "
        "recovery ServiceAccount's token is not bound to a Node",
        "If you are sure that this request is from the node's own host, run:",
        recover("NoProof"),
    )
    TOKEN_USED = (
        "TokenUsed",
        "Another key was already approved for this host token",
        "A host token is good for one key, so a host that was reset needs a new one. If this host "
        "never used it, someone else has the node's certificate: ban the name. For a new token, "
        "run:",
        command("token", "create", NODE),
    )
    NODE_REPLACED = (
        "NodeReplaced",
        "The recovery token is for an earlier Node of this name",
        "The request is from the host of a Node that was deleted, or from a copy of its disk. If "
        f"that host should be the node again, {RESET_IT}, and join it with a host token. This "
        "makes one, and deletes the present Node with its labels and pods:",
        command("token", "create", NODE, "--replace"),
    )
    CERTIFICATE_VALID = (
        "CertificateValid",
        "The node has a client certificate that has not expired or, in a recovery without a "
        "token, has used one within `minSilence`",
        "The host may have lost its certificate's files. Otherwise a copy of its disk has the "
        "certificate, or is asking. If you are sure that the request is the host's own, run:",
        recover("CertificateValid"),
    )

    # Recovery, and the join of a listed host.
    NODE_GONE = (
        "NodeGone",
        "The Node is missing or being deleted. In a join, the host already shows a certificate, "
        "or a CSR or the history shows that it has one",
        "If you are sure that this request is from the node's own host, run:",
        recover("NodeGone"),
    )
    NODE_ALIVE = (
        "NodeAlive",
        "The Node or its Lease has not been silent for long enough, or the kubelet may still have "
        "its client certificate",
        "If the node stopped only recently, wait until nodeRecovery.minSilence has passed. One "
        "that still sends heartbeats has a working certificate, so another host, such as a clone, "
        "has its name. If none does, find out who else is asking.",
    )
    IDENTITY_MISMATCH = (
        "IdentityMismatch",
        "The Machine's `nodeRef` or `providerID` does not match the Node, or the Node is linked "
        "to one Machine and has the name of another",
        "The Machine and the Node are different hosts. Compare their providerIDs. Delete the Node "
        "if it reports another host's providerID. Otherwise delete the object that is out of "
        "date. A Node's labels, taints and pods go with it, and a Machine's host and Node.",
    )
    HOST_SILENT = (
        "HostSilent",
        "The kubelet's port does not answer at any address that only this host has. In a join, it "
        "must answer as a new kubelet does",
        "Check that the host is up and its kubelet is running. If the approver has no route to "
        "the kubelet's port, run:",
        recover("HostSilent"),
    )
    SETTLING = (
        "Settling",
        "The settle time has not passed yet",
        "Nothing to do. The node is approved once its checks have held for nodeRecovery.settle.",
    )
    CONTESTED = (
        "Contested",
        "There is a competing request with another key. The detail says when it expires",
        "Two keys ask for this node, as after a restart of its kubelet or a reinstall. To end "
        "that, delete the node's requests with kubectl delete csr. A running kubelet asks again "
        "within about half a minute. If it does not, restart it. If both keys come back, someone "
        "else may have the bootstrap credential.",
    )

    # Serving certificates.
    SERVING_FLOW_DISABLED = (
        "ServingFlowDisabled",
        "Serving approvals are turned off",
        "Remove nodeServingCert.disabled from the config, or check the request yourself and run:",
        APPROVE_WITH_KUBECTL,
    )
    RESERVED = (
        "Reserved",
        "No node may have one of the SANs, or it is the API server's and the node is not of the "
        "control plane",
        "Nothing can allow this. Give the host another name or address. If it has none of these, "
        "treat the node as compromised.",
    )
    ADDRESS_MISMATCH = (
        "AddressMismatch",
        "The Machine or the listed host does not list one of the SANs, or a listed host has no "
        "Node",
        "Make the Machine's provider list what is missing in status.addresses. If it cannot, set "
        "servingPolicy.supplementMachines to true, so that the policy judges what the Machine "
        "lacks, and limit that with servingPolicy.ipRanges.",
    )
    NO_CURRENT_CERTIFICATE = (
        "NoCurrentCertificate",
        "The kubelet presents no valid certificate to renew",
        "If this is a renewal, check that the approver can reach the kubelet's port.",
    )
    RENEWAL_MISMATCH = (
        "RenewalMismatch",
        "The kubelet's current certificate has different names or addresses, or the node's host "
        "does not list them",
        "A renewal cannot change names or addresses. Make the node's Machine list the new ones.",
    )

    # The serving policy.
    NAME_NOT_ALLOWED = (
        "NameNotAllowed",
        "The policy does not allow a name",
        "If the name belongs to the node, add a pattern for it to servingPolicy.names or "
        "servingPolicy.extraNames. To see which, run:",
        EXPLAIN,
    )
    ADDRESS_NOT_ALLOWED = (
        "AddressNotAllowed",
        "The policy does not allow an IP address. Without `ipRanges`, the node's kubelet must "
        "answer there",
        "If the address belongs to the node, add it to servingPolicy.ipRanges.",
    )
    ADDRESS_TAKEN = (
        "AddressTaken",
        "A SAN belongs to another Machine or listed host or, under the policy, to another Node",
        "If the other Node or Machine no longer exists as a host, delete it. A Node's pods go with "
        "it, and a Machine's Node. If they really share the address, add it to "
        "servingPolicy.sharedAddresses.",
    )
    EXPIRATION_TOO_LONG = (
        "ExpirationTooLong",
        "The requested lifetime exceeds the policy's limit",
        "Raise servingPolicy.maxExpiration, or make the node ask for a shorter lifetime.",
    )
    DNS_MISMATCH = (
        "DNSMismatch",
        "The names in the request do not resolve to its addresses. Without `resolveDNS`, this is "
        "checked only for the node's name under a domain that no pattern matches",
        "Correct the node's DNS records, or remove servingPolicy.resolveDNS from the config.",
    )

    # Every check passes, but the approval was not written.
    PAUSED = (
        "Paused",
        "The pause ConfigMap exists. Commands also show this for a node that would be `Joining` "
        "or `Recovering`",
        "Approvals are paused. To resume them, run:",
        command("resume"),
    )
    CLUSTER_PAUSED = (
        "ClusterPaused",
        "In a fleet, the Cluster is paused in Cluster API",
        "Remove spec.paused and the annotation cluster.x-k8s.io/paused from the Cluster. A "
        "Cluster that is being deleted counts as paused too.",
    )
    DRY_RUN = (
        "DryRun",
        "This is a dry run",
        "The approver runs with --dry-run. Remove that flag to have requests approved.",
    )
    NOT_PLANNED = (
        "NotPlanned",
        "`recover` or `approve` found a request, or needed a waiver, that was not in its plan",
        "The request was not in the plan that you confirmed. Check who filed it, then run the "
        "same command again.",
    )
    AUDIT_LOG_BLOCKED = (
        "AuditLogBlocked",
        "Standard error is closed, full or not being read",
        "The approver cannot write its log, so it approves nothing. Free the disk of its node, "
        "restart whatever reads its standard error, or delete its pod.",
    )
    WRITE_FAILED = (
        "WriteFailed",
        "The API server refused the approval or did not answer, or five tries in a row ended in a "
        "conflict or came too late",
        "The approver could not write the approval, and keeps trying. Check its RBAC and the API "
        "server with:",
        command("doctor"),
    )

    # Only commands that read report these. They approve nothing, and measure no settle time.
    APPROVABLE = (
        "Approvable",
        "The request passes every check, but is still Pending",
        "Every check passes, but no approver has approved the request yet. If this lasts, run:",
        command("doctor"),
    )
    JOINING = (
        "Joining",
        "The inventory lists the node, a new kubelet answers at its address, and it passes every "
        "other check that the command could make",
        "The leader approves the request if the host keeps answering for nodeRecovery.settle. If "
        "that takes longer, read the leader's log, or run:",
        recover(),
    )
    RECOVERING = (
        "Recovering",
        "The node lost its certificate, its host answers, and it passes every other recovery "
        "check that the command could make. In a dump, the host is not probed",
        "The leader approves the request if the host keeps answering for nodeRecovery.settle. If "
        "that takes longer, read the leader's log, or run:",
        recover(),
    )
