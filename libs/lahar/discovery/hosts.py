"""Matching the names by which a network knows hosts."""

from collections import defaultdict
from collections.abc import Iterable


class Directory:
    """Case is ignored, and a short name matches a qualified one. A name that fits two fits none."""

    def __init__(self, names: Iterable[tuple[str, str]]) -> None:
        """Takes pairs of a name and what it stands for."""
        self._by_name: dict[str, set[str]] = defaultdict(set)
        self._by_short_name: dict[str, set[str]] = defaultdict(set)
        for name, owner in names:
            name = _plain(name)
            self._by_name[name].add(owner)
            self._by_short_name[_short(name)].add(owner)

    def find(self, name: str) -> str | None:
        name = _plain(name)
        # Two qualified names that differ are two hosts.
        others = self._by_short_name if name == _short(name) else self._by_name
        owners = self._by_name.get(name) or others.get(_short(name), set())
        if name in owners:
            return name
        return next(iter(owners)) if name and len(owners) == 1 else None


def _plain(name: str) -> str:
    return name.strip().rstrip(".").lower()


def _short(name: str) -> str:
    is_address = name.replace(".", "").isdigit()
    return name if is_address else name.partition(".")[0]
