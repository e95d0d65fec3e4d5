"""A lease that replicas share: who is alive, under one fencing token."""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from lahar.api.replicas import NOT_A_MEMBER, Replicas
from lahar.store.connection import Store
from lahar.store.errors import StoreReplacedError, until_available
from lahar.store.leases import DEFAULT_TTL, Fence

_MARGIN = 0.005


@dataclass(frozen=True, slots=True)
class Term:
    """A time with the same members. The store takes its fence only until they change."""

    fence: Fence
    replicas: Replicas


class Roster:
    """`member` must be unique among live processes. One that restarts takes its place at once."""

    def __init__(self, store: Store, name: str, member: str, ttl: float = DEFAULT_TTL) -> None:
        self.term = Term(Fence(store.epoch, name, 0), NOT_A_MEMBER)
        self.on_new_term: Callable[[], None] = lambda: None
        self._store = store
        self._request = {"lease": name, "member": member, "life": uuid.uuid4().hex}
        self._ttl = ttl

    async def renew(self) -> float:
        """Join if need be, and bring `term` up to date. Returns how soon to do so again."""
        token, soonest_ms, names = await until_available(lambda: self._run(self._ttl))
        fence = self.term.fence
        if token > fence.token:
            replicas = Replicas(self._request["member"], tuple(sorted(map(bytes.decode, names))))
            self.term = Term(Fence(fence.epoch, fence.lease, token), replicas)
            self.on_new_term()
        return min(self._ttl / 3, soonest_ms / 1000 + _MARGIN)

    async def keep(self) -> None:
        """Renew for ever, and also just when another member's time runs out."""
        while True:
            pause = await self.renew()
            await asyncio.sleep(pause)

    async def leave(self) -> None:
        await self._run(0)

    async def _run(self, ttl: float) -> tuple[int, int, list[bytes]]:
        request = self._request | {"ttl_ms": round(1000 * ttl)}
        answer: tuple[int, int, list[bytes]] | None = await self._store.run_script(
            "roster", request
        )
        if answer is None:
            raise StoreReplacedError
        return answer
