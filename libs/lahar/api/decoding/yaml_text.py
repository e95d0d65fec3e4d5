"""YAML, read as kubectl reads it.

Values are built here from libyaml's events. PyYAML's own composer recurses in C without a bound,
expands aliases without a bound, hides duplicate keys, and makes dates, sets and base-60 numbers.
"""

import base64
import math
import re
from typing import Any, NamedTuple

import orjson
import yaml

from lahar.api.decoding.bounds import (
    TOO_DEEP,
    TOO_LARGE,
    DecodeError,
    duplicate_key,
    integer_or_text,
)
from lahar.api.errors import shorten
from lahar.api.limits import MAX_DEPTH, MAX_OBJECT_BYTES
from lahar.api.objects import Json

MAX_ALIAS_BYTES = 16 * 2**20

_CORE_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (float, int)}
_WORDS = {
    spelling: value
    for value, words in ((None, ",~,null"), (True, "true,yes,on"), (False, "false,no,off"))
    for word in words.split(",")
    for spelling in (word, word.title(), word.upper())
}
# "1e3" has no point and stays text, which serves as a quantity and as a commit hash alike.
_NUMBER = re.compile(
    r"""[-+]?(?:
        (?P<octal>0[0-7_]++)
      | (?P<integer>0|[1-9][0-9_]*+|0x[0-9a-fA-F][0-9a-fA-F_]*+|0o[0-7][0-7_]*+|0b[01][01_]*+)
      | (?P<float>(?:[0-9][0-9_]*+\.[0-9_]*+|\.[0-9][0-9_]*+)(?:[eE][-+][0-9]++)?)
      | \.(?:inf|Inf|INF|nan|NaN|NAN)
    )""",
    re.VERBOSE,
)
_HINTS = {
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\u00a0": "replace the no-break spaces (U+00A0) here with plain ones",
    r"(?m)^```": "remove the Markdown fence",
}


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


def parse_yaml(text: str) -> list[Any]:
    """One value for each document; None for an empty one."""
    data = text.encode()
    try:
        return _Builder(data).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DecodeError(f"bad YAML: {error.reason} (U+{error.character:04X})", line) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> DecodeError:
    if "nesting depth" in str(error.problem):
        # The scanner reads ahead, and may meet a bound of its own before the builder meets ours.
        return DecodeError(TOO_DEEP)
    message = f"bad YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if not (mark := error.problem_mark):
        return DecodeError(message)
    # The scanner often stumbles only on the line after the mistake.
    start = text.rfind("\n", 0, max(0, mark.index - mark.column - 1)) + 1
    nearby = text[max(start, mark.index - 1000) : mark.index + 3]
    hint = next((f"; {advice}" for sign, advice in _HINTS.items() if re.search(sign, nearby)), "")
    return DecodeError(message + hint, mark.line + 1, mark.column + 1)


def _refusal(message: str, event: Any) -> DecodeError:
    return DecodeError(message, event.start_mark.line + 1)


