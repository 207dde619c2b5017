"""Prints JSON as `yaml.dump` would, which needs four times the time and memory."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import yaml

_DECODE_AT_ONCE = 2**16  # Bytes.
_SHALLOW = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw] | str)
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_REPRESENTER, _RESOLVER = yaml.representer.SafeRepresenter(), yaml.resolver.Resolver()


def print_as_yaml(encoded: bytes) -> None:
    start = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
    end = yaml.DocumentEndEvent(), yaml.StreamEndEvent()
    yaml.emit(chain(start, _events(msgspec.Raw(encoded)), end), sys.stdout, Dumper=yaml.CSafeDumper)


def _events(encoded: msgspec.Raw) -> Iterator[yaml.Event]:
    """What is large is decoded one member at a time."""
    is_large, events = len(encoded) > _DECODE_AT_ONCE, list[Any]()
    _add_events((_SHALLOW if is_large else msgspec.json).decode(encoded), events)
    if not is_large:
        return iter(events)
    return chain.from_iterable(_events(x) if isinstance(x, msgspec.Raw) else (x,) for x in events)


def _add_events(value: Any, events: list[Any]) -> None:
    if isinstance(value, dict):
        events.append(_MAPPING[0])
        for key, each in value.items():
            events.append(_scalar(key))
            if isinstance(each, str):  # Most are, and need no call of their own.
                events.append(_scalar(each))
            else:
                _add_events(each, events)
        events.append(_MAPPING[1])
    elif isinstance(value, list):
        events.append(_SEQUENCE[0])
        for each in value:
            _add_events(each, events)
        events.append(_SEQUENCE[1])
    else:
        events.append(value if isinstance(value, msgspec.Raw) else _scalar(value))


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: object) -> yaml.Event:
    if isinstance(value, str):
        tag = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
        return yaml.ScalarEvent(None, None, (tag == _RESOLVER.DEFAULT_SCALAR_TAG, True), value)
    return yaml.ScalarEvent(None, None, (True, False), _REPRESENTER.represent_data(value).value)
