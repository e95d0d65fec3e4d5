"""What every decoded value must respect, whatever its syntax was."""

from typing import Any

import orjson

from lahar.api.errors import shorten
from lahar.api.limits import MAX_DEPTH, MAX_OBJECT_BYTES

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_LARGE = f"larger than the limit of {MAX_OBJECT_BYTES / 2**20:g} MiB an object"


class DecodeError(Exception):
    """Text that cannot be read. Lines and columns count from 1; 0 stands for unknown."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        places = (("line", line), ("column", column))
        self.place = ", ".join(f"{word} {number}" for word, number in places if number)


def duplicate_key(key: str, first_line: int, line: int) -> DecodeError:
    return DecodeError(f"duplicate key {shorten(key)!r}, first given on line {first_line}", line)


def integer_or_text(text: str, digits: str, base: int = 10) -> int | str:
    """An integer beyond 64 bits stays text: exact as a quantity, and refused as a count."""
    if len(digits) > 70:
        return text
    value = int(digits, base)
    return value if -(2**63) <= value < 2**63 else text


def check_bounds(value: Any) -> None:
    """Raise DecodeError unless the value can be stored as one object."""
    try:
        encoded = orjson.dumps(value)
    except orjson.JSONEncodeError:
        cause = "holds half of a surrogate pair (\\ud800 to \\udfff), or a value that is not JSON"
        raise DecodeError(TOO_DEEP if _is_too_deep(value) else cause) from None
    if len(encoded) > MAX_OBJECT_BYTES:
        raise DecodeError(TOO_LARGE)
    if encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH and _is_too_deep(value):
        raise DecodeError(TOO_DEEP)


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
