"""The one way in which services change the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lahar.api.changes import Outcome, Write


@dataclass(frozen=True, slots=True)
class Receipt:
    """One outcome for each write. A reader at `revision` has seen them, or why they failed."""

    outcomes: list[Outcome]
    uids: list[str]  # Of the objects that were created.
    revision: int


class Cluster(Protocol):
    async def write(self, writes: Sequence[Write]) -> Receipt:
        """Perform independent writes in order. They are durable when this returns.

        After an UnavailableError any of them may have been made. Their preconditions make it safe
        to send them again.
        """
