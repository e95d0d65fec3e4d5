"""Leases with fencing tokens."""

import asyncio
from dataclasses import dataclass

from lahar.store.connection import Store
from lahar.store.errors import FencedError, StoreReplacedError, until_available

DEFAULT_TTL = 3.0


@dataclass(frozen=True, slots=True)
class Fence:
    """Proof of holding a lease. The store refuses it once the lease has passed to another."""

    epoch: str
    lease: str
    token: int


async def check_fence(store: Store, fence: Fence) -> None:
    """Raise FencedError if the lease has passed to another."""
    if await store.call("HGET", store.key("lease", fence.lease), "token") != b"%d" % fence.token:
        raise FencedError(f"the lease {fence.lease} has passed to another process")


class Lease:
    """The sole right to some work.

    `holder` must be unique among live processes. A process that restarts under the same name takes
    its lease back at once, with a new token.
    """

    def __init__(self, store: Store, name: str, holder: str, ttl: float = DEFAULT_TTL) -> None:
        self._store = store
        self._name = name
        self._holder = holder
        self._ttl = ttl

    async def try_acquire(self) -> Fence | None:
        token = await self._run(self._ttl)
        return Fence(self._store.epoch, self._name, token) if token else None

    async def acquire(self) -> Fence:
        while True:
            if fence := await until_available(self.try_acquire):
                return fence
            await asyncio.sleep(self._ttl / 6)

    async def keep(self, fence: Fence) -> None:
        """Renew for ever. Raises FencedError once another has taken the lease."""
        while True:
            await asyncio.sleep(self._ttl / 3)
            if not await until_available(lambda: self._run(self._ttl, token=fence.token)):
                raise FencedError(f"the lease {self._name} has passed to another process")

    async def release(self, fence: Fence) -> None:
        await self._run(0, token=fence.token)

    async def _run(self, ttl: float, **proof: int) -> int:
        request = {"lease": self._name, "holder": self._holder, "ttl_ms": round(1000 * ttl)}
        token: int | None = await self._store.run_script("lease", request | proof)
        if token is None:
            raise StoreReplacedError
        return token
