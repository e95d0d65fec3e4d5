"""The Python client: `Client`, and `AsyncClient` with the same methods."""

from lahar.api.errors import LaharError
from lahar.api.explanations import Explanation
from lahar.client.clients import AsyncClient, Client
from lahar.client.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    ConflictError,
    CursorExpiredError,
    DeadlineError,
    EndedError,
    InvalidRequestError,
    NotFoundError,
    NotReadyError,
    OverloadedError,
    UnavailableError,
)
from lahar.client.values import (
    AgentPod,
    Applied,
    Placed,
    PlaceRequest,
    Submitted,
    Task,
    WatchEvent,
)

__all__ = [
    "AccessDeniedError",
    "AgentPod",
    "AlreadyExistsError",
    "Applied",
    "AsyncClient",
    "Client",
    "ConflictError",
    "CursorExpiredError",
    "DeadlineError",
    "EndedError",
    "Explanation",
    "InvalidRequestError",
    "LaharError",
    "NotFoundError",
    "NotReadyError",
    "OverloadedError",
    "PlaceRequest",
    "Placed",
    "Submitted",
    "Task",
    "UnavailableError",
    "WatchEvent",
]
