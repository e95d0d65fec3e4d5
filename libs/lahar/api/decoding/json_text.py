"""JSON. The standard decoder is used because orjson hides duplicate keys and rounds integers."""

import json
import math
import re
from typing import Any

from lahar.api.decoding.bounds import TOO_DEEP, DecodeError, duplicate_key, integer_or_text
from lahar.api.errors import shorten
from lahar.api.objects import Json

_SPACE = re.compile(r"\s*")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRUCTURE = re.compile(rf"(?P<string>{_STRING})(?P<colon>\s*+:)?|[{{}}]")


class NotJsonError(DecodeError):
    """The syntax is not JSON's, though it may still be YAML's."""


class _DuplicateKeyError(Exception):
    pass


class _NotFiniteError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise _DuplicateKeyError
    return result


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise _NotFiniteError(text)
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
        if text.startswith(("//", "/*"), error.pos):
            # Not to be tried as YAML, which would take the comment for a part of the next key.
            raise DecodeError("bad JSON: it cannot have comments", error.lineno) from None
        message = f"bad JSON: {cause[0].lower()}{cause[1:]}"
        raise NotJsonError(message, error.lineno, error.colno) from None
    except RecursionError:
        raise DecodeError(TOO_DEEP) from None
    except _DuplicateKeyError:
        raise _locate_duplicate(text) from None
    except _NotFiniteError as error:
        raise _locate_number(str(error), text) from None
    return values


def _locate_number(number: str, text: str) -> DecodeError:
    tokens = re.finditer(rf"{_STRING}|[-+.\w]++", text)
    position = next((token.start() for token in tokens if token[0].startswith(number)), 0)
    return DecodeError(f"{shorten(number)} is not a finite number", _line_at(text, position))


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
                return duplicate_key(key, _line_at(text, first), _line_at(text, token.start()))
    raise AssertionError("the decoder saw a duplicate key")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
