"""Turns the bytes of one kubeconfig into records. Errors quote no value: it may be a secret."""

from collections.abc import Hashable
from typing import Any, TypeVar

import msgspec
import yaml

from approver.kube.kubeconfig.schema import KubeconfigFile

MAX_DEPTH = 100

T = TypeVar("T")

# People leave these unquoted when they are all digits.
_TEXT_KEYS = ("current-context", "name", "cluster", "user", "token", "username", "password")


class _KubeconfigLoader(yaml.CSafeLoader):
    """As in Go, a null is the same as an absent field, and a date is text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        return {
            key: str(value) if key in _TEXT_KEYS and isinstance(value, int) else value
            for key, value in super().construct_mapping(node, deep).items()
            if value is not None
        }


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(content: bytes) -> KubeconfigFile:
    try:
        _check_depth(content)
        documents = [each for each in yaml.load_all(content, _KubeconfigLoader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = " ".join(filter(None, (error.context, error.problem)))
        if isinstance(error, yaml.constructor.ConstructorError):  # It quotes the value.
            problem = "the value needs quotes"
        raise ValueError(f"{line}not valid YAML or JSON: {problem}") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 or UTF-16 text") from None
    if len(documents) > 1:
        raise ValueError("it has several YAML documents, of which kubectl reads only the first")
    return convert(documents[0], KubeconfigFile, "it") if documents else KubeconfigFile()


def convert(fields: object, kind: type[T], subject: str) -> T:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{subject} is not valid: {error}") from None


def _check_depth(content: bytes) -> None:
    """Loading recurses in C, where too deep a file would overflow the stack."""
    depth = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")
