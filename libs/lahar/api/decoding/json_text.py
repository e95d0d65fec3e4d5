"""JSON. The standard decoder is used because orjson hides duplicate keys and rounds integers."""

import json
import math
import re
from typing import Any

from lahar.api.decoding.bounds import TOO_DEEP, DecodeError, duplicate_key, integer_or_text
from lahar.api.errors import shorten
from lahar.api.objects import Json

_SPACE = re.compile(r"\s*")
_STRUCTURE = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[{}]')


class NotJsonError(DecodeError):
    """The syntax is not JSON's, though it may still be YAML's."""


class _DuplicateKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise _DuplicateKeyError
    return result


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise DecodeError(f"{shorten(text)} is not a finite number")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=lambda text: integer_or_text(text, text),
    parse_float=_finite,
    parse_constant=_finite,
)


def parse_json(text: str) -> list[Any]:
    """The values in the text, which may follow one another as `jq` writes them."""
    values, position = [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            value, position = _DECODER.raw_decode(text, space.end())
            values.append(value)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        message = f"bad JSON: {cause[0].lower()}{cause[1:]}"
        raise NotJsonError(message, error.lineno, error.colno) from None
    except RecursionError:
        raise DecodeError(TOO_DEEP) from None
    except _DuplicateKeyError:
        raise _locate_duplicate(text) from None
    return values


def _locate_duplicate(text: str) -> DecodeError:
    """The decoder tells no positions, but the text is well formed as far as the duplicate."""
    open_objects: list[dict[str, int]] = []
    for token in _STRUCTURE.finditer(text):
        if token[0] == "{":
            open_objects.append({})
        elif token[0] == "}":
            open_objects.pop()
        elif token["colon"]:
            key = json.loads(token["string"])
            first = open_objects[-1].setdefault(key, token.start())
            if first != token.start():
                lines = (text.count("\n", 0, at) + 1 for at in (first, token.start()))
                return duplicate_key(key, *lines)
    raise AssertionError("the decoder saw a duplicate key")
