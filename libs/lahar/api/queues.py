"""Plain facts about a queue."""

from enum import StrEnum

from lahar.api.objects import Json
from lahar.api.resources import Amounts, amounts_of

_LARGEST_LIMIT = 2**63 - 1


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSING = "Closing"
    CLOSED = "Closed"


def is_open(queue: Json) -> bool:
    return queue.get("status", {}).get("state", QueueState.OPEN) in (QueueState.OPEN, "")


def capability_of(queue: Json) -> Amounts:
    """The most that the queue may use. A resource left out is unlimited; zero allows none."""
    limits = amounts_of(queue.get("spec", {}).get("capability"))
    return {resource: min(limit, _LARGEST_LIMIT) for resource, limit in limits.items()}
