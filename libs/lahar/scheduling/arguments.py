"""The `arguments` of a plugin or an action."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lahar.api.errors import Problem, shorten, unknown
from lahar.api.selectors import is_integer
from lahar.api.times import parse_duration

_LARGEST_NUMBER = 10**6


class Arguments:
    """Hands out typed values. A wrong one, or one that nobody asks for, spoils the config."""

    def __init__(self, values: Mapping[str, object], path: str, *, hierarchy: bool = False) -> None:
        self.hierarchy = hierarchy  # The plugin's switch `enableHierarchy`.
        self.warnings: list[Problem] = []
        self._values = values
        self._path = path
        self._known: list[str] = []
        self._problems: list[Problem] = []

    def number(self, key: str, default: float, least: float = 0) -> float:
        value = self._get(key, default)
        # By way of text, since templates quote their values. That also refuses true and false.
        with suppress(ValueError):
            if least <= (number := float(str(value))) <= _LARGEST_NUMBER:
                return number
        self._refuse(key, f"a number from {least} to {_LARGEST_NUMBER}")
        return default

    def count(self, key: str, default: int, most: int) -> int:
        text = str(self._get(key, default))
        if is_integer(text) and 1 <= int(text) <= most:
            return int(text)
        self._refuse(key, f"a whole number from 1 to {most}")
        return default

    def flag(self, key: str, default: bool) -> bool:
        value = self._get(key, default)
        if isinstance(value, bool) or value in ("true", "false"):
            return value in (True, "true")
        self._refuse(key, "true or false")
        return default

    def text(self, key: str, default: str = "") -> str:
        value = self._get(key, default)
        if isinstance(value, str):
            return value
        self._refuse(key, "text")
        return default

    def duration(self, key: str, default: str) -> float:
        try:
            return parse_duration(str(self._get(key, default)))
        except ValueError:
            self._refuse(key, "a duration, such as 90s or 5m")
            return parse_duration(default)

    def no_effect(self, key: str, why: str, unless: bool | None = None) -> None:
        """Accept one of Volcano's arguments, with a warning unless it has the harmless value."""
        if (self._get(key, None) if unless is None else self.flag(key, unless)) != unless:
            self.warnings.append(Problem(f"{self._path}.{key}", f"has no effect: {why}"))

    def problems(self) -> Iterator[Problem]:
        yield from self._problems
        for key in self._values:
            if key not in self._known:
                message = unknown("argument", key, self._known)
                hint = "" if self._known else "; there are none here"
                yield Problem(f"{self._path}.{key}", message + hint)

    def _get(self, key: str, default: object) -> object:
        self._known.append(key)
        value = self._values.get(key)
        return default if value is None else value

    def _refuse(self, key: str, expected: str) -> None:
        given = shorten(repr(self._values[key]))
        self._problems.append(Problem(f"{self._path}.{key}", f"must be {expected}, not {given}"))
