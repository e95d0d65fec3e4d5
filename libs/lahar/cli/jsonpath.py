"""The part of kubectl's JSONPath that `wait` needs: fields, indexes and equality filters."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from lahar.api.errors import LaharError, shorten

Step = Callable[[Any], Iterator[Any]]

_STEP = re.compile(
    r"""\.(?P<field>(?:\\.|[\w/-])++)
      | \[(?P<quote>['"])(?P<key>.*?)(?P=quote)\]
      | \[(?P<index>-?[0-9]{1,9})\]
      | \[\?\(@(?P<path>[\w.]++)\s*+==\s*+(?P<mark>['"]?)(?P<value>.*?)(?P=mark)\)\]""",
    re.VERBOSE,
)


class JsonPath:
    """From text such as {.status.conditions[?(@.type=="Ready")].status}."""

    def __init__(self, text: str) -> None:
        path = text.removeprefix("{").removesuffix("}").removeprefix("$")
        path = path if path.startswith((".", "[")) else f".{path}"
        self._steps: list[Step] = []
        position = 0
        while position < len(path):
            if not (step := _STEP.match(path, position)):
                raise LaharError(
                    f"bad JSONPath at {shorten(path[position:])!r}; "
                    """write .field, ['key'], [0] or [?(@.field=="value")]"""
                )
            self._steps.append(_step_of(step))
            position = step.end()

    def texts_in(self, value: Any) -> list[str]:
        """What the path leads to: strings as they are, and the rest as JSON."""
        found = [value]
        for step in self._steps:
            found = [child for parent in found for child in step(parent)]
        return [each if isinstance(each, str) else orjson.dumps(each).decode() for each in found]


def _step_of(step: re.Match[str]) -> Step:
    name = re.sub(r"\\(.)", r"\1", step["field"] or step["key"] or "")
    test = JsonPath(step["path"]) if step["path"] else None

    def follow(value: Any) -> Iterator[Any]:
        if isinstance(value, dict) and name in value:
            yield value[name]
        elif isinstance(value, list) and test:
            yield from (item for item in value if step["value"] in test.texts_in(item))
        elif isinstance(value, list) and step["index"]:
            index = int(step["index"])
            if -len(value) <= index < len(value):
                yield value[index]

    return follow
