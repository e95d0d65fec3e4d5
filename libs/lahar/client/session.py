"""Calls that ride out a restart of the gateway, or of Redis behind it."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from lahar.api.errors import LaharError
from lahar.client.errors import NotFoundError, NotSentError, UnavailableError
from lahar.client.links import Link

# Long enough for a restart, and short enough for someone who has no stack running.
_FIRST_CONTACT_PATIENCE = 5.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5


class Session:
    def __init__(self, link: Link, timeout: float) -> None:
        self.link = link
        self._timeout = timeout
        self._has_connected = False

    async def call(self, method: str, request: object) -> Any:
        """Every method of the gateway is safe to repeat. All attempts share one deadline."""
        started, attempts, maybe_done = time.monotonic(), 0, False
        while True:
            try:
                left = started + self._timeout - time.monotonic()
                response = await self.link.call(method, request, left)
            except UnavailableError as error:
                maybe_done |= not isinstance(error, NotSentError)
                attempts += 1
                await self._pause(error, started, attempts)
            except LaharError as error:
                self._has_connected = True
                if maybe_done and method == "Delete" and isinstance(error, NotFoundError):
                    return None  # The attempt whose answer was lost has deleted it.
                raise
            else:
                self._has_connected = True
                return response

    async def stream(
        self, method: str, next_request: Callable[[], object], deadline: float | None = None
    ) -> AsyncGenerator[Any, None]:
        """Each attempt asks `next_request` where to go on. It may raise to refuse."""
        down_since, attempts = 0.0, 0
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            request = next_request()
            try:
                async with aclosing(self.link.stream(method, request, left)) as responses:
                    async for response in responses:
                        self._has_connected, attempts = True, 0
                        yield response
                return
            except UnavailableError as error:
                down_since = down_since if attempts else time.monotonic()
                attempts += 1
                await self._pause(error, down_since, attempts)

    async def _pause(self, error: UnavailableError, down_since: float, attempts: int) -> None:
        """Wait before the next attempt, or raise `error` if the outage has lasted too long."""
        patience = self._timeout
        if not self._has_connected:
            patience = min(patience, _FIRST_CONTACT_PATIENCE)
        pause = min(attempts * _FIRST_PAUSE, _LONGEST_PAUSE)
        if time.monotonic() + 2 * pause > down_since + patience:
            raise error
        await self.link.sleep(pause)
