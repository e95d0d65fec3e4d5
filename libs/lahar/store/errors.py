"""The ways in which the store can fail its user."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from lahar.api.errors import LaharError

T = TypeVar("T")
log = structlog.get_logger()


class UnavailableError(LaharError):
    """Redis or another service cannot serve now. The same call may work later."""


class StoreReplacedError(LaharError):
    """The store has another epoch: versions, tokens and cursors from before mean nothing."""

    def __init__(self) -> None:
        super().__init__("the store was wiped or replaced")


class FencedError(LaharError):
    """The writer's lease has passed to another."""


class CursorExpiredError(LaharError):
    """The change log no longer reaches back to the reader's position."""

    def __init__(self) -> None:
        super().__init__("the change log no longer reaches back to that cursor; list again")


async def until_available(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call, which must be idempotent, for as long as what it needs is unavailable."""
    pause, reported = 0.02, ""
    while True:
        try:
            return await attempt()
        except UnavailableError as error:
            if str(error) != reported:
                reported = str(error)
                log.warning("waiting", cause=reported)
        await asyncio.sleep(pause)
        pause = min(2 * pause, 0.5)
