"""A worker's own snapshot, kept current in steps so short that no request waits for one."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lahar.api.kinds import POD, RESERVATION
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.records import ADDED, DELETED, NEW_POD_STATUS, UPDATED, Record
from lahar.store.snapshot import LONGEST_WAIT, Snapshot

# gRPC takes in one call for every few turns of the event loop, so those must stay short. The log
# is therefore read in steps with real pauses between them, and not a little at every turn.
_STEP, _PAUSE = 0.001, 0.001
_REST, _WAITERS_LINGER = 0.02, 5.0


class PodWatch:
    """The last that the log has shown of each pod of one name, by UID."""

    def __init__(self) -> None:
        self.records: dict[str, Record] = {}
        self._changed = asyncio.Event()

    def note(self, record: Record) -> None:
        self.records[record.uid] = record
        self._changed.set()

    async def until(self, uid: str, is_met: Callable[[Record], object]) -> Record:
        """The pod's first record that meets the condition, or else its deletion."""
        while not ((last := self.records.get(uid)) and (last.event == DELETED or is_met(last))):
            self._changed.clear()
            await self._changed.wait()
        return last


class View:
    def __init__(self, engine: AgentScheduler, snapshot: Snapshot) -> None:
        self.revision = -1  # The engine has seen all up to here, and may have seen a little more.
        self.on_change: Callable[[], None] = lambda: None
        self._engine = engine
        self._snapshot = snapshot
        self._feed = Feed(snapshot, engine.kinds, rest=_REST)
        self._waiters_seen_at = -math.inf
        self._advanced = asyncio.Event()
        self._watches: dict[str, list[PodWatch]] = {}

    async def follow(self) -> None:
        while True:
            await self.read()

    async def read(self) -> None:
        records = await self._feed.read_records(LONGEST_WAIT)
        step_ends = time.perf_counter() + _STEP
        for record in records:
            if self._is_news(record):
                self._engine.observe(record.as_change())
                if (now := time.perf_counter()) > step_ends:
                    await asyncio.sleep(_PAUSE if self.revision >= 0 else 0)
                    # A busy worker is slow to come back, and must not fall ever further behind.
                    away = time.perf_counter() - now
                    step_ends = now + away + max(_STEP, away / 2)
        self.revision = self._feed.revision
        # Stored pods reach a worker only through the log, so while they come it takes no rest.
        now = time.monotonic()
        self._waiters_seen_at = now if any(map(_is_new_waiter, records)) else self._waiters_seen_at
        self._feed.rest = _REST if now > self._waiters_seen_at + _WAITERS_LINGER else 0
        self._engine.caught_up(self.revision)
        self._advanced.set()
        self.on_change()

    async def reach(self, revision: int) -> None:
        while self.revision < revision:
            self._advanced.clear()
            await self._advanced.wait()

    async def reach_the_present(self) -> None:
        await self.reach(await until_available(self._snapshot.revision))

    @contextmanager
    def watching(self, key: str) -> Iterator[PodWatch]:
        watches = self._watches.setdefault(key, [])
        watches.append(watch := PodWatch())
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[key]

    def _is_news(self, record: Record) -> bool:
        """Most of the log is this worker's own pods, others' with no node, or pods starting."""
        if record.kind != POD and record.kind != RESERVATION:
            return True
        key = record.key
        if key in self._watches and record.kind == POD:
            for watch in self._watches[key]:
                watch.note(record)
        if not (pod := self._engine.state.pods.get(key)):
            return record.event != DELETED and (bool(record.node) or record.may_be_agent_pod)
        if record.event == UPDATED:
            return not (record.is_running and self._engine.is_settled(pod))
        is_just_created = record.event == ADDED and record.status == NEW_POD_STATUS
        return not (is_just_created and self._engine.recognises(key, record.uid))


def _is_new_waiter(record: Record) -> bool:
    return record.event == ADDED and not record.node and record.may_be_agent_pod
