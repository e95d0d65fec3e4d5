"""How the binder asks the writers of statuses and events to leave the API server to it."""

import asyncio
import time

from lahar.store.connection import Store
from lahar.store.errors import until_available

# A burst is over once no Binding has been sent for this long.
_LULL = 0.25
# Binding may go on for hours, and news must not wait that long. After this it trickles.
_LONGEST_HOLD = 10.0
_HOLD, _TRICKLE = b"hold", b"trickle"
_LOOK_EVERY = 0.1


class Bursts:
    """The binder's side."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted = asyncio.Event()

    def note_binding(self) -> None:
        self._noted.set()

    async def announce_for_ever(self) -> None:
        began = last = float("-inf")
        while True:
            await self._noted.wait()
            self._noted.clear()
            now = time.monotonic()
            began, last = now if now - last > _LULL else began, now
            await self._announce(_HOLD if now - began < _LONGEST_HOLD else _TRICKLE)
            await asyncio.sleep(_LULL / 3)

    async def _announce(self, request: bytes) -> None:
        command = ("SET", self._store.key("binding"), request, "PX", round(1000 * _LULL))
        await until_available(lambda: self._store.call(*command))


class Pace:
    """A writer's side."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._request: bytes | None = None
        self._looked_at = float("-inf")

    async def wait_for_turn(self) -> bool:
        """Returns whether Bindings still go on, so that one write at a time is enough."""
        while True:
            if time.monotonic() - self._looked_at >= _LOOK_EVERY:
                self._request = await self._store.call("GET", self._store.key("binding"))
                self._looked_at = time.monotonic()
            if self._request != _HOLD:
                return self._request == _TRICKLE
            await asyncio.sleep(_LOOK_EVERY)
