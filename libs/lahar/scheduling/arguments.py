"""The `arguments` of a plugin or an action."""

from collections.abc import Iterator, Mapping, Sequence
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
        self._problems: dict[str, str] = {}
        self._nested: list[Arguments] = []

    def number(
        self, key: str, default: float, least: float = 0, most: float = _LARGEST_NUMBER
    ) -> float:
        value = self._get(key, default)
        # By way of text, since templates quote their values. That also refuses true and false.
        with suppress(ValueError):
            if least <= (number := float(str(value))) <= most:
                return number
        self.refuse(key, f"a number from {least} to {most}")
        return default

    def count(self, key: str, default: int, most: int) -> int:
        text = str(self._get(key, default))
        if is_integer(text) and 1 <= int(text) <= most:
            return int(text)
        self.refuse(key, f"a whole number from 1 to {most}")
        return default

    def flag(self, key: str, default: bool) -> bool:
        value = self._get(key, default)
        if isinstance(value, bool) or value in ("true", "false"):
            return value in (True, "true")
        self.refuse(key, "true or false")
        return default

    def text(self, key: str, default: str = "") -> str:
        value = self._get(key, default)
        if isinstance(value, str):
            return value
        self.refuse(key, "text")
        return default

    def names(self, key: str) -> list[str]:
        """Those in a text such as `cpu, nvidia.com/gpu`, each once."""
        return list(dict.fromkeys(filter(None, map(str.strip, self.text(key).split(",")))))

    def choice(self, key: str, valid: Sequence[str], default: str | None = None) -> str:
        """Without a default, it must be given."""
        value = self._get(key, default)
        if isinstance(value, str) and value in valid:
            return value
        self.refuse(key, " or ".join(valid))
        return default or valid[0]

    def duration(self, key: str, default: str) -> float:
        try:
            return parse_duration(str(self._get(key, default)))
        except ValueError:
            self.refuse(key, "a duration, such as 90s or 5m")
            return parse_duration(default)

    def section(self, key: str) -> "Arguments":
        """A nested mapping, which is empty if it is not given. Ask for each once."""
        return self._nest(key, self._get(key, {}))

    def sections(self, key: str) -> list["Arguments"]:
        """A list of nested mappings."""
        items = self._get(key, [])
        if isinstance(items, list):
            return [self._nest(f"{key}[{index}]", item) for index, item in enumerate(items)]
        self.refuse(key, "a list")
        return []

    def given(self, prefix: str = "") -> list[str]:
        """The keys that start so, where the user chooses the keys. Each must still be read."""
        return [key for key in self._values if key.startswith(prefix)]

    def refuse(self, key: str, expected: str) -> None:
        """Spoil the config, for a value that a plugin checks itself."""
        self._known.append(key)
        value = self._values.get(key)
        given = "but is not given" if value is None else f"not {shorten(repr(value))}"
        self.complain(key, f"must be {expected}, {given}")

    def complain(self, key: str, message: str) -> None:
        """Spoil the config, in the plugin's own words. One complaint about a key is enough."""
        self._problems.setdefault(key, message)

    def no_effect(self, key: str, why: str, unless: bool | None = None) -> None:
        """Accept one of Volcano's arguments, with a warning unless it has the harmless value."""
        if (self._get(key, None) if unless is None else self.flag(key, unless)) != unless:
            self.warnings.append(Problem(f"{self._path}.{key}", f"has no effect: {why}"))

    def problems(self) -> Iterator[Problem]:
        for key, message in self._problems.items():
            yield Problem(f"{self._path}.{key}", message)
        for nested in self._nested:
            yield from nested.problems()
        for key in self._values:
            if key not in self._known:
                message = unknown("argument", key, self._known)
                hint = "" if self._known else "; there are none here"
                yield Problem(f"{self._path}.{key}", message + hint)

    def _get(self, key: str, default: object) -> object:
        self._known.append(key)
        value = self._values.get(key)
        return default if value is None else value

    def _nest(self, key: str, value: object) -> "Arguments":
        path = f"{self._path}.{key}"
        if not isinstance(value, Mapping):
            self.complain(key, f"must be a mapping, not {shorten(repr(value))}")
            return Arguments({}, path)  # What it lacks is not worth a second complaint.
        nested = Arguments({str(name): each for name, each in value.items()}, path)
        nested.warnings = self.warnings
        self._nested.append(nested)
        return nested