class _Builder:
    """Sizes here never exceed those of the JSON, so that an early refusal is never a wrong one."""

    def __init__(self, data: bytes) -> None:
        self._next_event: Any = yaml.CSafeLoader(data).get_event
        self._anchors: dict[str, _Anchored | None] = {}  # None while the value is being read.
        self._size = 0
        self._size_limit = 0
        self._alias_bytes = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        documents = []
        while event := self._next_event():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                self._size_limit = self._size + MAX_OBJECT_BYTES
                aliased_before = self._alias_bytes
                value = self._value(self._next_event(), depth=0, holds_objects=True)
                # Whoever edits one use of an anchor must not edit the others.
                is_shared = self._alias_bytes > aliased_before
                documents.append(orjson.loads(orjson.dumps(value)) if is_shared else value)
        return documents

    def _value(self, event: Any, depth: int, holds_objects: bool = False) -> Any:
        """`holds_objects` is set where a list would be one of objects, each with its own limit."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if not event.anchor:
            return self._node(event, depth, holds_objects)
        self._anchors[event.anchor] = None
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        value = self._node(event, depth, holds_objects)
        height = self._deepest - depth
        self._anchors[event.anchor] = _Anchored(value, self._size - size_before, height)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _node(self, event: Any, depth: int, holds_objects: bool) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._grow(len(value) + 2 if isinstance(value, str) else 1, depth, event)
            return value
        self._grow(2, depth + 1, event)
        if event.tag not in (None, "!", f"{_CORE_TAG}map", f"{_CORE_TAG}seq"):
            raise _unknown_tag(event)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1, holds_objects)
        items = []
        while not isinstance(event := self._next_event(), yaml.SequenceEndEvent):
            if holds_objects:
                self._size_limit = self._size + MAX_OBJECT_BYTES
            items.append(self._value(event, depth + 1, holds_objects))
        if holds_objects:
            self._size_limit = self._size + MAX_OBJECT_BYTES
        return items

    def _mapping(self, depth: int, may_be_list: bool) -> Json:
        own: Json = {}
        merged: Json = {}
        lines: dict[str, int] = {}
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            key, line = self._key(event, depth), event.start_mark.line + 1
            value = self._value(self._next_event(), depth, may_be_list and key == "items")
            if key == "<<" and not getattr(event, "style", None):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _refusal("<< merges only mappings, as in `<<: *defaults`", event)
                    for name, inherited in source.items():
                        merged.setdefault(name, inherited)
            elif key in own:
                raise duplicate_key(key, lines[key], line)
            else:
                own[key], lines[key] = value, line
        return merged | own if merged else own

    def _key(self, event: Any, depth: int) -> str:
        if isinstance(event, yaml.ScalarEvent):
            text: str = event.value
            self._grow(len(text) + 2, depth, event)
            if event.anchor:
                self._anchors[event.anchor] = _Anchored(text, len(text) + 2, 0)
            return text
        if not isinstance(key := self._value(event, depth), str):
            raise _refusal("a key must be text; is this a {{ template }} left unfilled?", event)
        return key

    def _alias(self, event: Any, depth: int) -> Any:
        name = shorten(event.anchor)
        if event.anchor not in self._anchors:
            raise _refusal(f"alias *{name} has no anchor &{name} before it in its document", event)
        if not (anchored := self._anchors[event.anchor]):
            raise _refusal(f"alias *{name} is recursive: it stands inside its own anchor", event)
        self._alias_bytes += anchored.size
        if self._alias_bytes > MAX_ALIAS_BYTES:
            limit = f"{MAX_ALIAS_BYTES // 2**20} MiB a file"
            raise _refusal(f"alias expansion is larger than the limit of {limit}", event)
        if self._size + anchored.size > self._size_limit:
            raise _refusal(f"alias expansion makes this {TOO_LARGE}", event)
        self._grow(anchored.size, depth + anchored.height, event)
        return anchored.value

    def _grow(self, size: int, depth: int, event: Any) -> None:
        self._size += size
        if self._size > self._size_limit:
            raise _refusal(TOO_LARGE, event)
        if depth > self._deepest:
            if depth > MAX_DEPTH:
                raise _refusal(TOO_DEEP, event)
            self._deepest = depth


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.tag is None:
        return text if event.style else _plain(event)
    tag = event.tag.removeprefix(_CORE_TAG)
    if tag in ("!", "str", "timestamp"):
        return text
    if tag == "binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode()
        except ValueError:
            advice = "for base64 as it stands, leave the tag out"
            raise _refusal(f"!!binary must be UTF-8 text in base64; {advice}", event) from None
    if tag not in _TAGGED_TYPES:
        raise _unknown_tag(event)
    if type(value := _plain(event)) not in _TAGGED_TYPES[tag]:
        raise _refusal(f"{shorten(text)!r} is not a !!{tag}", event)
    return value


def _plain(event: Any) -> Any:
    text: str = event.value
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if number["octal"] or number["integer"]:
        return integer_or_text(text, digits, 8 if number["octal"] else 0)
    if number["float"] and math.isfinite(value := float(digits)):
        return value
    raise _refusal(f"{shorten(text)} is not a finite number; if it is text, quote it", event)


def _unknown_tag(event: Any) -> DecodeError:
    return _refusal(f"unknown tag {shorten(event.tag.replace(_CORE_TAG, '!!'))}", event)
