"""Reads a file that is either a config file or the chart's values, which hold one as `config`."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from approver.config import ConfigError, describe, parse_config, read_config
from approver.model.address import fold_case
from approver.model.policy import Policy, Requester, ServingPolicy

# The chart is not part of the package. A test compares these with its presets.
EVERY_PRESET = "{nodeRecovery: {mode: guarded}}"
PRESET_CONFIGS = {
    "openshift": EVERY_PRESET,
    "cluster-api": EVERY_PRESET,
    "kubernetes": "{nodeRecovery: {mode: guarded}, servingPolicy: {}}",
    "static-pod": EVERY_PRESET,
}

_NULL = "tag:yaml.org,2002:null"
_SPELLINGS = {
    fold_case(name): name
    for section in (Policy(serving_policy=ServingPolicy()), Requester("any"))
    for key, _ in describe(section)
    for name in key.split(".")
}


@dataclass(frozen=True, slots=True)
class CheckedFile:
    policy: Policy
    is_helm_values: bool
    preset: str  # Empty if the file names none.


def load_config_or_values(path: Path) -> CheckedFile:
    content = read_config(path)
    if content is None:
        raise ConfigError(f"{path}: no such file")
    reader = _ValuesReader(path)
    policy = parse_config(content, path, reader.select_config) or Policy()
    if reader.config:  # Only now is it known to be small, and to have no cycle of aliases.
        reader.check_as_helm_does(reader.config, "config")
    return CheckedFile(policy, reader.is_helm_values, reader.preset)


class _ValuesReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_helm_values, self.preset = False, ""
        self.config: yaml.Node | None = None

    def select_config(self, document: yaml.Node) -> yaml.Node:
        """No valid config file has either of the two keys that mark a values file."""
        values: dict[str, yaml.Node] = {}
        for key, value in _entries(document):
            if key.value in ("preset", "config"):
                if key.value in values:
                    raise self._error(key, f"{key.value}: given twice. Remove one of the two.")
                values[key.value] = value
        if not values:
            return document
        self._refuse_config_elsewhere(document)
        self.is_helm_values, self.config = True, values.get("config")
        self.preset = self._read_preset(values["preset"]) if "preset" in values else ""
        [added] = yaml.compose_all(PRESET_CONFIGS.get(self.preset, EVERY_PRESET))
        if self.config and not isinstance(self.config, yaml.MappingNode):
            raise self._error(self.config, "config: expected keys. For none, write config: {}")
        return _merged(self.config, added) if self.config else added

    def check_as_helm_does(self, node: yaml.Node, path: str) -> None:
        """The chart refuses two things that a config file may have."""
        if node.tag == _NULL:
            raise self._error(node, f"{path}: Helm refuses an empty key. Remove it, or write {{}}")
        for each in node.value if isinstance(node, yaml.SequenceNode) else ():
            self.check_as_helm_does(each, path)
        for key, value in _entries(node):
            if key.value != (exact := _SPELLINGS.get(fold_case(key.value), key.value)):
                raise self._error(key, f"{path}: Helm needs {key.value!r} written as {exact}")
            self.check_as_helm_does(value, f"{path}.{key.value}")

    def _refuse_config_elsewhere(self, document: yaml.Node) -> None:
        for key, _ in _entries(document):
            if fold_case(key.value) in _SPELLINGS:
                raise self._error(key, f"in Helm values, {key.value} belongs under config")
            if key.value == "<<":
                raise self._error(key, "a merge key (<<) cannot be checked. Write its keys out.")

    def _read_preset(self, node: yaml.Node) -> str:
        """An empty one is the chart's default, which `--set` then replaces."""
        if not isinstance(node, yaml.ScalarNode) or node.value not in ("", *PRESET_CONFIGS):
            raise self._error(node, f"preset: expected one of {', '.join(PRESET_CONFIGS)}")
        return str(node.value)

    def _error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self._path}: line {node.start_mark.line + 1}: {problem}")


def _entries(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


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
