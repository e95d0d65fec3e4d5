"""How a driver stops an engine that it has no more use for from waiting for an extender."""

from concurrent.futures import Future
from contextvars import ContextVar

# The driver puts a future here, in the engine's context. Once it is done, every request fails.
DISMISSAL: ContextVar[Future[None] | None] = ContextVar("dismissal", default=None)


def dismissal() -> Future[None]:
    return DISMISSAL.get() or Future()
