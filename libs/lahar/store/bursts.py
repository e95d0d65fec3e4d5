"""How the binder asks the writers of statuses and events to leave the API server to it."""

import asyncio
import time

from lahar.store.connection import Store
from lahar.store.errors import until_available

# A burst is over once no Binding has been sent for this long.
_LULL = 0.15
# Binding may go on for hours, and news must not wait that long.
LONGEST_HOLD = 10.0


class Bursts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._key = store.key("binding")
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
            if now - began < LONGEST_HOLD:
                await until_available(self._announce)
            await asyncio.sleep(_LULL / 3)

    async def until_lull(self) -> None:
        while (left := await self._store.call("PTTL", self._key)) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left / 1000)

    async def _announce(self) -> None:
        await self._store.call("SET", self._key, 1, "PX", round(1000 * _LULL))
