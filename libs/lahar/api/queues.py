"""Plain facts about a queue."""

from enum import StrEnum

from lahar.api.names import INVALID, ROOT_QUEUE
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import Amounts, amounts_of

_LARGEST_LIMIT = 2**63 - 1


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSING = "Closing"
    CLOSED = "Closed"


def is_open(queue: Json) -> bool:
    state = queue.get("status", {}).get("state") or QueueState.OPEN
    return bool(state == QueueState.OPEN) and INVALID not in annotations_of(queue)


def parent_of(queue: Json) -> str:
    return queue.get("spec", {}).get("parent") or ROOT_QUEUE


def capability_of(queue: Json) -> Amounts:
    """The most that the queue may use. A resource left out is unlimited; zero allows none."""
    limits = amounts_of(queue.get("spec", {}).get("capability"))
    return {resource: min(limit, _LARGEST_LIMIT) for resource, limit in limits.items()}
