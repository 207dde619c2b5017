"""The label selector of a MachineSet."""

from msgspec import Struct

from approver.model.fields import items, string_map, text
from approver.model.owner import Labels


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met_by(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


class Selector(Struct, frozen=True):
    requirements: tuple[Requirement, ...]

    def misses(self, labels: Labels) -> str:
        """Why it does not select these labels, or nothing if it does."""
        if not self.requirements:  # Unlike elsewhere in Kubernetes.
            return "the selector is empty, and so selects nothing"
        found = dict(labels)
        return "; ".join(
            f"the selector requires {each}, and the label is {_show(found.get(each.key))}"
            for each in self.requirements
            if not each.is_met_by(found.get(each.key))
        )


def read_selector(selector: object) -> Selector:
    equalities = (
        Requirement(key, "In", (value,))
        for key, value in string_map(selector, "matchLabels").items()
    )
    expressions = (
        Requirement(
            text(each, "key"), text(each, "operator"), tuple(map(text, items(each, "values")))
        )
        for each in items(selector, "matchExpressions")
    )
    return Selector((*equalities, *expressions))


def _show(value: str | None) -> str:
    return "missing" if value is None else value or "empty"
