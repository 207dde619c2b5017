"""Finds the config and the inventory in the chart's values, for the controller's own parsers.

What the chart refuses is left to Helm.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from approver.config.file import MAX_BYTES, MAX_DEPTH, ConfigError
from approver.hosts.inventory_file import parse_inventory
from approver.model.address import fold_case
from approver.model.inventory import Inventory
from approver.runtime.yaml_input import NULL_TAG, compose_documents, line_of

# The chart is not part of the package. A test compares these with its presets.
EVERY_PRESET = "{nodeRecovery: {mode: guarded}}"
PRESET_CONFIGS = {
    "openshift": EVERY_PRESET,
    "cluster-api": EVERY_PRESET,
    "fleet": EVERY_PRESET,
    "kubernetes": "{nodeRecovery: {mode: guarded}, servingPolicy: {}}",
    "static-pod": EVERY_PRESET,
}

# No valid config file has any of them.
_MARKS_OF_VALUES = ("preset", "config", "inventory", "agent", "access")
_OTHER_SOURCES = {"existingConfigMap": "ConfigMap", "hostPath": "the host's file"}
_INVENTORY_DEPTH = 4  # The inventory, its hosts, one host, its addresses.


@dataclass(frozen=True, slots=True)
class HelmValues:
    preset: str | None
    config: yaml.Node  # With what the preset adds.
    inline_inventory: Inventory | None
    inventory_elsewhere: str | None  # The ConfigMap or the host's file that the values name.


def read_helm_values(document: yaml.Node, path: Path) -> HelmValues | None:
    """None for a config file."""
    if not any(key.value in _MARKS_OF_VALUES for key, _ in _entries(document)):
        return None
    values = _by_key(document, path)
    _refuse_null_defaults(values, path)
    preset = _read_preset(values.get("preset"), path)
    inline, elsewhere = _read_inventory(values.get("inventory"), path)
    # With an inventory, no preset turns servingPolicy on.
    added = PRESET_CONFIGS[preset] if preset and not (inline or elsewhere) else EVERY_PRESET
    [config] = compose_documents(added, MAX_DEPTH)
    config = _merged(_added_by_agent(values, path), config)
    if "config" in values:
        config = _merged(values["config"], config)
    return HelmValues(preset, config, inline, elsewhere)


def _added_by_agent(values: dict[str, yaml.Node], path: Path) -> yaml.Node:
    enabled = _text(_by_key(values.get("agent"), path).get("enabled")) or ""
    namespace = _text(values.get("namespace")) or "machine-approver"
    recovery = {"requireProof": True, "serviceAccount": f"{namespace}/machine-approver-recovery"}
    is_on = yaml.SafeLoader.bool_values.get(enabled.lower())
    [added] = compose_documents(json.dumps({"nodeRecovery": recovery} if is_on else {}), MAX_DEPTH)
    return added


def _refuse_null_defaults(values: dict[str, yaml.Node], path: Path) -> None:
    """The chart of an installed release may still accept this, so say it before the upgrade."""
    budget = _by_key(values.get("podDisruptionBudget"), path)
    for key, node in (values | budget).items():
        is_needed = key in ("clusterMonitoring", "podDisruptionBudget", "maxUnavailable")
        if is_needed and node.tag == NULL_TAG:
            raise _error(path, node, f"{key} has no value. For the default, remove the key.")


def _read_preset(node: yaml.Node | None, path: Path) -> str | None:
    """An empty one is the chart's default, which `--set` then replaces."""
    if node and node.value not in ("", *PRESET_CONFIGS):
        raise _error(path, node, f"preset: expected one of {', '.join(PRESET_CONFIGS)}")
    return _text(node)


def _read_inventory(node: yaml.Node | None, path: Path) -> tuple[Inventory | None, str | None]:
    """An inline list, or where else the inventory is."""
    if isinstance(node, yaml.ScalarNode) and node.tag != NULL_TAG:  # The text of a file.
        lines_above = "\n" * (line_of(node) - (node.style != "|"))
        return parse_inventory((lines_above + node.value).encode(), path), None
    given = _by_key(node, path)
    for key, place in _OTHER_SOURCES.items():
        if name := _text(given.get(key)):
            return None, f"{place} {name}"
    if node is None or "hosts" not in given:
        return None, None
    pairs = [pair for pair in _entries(node) if pair[0].value not in (*_OTHER_SOURCES, "key")]
    inline = yaml.MappingNode(node.tag, pairs, node.start_mark)
    return parse_inventory(_as_json(inline, path).encode(), path), None


def _as_json(node: yaml.Node, path: Path) -> str:
    """Each value stays on its line of the file, so that the parser's errors name that line."""
    line, size, pieces = 1, 0, []
    for at, piece in _json_pieces(node, path, _INVENTORY_DEPTH):
        pieces.append("\n" * (at - line) + piece)
        line = max(line, at)
        if (size := size + len(piece)) > MAX_BYTES:  # Aliases can multiply a small file.
            problem = f"the list is over {MAX_BYTES >> 20} MiB. Use inventory.existingConfigMap"
            raise _error(path, node, f"inventory: {problem}")
    return "".join(pieces)


def _json_pieces(node: yaml.Node, path: Path, depth: int) -> Iterator[tuple[int, str]]:
    line = line_of(node)
    if isinstance(node, yaml.ScalarNode):
        yield line, json.dumps(None if node.tag == NULL_TAG else node.value, ensure_ascii=False)
    elif depth == 0:
        raise _error(path, node, "inventory: expected a name or an address")
    elif isinstance(node, yaml.SequenceNode):
        yield line, "["
        for index, each in enumerate(node.value):
            yield line, "," if index else ""
            yield from _json_pieces(each, path, depth - 1)
        yield line, "]"
    else:
        yield line, "{"
        for index, (key, value) in enumerate(_entries(node)):
            yield line, "," if index else ""
            yield line_of(key), f"{json.dumps(key.value[:60], ensure_ascii=False)}: "
            yield from _json_pieces(value, path, depth - 1)
        yield line, "}"


def _merged(given: yaml.Node, preset: yaml.Node) -> yaml.Node:
    """As in the chart, what is given wins. Nodes keep their line numbers for error messages."""
    if not (isinstance(given, yaml.MappingNode) and isinstance(preset, yaml.MappingNode)):
        return given
    missing = {fold_case(key.value): (key, value) for key, value in preset.value}
    pairs = []
    for key, value in given.value:
        default = missing.pop(fold_case(key.value), None) if isinstance(key.value, str) else None
        pairs.append((key, _merged(value, default[1]) if default else value))
    return yaml.MappingNode(given.tag, [*pairs, *missing.values()], given.start_mark)


def _by_key(node: yaml.Node | None, path: Path) -> dict[str, yaml.Node]:
    """Helm would silently keep the last of two equal keys."""
    found = {}
    for key, value in _entries(node):
        if key.value == "<<":
            raise _error(path, key, "a merge key (<<) cannot be checked. Write its keys out.")
        if key.value in found:
            raise _error(path, key, f"{key.value[:60]}: given twice. Remove one of the two.")
        found[key.value] = value
    return found


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _text(node: yaml.Node | None) -> str | None:
    is_text = isinstance(node, yaml.ScalarNode) and node.tag != NULL_TAG
    return str(node.value) if node and is_text and node.value else None


def _error(path: Path, node: yaml.Node, problem: str) -> ConfigError:
    return ConfigError(f"{path}: line {line_of(node)}: {problem}")
