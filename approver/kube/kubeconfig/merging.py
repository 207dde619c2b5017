"""Picks a context, with its cluster and user, from one or more kubeconfig files.

The first file that has an entry of some name provides all of that entry, and the first
`current-context` that is not empty counts.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from approver.kube.kubeconfig.parsing import convert
from approver.kube.kubeconfig.schema import ClusterEntry, ContextEntry, KubeconfigFile, UserEntry

E = TypeVar("E", bound=Struct)

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, slots=True)
class SelectedContext:
    """Its paths are absolute."""

    name: str
    cluster: ClusterEntry
    user: UserEntry


class MergedKubeconfig:
    def __init__(self, files: Mapping[Path, KubeconfigFile]) -> None:
        self._files = files
        self.warnings: list[str] = []  # About the entries that were selected.

    def has_context(self, name: str) -> bool:
        return any(
            entry.get("name") == name for file in self._files.values() for entry in file.contexts
        )

    def select(self, name: str | None) -> SelectedContext:
        current = (file.current_context for file in self._files.values())
        if not (name := name or next(filter(None, current), "")):
            raise ValueError("it has no current-context")
        if (context := self._find("context", name, ContextEntry)) is None:
            raise ValueError(f"it has no context named {name!r}")
        if (cluster := self._find("cluster", context.cluster, ClusterEntry)) is None:
            raise ValueError(f"it has no cluster named {context.cluster!r}")
        user = self._find("user", context.user, UserEntry)
        if user is None and context.user:
            self.warnings.append(f"there is no user named {context.user!r}")
        return SelectedContext(name, cluster, user or UserEntry())

    def _find(self, section: str, name: str, kind: type[E]) -> E | None:
        subject = f"{section} {name!r}"
        for path, file in self._files.items():
            found = [each for each in getattr(file, f"{section}s") if each.get("name") == name]
            if not found:
                continue
            if len(found) > 1:
                self.warnings.append(f"{subject} is in {path} twice, and the first is used")
            fields = convert(found[0].get(section, {}), dict[str, Any], subject)
            entry = convert(_with_absolute_paths(fields, path.parent), kind, subject)
            unknown = [key for key in found[0] if key not in ("name", section)]
            for key in (*unknown, *_unknown_keys(fields, entry)):
                self.warnings.append(f"{subject} has the unknown field {key!r}, which is ignored")
            return entry
        return None


def _with_absolute_paths(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    def absolute(path: object) -> object:
        # Like kubectl, this removes `..` without following symbolic links.
        is_path = path and isinstance(path, str)
        return os.path.normpath(folder.absolute() / str(path)) if is_path else path

    fields = fields | {key: absolute(fields[key]) for key in _PATH_KEYS if key in fields}
    plugin = fields.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):  # Or it is on the PATH.
        fields["exec"] = plugin | {"command": absolute(plugin["command"])}
    return fields


def _unknown_keys(fields: dict[str, Any], entry: Struct) -> Iterator[str]:
    known = {each.encode_name: getattr(entry, each.name) for each in structs.fields(entry)}
    for key, value in fields.items():
        if key not in known:
            yield key
        elif isinstance(known[key], Struct):
            yield from (f"{key}.{inner}" for inner in _unknown_keys(value, known[key]))
