"""Reads a file of YAML or JSON documents, as kubectl writes them and as shells append them."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from approver.kube.decoding import mend_escapes

MAX_DEPTH = 100

_PLAIN = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_SPACE = re.compile(r"\s*")


def read_documents(content: bytes) -> list[Any]:
    """Raises ValueError, which says what is wrong and where."""
    try:
        written = content.decode(json.detect_encoding(content))
        is_json = re.match(r'\s*(\[\s*)?\{\s*"', written)
        return list(_from_json(mend_escapes(written)) if is_json else _from_yaml(written))
    except UnicodeDecodeError as error:
        raise ValueError(f"the file is not UTF-8 or UTF-16 text, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ValueError("the file is nested too deep") from None


def _from_json(written: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(written, position)) and space.end() < len(written):
        document, position = decoder.raw_decode(written, space.end())
        yield document


def _from_yaml(written: str) -> Iterator[Any]:
    """Builds objects from parser events. yaml.load is several times slower, turns timestamps into
    dates, and silently drops the first of two outputs that have no `---` between them.
    """
    members: list[list[Any]] = [[]]  # Of each collection that is open. Keys and values alternate.
    for event in yaml.parse(written, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            members[-1].append(event.value if event.style else _plain(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            members.append([])
            if len(members) > MAX_DEPTH:
                raise _error_at(event, f"the file is nested over {MAX_DEPTH} deep")
        elif isinstance(event, yaml.SequenceEndEvent):
            members[-2].append(members[-1])
            members.pop()
        elif isinstance(event, yaml.MappingEndEvent):
            mappings = _mappings(members.pop())
            if len(mappings) > 1 and len(members) > 1:
                raise _error_at(event, "the mapping that ends here has a key twice")
            members[-1] += mappings
        elif isinstance(event, yaml.AliasEvent):
            raise _error_at(event, "this is an alias, which kubectl never writes. Expand it.")
    return iter(members[0])


def _plain(written: str) -> Any:
    return int(written) if _INTEGER.fullmatch(written) else _PLAIN.get(written, written)


def _mappings(members: list[Any]) -> list[dict[str, Any]]:
    """A repeated key starts a new mapping."""
    mappings: list[dict[str, Any]] = [{}]
    for key, value in zip(map(str, members[::2]), members[1::2], strict=True):
        if key in mappings[-1]:
            mappings.append({})
        mappings[-1][key] = value
    return mappings


def _error_at(event: yaml.Event, problem: str) -> ValueError:
    line = f"line {event.start_mark.line + 1}: " if event.start_mark else ""
    return ValueError(line + problem)
