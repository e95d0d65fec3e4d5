"""What a source has found, and what it has to say about that."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from lahar.api.errors import shorten
from lahar.discovery.trees import Tree

_MOST_NAMED = 5


class Reason(StrEnum):
    INVALID_CONFIG = "InvalidDiscoveryConfig"
    IDLE_CONFIG = "DiscoveryConfigHasNoEffect"
    FAILED = "DiscoveryFailed"
    EMPTY = "NothingDiscovered"
    UNKNOWN_HOSTS = "UnknownHosts"
    UNREADABLE = "UnreadableReports"
    DISAGREEMENT = "ConflictingTopology"
    IN_THE_WAY = "HyperNodeInTheWay"
    REFUSED = "HyperNodeRefused"


@dataclass(slots=True)
class Findings:
    tree: Tree = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)  # Nodes that keep the place that they have.
    warnings: dict[Reason, str] = field(default_factory=dict)

    def warn(self, reason: Reason, message: str, cases: Iterable[str]) -> None:
        if listed := some_of(cases):
            self.warnings[reason] = f"{message}: {listed}"


def some_of(cases: Iterable[str]) -> str:
    ordered = sorted(cases)
    named = "; ".join(shorten(case, 160) for case in ordered[:_MOST_NAMED])
    hidden = len(ordered) - _MOST_NAMED
    return f"{named}; and {hidden} more" if hidden > 0 else named
