"""The one way in which services change the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from lahar.api.changes import Outcome, Refusal, Write


@dataclass(frozen=True, slots=True)
class Receipt:
    """One outcome for each write. A reader at `revision` has seen those that were made."""

    outcomes: list[Outcome]
    uids: list[str]  # Of the objects that were created.
    revision: int
    refusals: dict[int, Refusal] = field(default_factory=dict)  # By the write's index.


class Cluster(Protocol):
    async def write(self, writes: Sequence[Write]) -> Receipt:
        """Perform independent writes. They are durable when this returns.

        After an UnavailableError any of them may have been made. Their preconditions make it safe
        to send them again.
        """
