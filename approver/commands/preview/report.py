"""What a candidate would change for the nodes, the pending requests and future joins."""

from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from ipaddress import IPv4Network, IPv6Network, collapse_addresses

from msgspec import Struct

from approver.advice.causes import SIMILAR
from approver.advice.wording import word
from approver.commands.preview.comparison import Comparison, compare_requests, snapshot_for
from approver.commands.preview.earlier_release import runs_this_release
from approver.commands.preview.joins import check_upgrade
from approver.commands.preview.next_request import OnceItAsks, next_serving_request
from approver.commands.shared.checks.finding import Finding, Result, gather_findings
from approver.commands.shared.fleet import UnseenCluster
from approver.commands.shared.near_listed_hosts import (
    same_host_by_another_name,
    unlisted_addresses,
    unlisted_nodes,
)
from approver.deployment.effective_config import DEFAULTS, Basis, EffectiveConfig
from approver.engine.evaluation import FactProvider
from approver.engine.state import ClusterState
from approver.errors import UserError
from approver.model.address import parse_ip
from approver.model.fields import format_time
from approver.model.inventory import Inventory
from approver.model.policy import Policy
from approver.model.request import Kind
from approver.rules import questions as q
from approver.rules.next_step import command
from approver.rules.reasons import Reason
from approver.rules.verdict import RuleName
from approver.snapshot.cached_facts import ProbingFactProvider
from approver.snapshot.snapshot import Snapshot

# What the rules need, and no cache holds.
_ASKED_LIVE = (q.NetworkType, q.HostSubnet, q.Resolve, q.CaughtUp)
_SEARCHED_FOR_TYPOS = 20  # Each is compared with every host.
_ASSUMED = (
    "No approver was found, so the candidate is compared with the defaults. If one is deployed, "
    "pass its files with --deployed-config and --deployed-inventory."
)


class UnlistedNode(Struct, frozen=True, rename="camel"):
    node: str
    machine: str  # One that mentions its name.
    nearest_host: str


class Preview(Struct, frozen=True, kw_only=True, rename="camel"):
    as_of: str
    basis: Basis
    candidate: Basis
    nodes: int
    requests: int  # How many pending requests were judged.
    changes: list[Comparison]  # Those that break come first.
    still_held: list[Comparison]  # Under both setups, for the same reason.
    unlisted_nodes: list[UnlistedNode]  # This and the next three are empty without an inventory.
    hosts_without_node: list[str]
    misspelled: dict[str, str]  # By unlisted name that waits to join, a host that is nearly it.
    unlisted_addresses: dict[str, list[str]]  # By node, what its host's entry lacks.
    # Nodes that a new inventory or a first config would hold, at once or when they cannot renew.
    held_nodes: list[str]
    is_upgrade: bool  # Whether the deployed setup was judged as the earlier release judges it.
    joins: list[Finding]  # Empty unless it is an upgrade.
    ip_ranges: list[str]  # They would replace the policy's probes, if those hold a node.

    @property
    def holds_joins(self) -> bool:
        return any(each.result is Result.FAIL for each in self.joins)

    @property
    def broken_nodes(self) -> set[str]:
        return {each.node for each in self.changes if each.breaks}

    @property
    def is_unsure(self) -> bool:
        rows = (*self.changes, *self.still_held)
        return any(each.candidate.passes is None for each in rows) or any(
            each.result is Result.UNKNOWN for each in self.joins
        )

    def fails(self, is_dump: bool) -> bool:
        """Whoever passes a dump knows that it allows no probe."""
        is_unsure = self.is_unsure and not is_dump
        is_held = self.broken_nodes or self.held_nodes or self.misspelled or self.holds_joins
        return bool(is_held or is_unsure)


class FleetPreview(Struct, frozen=True):
    basis: Basis
    clusters: dict[str, Preview]
    unseen: list[UnseenCluster]


