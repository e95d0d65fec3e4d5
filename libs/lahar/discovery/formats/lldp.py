"""What `lldpcli show neighbors` prints with `-f json` or `-f json0`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from lahar.api.objects import Json

_NOT_LLDP = "is not the output of `lldpcli -f json show neighbors`"


class Neighbour(NamedTuple):
    interface: str  # The one on which it was heard.
    chassis: str
    name: str


def read_neighbours(text: str) -> tuple[Neighbour, ...]:
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"{_NOT_LLDP}: bad JSON in line {error.lineno}") from None
    try:
        (lldp,) = _each(document["lldp"])
        interfaces = _named(lldp.get("interface", []), "via")
        return tuple(_neighbour(name, interface) for name, interface in interfaces)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ValueError(_NOT_LLDP) from None


def _neighbour(name: str, interface: Json) -> Neighbour:
    ((title, chassis),) = _named(interface["chassis"], "id")
    if not interface["via"] or not (identity := _text(chassis["id"])):
        raise ValueError
    return Neighbour(name, identity.lower(), title)


def _each(value: Any) -> list[Any]:
    """json0 has a list everywhere, and json only where there are several."""
    return value if isinstance(value, list) else [value]


def _named(value: Any, field: str) -> Iterator[tuple[str, Json]]:
    """json has an element under its name, if it has one. json0 has the name as a field."""
    for element in _each(value):
        name, inner = next(iter(element.items()), ("", None))
        if len(element) == 1 and isinstance(inner, dict) and field in inner:
            yield name, inner
        else:
            yield _text(element.get("name", "")), element


def _text(value: Any) -> str:
    (only,) = _each(value)
    text = only["value"] if isinstance(only, dict) else only
    if not isinstance(text, str):
        raise TypeError
    return text
