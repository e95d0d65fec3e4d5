"""What admission has to say about one manifest."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from lahar.api.errors import Problem, shorten

# One object can hold a hundred thousand mistakes, and naming each one's nearest field is slow.
MOST_REMARKS = 50


@dataclass(slots=True)
class Report:
    source: str
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    on_kubernetes: bool = False  # What Lahar can honour differs there.

    @property
    def is_full(self) -> bool:
        return len(self.problems) >= MOST_REMARKS

    def refuse(self, path: str, message: str) -> None:
        if not self.is_full:
            self.problems.append(Problem(path, message, self.source))

    def warn(self, path: str, message: str) -> None:
        if len(self.warnings) < MOST_REMARKS:
            self.warnings.append(f"{path}: {message}")
        elif len(self.warnings) == MOST_REMARKS:
            self.warnings.append("there are more warnings than these")

    def refuse_repeats(self, what: str, values: Iterable[tuple[str, Hashable]]) -> None:
        """`values` are given with their paths."""
        seen = set()
        for path, value in values:
            if value in seen:
                self.refuse(path, f"duplicate {what} {shorten(str(value))!r}")
            seen.add(value)

    def warn_unsupported(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.warn(path, "not supported yet; the work is stored, and waits until it is")