async def preview(
    snapshot: Snapshot, candidate: EffectiveConfig, only: set[str] | None = None
) -> Preview:
    """The snapshot must be loaded. `only` has the nodes to report on, and None is all."""
    _require_complete(snapshot)
    state, now = snapshot.state, snapshot.state.now()
    is_upgrade = candidate is snapshot.config or not await runs_this_release(snapshot)
    facts: FactProvider = snapshot.cached_facts
    if snapshot.live_facts:  # Both setups get the same answers.
        facts = ProbingFactProvider(facts, snapshot.live_facts, also=_ASKED_LIVE)
    compare = partial(compare_requests, snapshot, candidate, is_upgrade)
    nodes = {each.name: each for each in state.nodes.all() if only is None or each.name in only}
    requests = [each for each in state.requests.all() if only is None or each.node in only]
    pending = await compare(requests, facts)
    upcoming = (next_serving_request(node, now.server) for node in nodes.values())
    compared = await compare(list(filter(None, upcoming)), OnceItAsks(facts)) + pending
    upgraded = snapshot_for(snapshot, candidate, list(state.requests.all()))
    compared.sort(key=lambda each: (not each.breaks, each.node, each.kind, each.csr))
    inventory = candidate.inventory if isinstance(candidate.inventory, Inventory) else None
    assumed = [_ASSUMED] if _is_assumed(snapshot.config) else []
    lacking = unlisted_addresses(snapshot, inventory) if inventory else {}
    lacking = {name: addresses for name, addresses in lacking.items() if name in nodes}
    # A config that replaces a deployed one is not to blame for what was held before.
    is_first_config = assumed and candidate is not snapshot.config
    is_to_blame = is_first_config or candidate.inventory is not snapshot.config.inventory
    held = {
        each.node
        for each in (compared if is_to_blame else ())
        if each.holds_a_node or (each.node in lacking and each.candidate.rule == RuleName.RENEWAL)
    }
    absent = {name for name in (inventory.hosts if inventory else ()) if not state.nodes.get(name)}
    return Preview(
        as_of=format_time(now.server),
        basis=replace(snapshot.config, notes=(*snapshot.config.notes, *assumed)).basis,
        candidate=replace(candidate, notes=(), pause_warnings=()).basis,
        nodes=len(nodes),
        requests=len(pending),
        changes=[each for each in compared if each.has_changed],
        still_held=[each for each in compared if not (each.has_changed or each.candidate.passes)],
        unlisted_nodes=[
            UnlistedNode(
                name,
                str(next(iter(snapshot.machines.find(name)), "")),
                str(same_host_by_another_name(inventory, name) or ""),
            )
            for name in unlisted_nodes(state, inventory)
            if name in nodes
        ]
        if inventory
        else [],
        hosts_without_node=sorted(absent),
        misspelled=_misspelled(pending, absent) if is_to_blame else {},
        unlisted_addresses=lacking,
        held_nodes=sorted(held),
        is_upgrade=is_upgrade,
        joins=await gather_findings(upgraded, check_upgrade(upgraded)) if is_upgrade else [],
        ip_ranges=_ranges_instead_of_probes(state, candidate.policy, compared),
    )


def _misspelled(pending: list[Comparison], without_node: set[str]) -> dict[str, str]:
    unheard = without_node - {each.node for each in pending}
    unlisted = {
        each.node
        for each in pending
        if each.kind == Kind.CLIENT and each.candidate.reason is Reason.NOT_IN_INVENTORY
    }
    return {
        name: near
        for name in sorted(unlisted)[:_SEARCHED_FOR_TYPOS]
        for near in get_close_matches(name, unheard, n=1, cutoff=SIMILAR)
    }


def _require_complete(snapshot: Snapshot) -> None:
    """Otherwise every node would be held under both setups, and the change would look harmless."""
    config = snapshot.config
    if config.is_config_missing or (snapshot.live and config.may_be_hidden and _is_assumed(config)):
        problem = (
            "The deployed config is unknown, so there is nothing to compare with. Pass it with "
            "--deployed-config FILE, and any inventory with --deployed-inventory FILE. To see why "
            "it is unknown, run:"
        )
        raise UserError(word(problem, command("status"), cluster=config.cluster))
    if not isinstance(config.inventory, Inventory | None):
        raise UserError(
            f"The deployed inventory cannot be used ({config.inventory.why}). Pass the one that "
            "the approver uses with --deployed-inventory FILE."
        )
    if snapshot.stale_reasons:
        raise UserError(f"The nodes cannot be judged: {snapshot.stale_reasons[0]}.")


def _ranges_instead_of_probes(
    state: ClusterState, policy: Policy, compared: list[Comparison]
) -> list[str]:
    """They must cover every node that the policy judges, and not only those that it holds."""
    is_held = any(each.candidate.reason is Reason.ADDRESS_NOT_ALLOWED for each in compared)
    if not (is_held and policy.serving_policy and not policy.serving_policy.ip_ranges):
        return []
    judged = {
        each.node
        for each in compared
        if each.candidate.rule == RuleName.POLICY
        # The policy judges a control-plane node once it has its label.
        or each.candidate.reason in (Reason.ADDRESS_NOT_ALLOWED, Reason.RESERVED)
    }
    ips = {
        address.value
        for node in filter(None, map(state.nodes.get, judged))
        for address in node.addresses
        if parse_ip(address.value)
    }
    v4 = collapse_addresses(IPv4Network(each) for each in ips if ":" not in each)
    v6 = collapse_addresses(IPv6Network(each) for each in ips if ":" in each)
    return [*map(str, v4), *map(str, v6)]


def _is_assumed(config: EffectiveConfig) -> bool:
    return config.config_origin == DEFAULTS
