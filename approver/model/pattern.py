"""A pattern from the config file. It means what Python's `re` says, but `re` can be very slow.

So it is rewritten for RE2, which takes linear time. RE2 reads some syntax differently and never
sees the text as written: it gets character sets, groups, repeats and anchors, built from the parse
tree of `re`. A pattern with anything else is left to `re`, in a child process.
"""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from re import _compiler, _parser  # type: ignore[attr-defined]
from re import _constants as op  # type: ignore[attr-defined]
from typing import Any

FLAGS = re.IGNORECASE | re.ASCII
RE2_MEMORY = 128 * 1024  # For each pattern. RE2 refuses to compile one that needs more.
MAX_REPEATS = 2000  # The counts of all of a pattern's repeats, added up.

# RE2 gets only names made of these. Without capitals, newlines or Unicode, flags do not matter.
_ALPHABET = frozenset(string.ascii_lowercase + string.digits + "-._")
_CATEGORIES = {
    op.CATEGORY_DIGIT: frozenset(string.digits),
    op.CATEGORY_NOT_DIGIT: _ALPHABET - set(string.digits),
    op.CATEGORY_WORD: _ALPHABET - set("-."),
    op.CATEGORY_NOT_WORD: frozenset("-."),
    op.CATEGORY_SPACE: frozenset(),
    op.CATEGORY_NOT_SPACE: _ALPHABET,
}
_STEPS_FOR_A_CALL = 500


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    _re2: Any = field(compare=False, repr=False)  # None if RE2 cannot stand in for `re`.

    def __str__(self) -> str:
        return self.text

    def matches(self, name: str) -> bool | None:
        """Whether the whole name matches. None if only `re` can tell."""
        if self._re2 is None or not _ALPHABET.issuperset(name):
            return None
        return self._re2.fullmatch(name.encode()) is not None

    def cost(self, names: int, characters: int) -> int:
        """The most steps that `matches` takes for these names. A step is about 10 ns."""
        size: int = self._re2.programsize if self._re2 else 0
        return names * _STEPS_FOR_A_CALL + characters * size


def parse_pattern(text: str) -> Pattern:
    """Raises what `re.compile` would."""
    tree = _parser.parse(text, FLAGS)
    pattern = Pattern(text, _compile_for_re2(tree))
    # Some mistakes show only in compiling. None is in a set, and wide sets take seconds.
    _replace_sets_with_dots(tree)
    _compiler.compile(tree, FLAGS)
    return pattern


class _UnsupportedError(Exception):
    pass


def _compile_for_re2(tree: Any) -> Any:
    import re2  # Here, since most configs have no pattern.

    options = re2.Options()
    options.max_mem, options.log_errors = RE2_MEMORY, False
    try:
        translated = _translate(tree)
        # RE2 writes out every repeat before it looks at its memory limit.
        if sum(map(int, re.findall(r"(\d+),?}", translated))) > MAX_REPEATS:
            return None
        return re2.compile(translated.encode(), options)
    except (_UnsupportedError, RecursionError, re2.error):
        return None


def _translate(tree: Any) -> str:
    return "".join(map(_translate_item, tree))


def _translate_item(item: Any) -> str:
    match item:
        case op.LITERAL, _:
            return _one_of(_members([item]))
        case op.NOT_LITERAL, code:
            return _one_of(_ALPHABET - _members([(op.LITERAL, code)]))
        case op.IN, [(op.NEGATE, _), *members]:
            return _one_of(_ALPHABET - _members(members))
        case op.IN, members:
            return _one_of(_members(members))
        case op.ANY, _:
            return "[!-~]"
        case op.AT, op.AT_BEGINNING | op.AT_BEGINNING_STRING:
            return "^"
        case op.AT, op.AT_END | op.AT_END_STRING:
            return "$"
        case op.BRANCH, (_, branches):
            return f"(?:{'|'.join(map(_translate, branches))})"
        case op.SUBPATTERN, (_, 0, 0, body):  # A group that neither sets nor clears a flag.
            return f"(?:{_translate(body)})"
        # RE2 would read a count of ten digits as plain text.
        case op.MAX_REPEAT | op.MIN_REPEAT, (least, op.MAXREPEAT, body) if least <= 1000:
            return f"(?:{_translate(body)}){{{least},}}"
        case op.MAX_REPEAT | op.MIN_REPEAT, (least, most, body) if most <= 1000:
            return f"(?:{_translate(body)}){{{least},{most}}}"
    raise _UnsupportedError


def _members(items: Any) -> frozenset[str]:
    """The characters of the alphabet that are in a set, in either letter case."""
    found: set[str] = set()
    for item in items:
        match item:
            case op.LITERAL, code if code < 128:
                found.add(chr(code).lower())
            case op.RANGE, (first, last) if last < 128:
                found.update(bytes(range(first, last + 1)).decode().lower())
            case op.CATEGORY, category if category in _CATEGORIES:
                found.update(_CATEGORIES[category])
            case _:
                raise _UnsupportedError
    return _ALPHABET & found


def _one_of(characters: Iterable[str]) -> str:
    # "-" sorts first, where it is no range. "!" is in no name, so it stands for the empty set.
    return f"[{''.join(sorted(characters)) or '!'}]"


def _replace_sets_with_dots(tree: Any) -> None:
    parts = [tree]
    while parts:
        part = parts.pop()
        if isinstance(part, _parser.SubPattern):
            part.data = [(op.ANY, None) if item[0] is op.IN else item for item in part.data]
            parts += part.data
        elif isinstance(part, list | tuple):
            parts += part
