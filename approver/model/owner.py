"""An object's controller, and the labels by which that controller selects it."""

from functools import lru_cache

from msgspec import Struct

from approver.model.fields import Json, dig, items, string_map, text

Labels = frozenset[tuple[str, str]]


class Owner(Struct, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Membership(Struct, frozen=True, gc=False):
    set_uid: str
    labels: Labels


def labels_of(obj: Json) -> Labels:
    return frozenset(string_map(obj, "metadata", "labels").items())


def controller_of(obj: Json) -> Owner:
    for each in items(obj, "metadata", "ownerReferences"):
        if dig(each, "controller") is True:
            return Owner(text(each, "kind"), text(each, "name"), text(each, "uid"))
    return Owner()


def read_membership(machine: Json) -> Membership | None:
    owner = controller_of(machine)
    return _shared(owner.uid, labels_of(machine)) if owner.kind == "MachineSet" else None


@lru_cache(maxsize=1024)
def _shared(set_uid: str, labels: Labels) -> Membership:
    """The Machines of a set nearly all have the same labels, so each costs only a pointer."""
    return Membership(set_uid, labels)
