"""Chooses which files of a dump to read. Most of a must-gather is not about nodes."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from approver.errors import UserError

MAX_FILE_BYTES = 512 * 2**20
MAX_ENTRIES = 1_000_000
STANDARD_INPUT = Path("-")

_SUFFIXES = (".yaml", ".yml", ".json")
_CLUSTER_SCOPED, _NAMESPACED = "cluster-scoped-resources", "namespaces"
_ANYWHERE = {"certificatesigningrequests", "nodes", "machines", "egressips"}
_BY_NAMESPACE = {"configmaps", "deployments", "leases"}


@dataclass(slots=True)
class Listing:
    files: list[Path] = field(default_factory=list)
    # The rest is for a must-gather only.
    is_gathered: bool = False
    namespaces: set[str] = field(default_factory=set)
    began: float | None = None


def list_files(path: Path, namespaces: Collection[str]) -> Listing:
    """Of a must-gather's ConfigMaps, Deployments and Leases, only those in `namespaces`."""
    if path == STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112 - It never raises.
        return Listing([path])
    listing, loose, entries = Listing(), [], 0
    for folder, folders, names in os.walk(path, onerror=_raise_unreadable):
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise UserError(f"{path} holds over {MAX_ENTRIES:,} files. Pass the dump's own folder.")
        folders[:] = sorted(each for each in folders if each != "pods" and not _is_hidden(each))
        inside = (path.resolve().name, *Path(folder).relative_to(path).parts)
        if inside[-1] == _NAMESPACED:
            listing.namespaces.update(folders)
        if "timestamp" in names:
            listing.began = listing.began or _first_time(Path(folder, "timestamp"))
        listing.is_gathered |= _CLUSTER_SCOPED in folders
        for file in (Path(folder, name) for name in sorted(names) if not _is_hidden(name)):
            if file.suffix.lower() in _SUFFIXES:
                loose.append(file)
                if _is_wanted((*inside, file.stem), namespaces):
                    listing.files.append(file)
    if not loose:
        raise UserError(f"{path} holds no .yaml, .yml or .json file.")
    return listing if listing.is_gathered else Listing(loose)


def read_file(path: Path) -> bytes:
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UserError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Dump each kind to its own file."
        )
    if content.startswith((b"\x1f\x8b", b"PK\x03\x04")) or content[257:263] == b"ustar\0":
        raise UserError(f"{path} is an archive. Unpack it, and pass the result to --from.")
    return content


def _is_wanted(parts: tuple[str, ...], namespaces: Collection[str]) -> bool:
    """A kind is either one list, `nodes.yaml`, or a folder of objects, `nodes/w1.yaml`."""
    kinds = set(parts[-2:])
    if _CLUSTER_SCOPED not in parts and _NAMESPACED not in parts:
        return False
    return bool(kinds & _ANYWHERE or (kinds & _BY_NAMESPACE and set(parts) & set(namespaces)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _first_time(file: Path) -> float | None:
    """A must-gather notes its start as Go prints a time: `2026-01-02 03:04:05.6 +0000 UTC`."""
    with suppress(ValueError):
        day, time, zone = read_file(file).decode().split()[:3]
        return datetime.fromisoformat(f"{day}T{time}{zone}").timestamp()
    return None


def _raise_unreadable(error: OSError) -> None:
    raise UserError(f"{error.filename} cannot be read: {error.strerror}")
