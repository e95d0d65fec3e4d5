"""Where the engine runs: on the event loop, or on a thread if its plugins wait for a server."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from lahar.api.changes import Change
from lahar.extender.dismissal import DISMISSAL
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import UnavailableError

T = TypeVar("T")


class Engine(Protocol):
    def show(self, change: Change) -> None:
        """The engine has seen it once `digest` returns."""

    async def digest(self) -> None: ...

    async def run(self, work: Callable[[Scheduler], T]) -> T:
        """One piece of work at a time, in the order of the calls."""

    def close(self) -> None: ...


class InlineEngine:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def show(self, change: Change) -> None:
        self._scheduler.observe(change)

    async def digest(self) -> None:
        """It has seen every change already."""

    async def run(self, work: Callable[[Scheduler], T]) -> T:
        return work(self._scheduler)

    def close(self) -> None:
        """It holds nothing."""


class ThreadedEngine:
    """However long the engine waits, the event loop renews the lease and answers probes."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._unseen: list[Change] = []
        self._thread = ThreadPoolExecutor(1, "engine")
        self._dismissed: Future[None] = Future()
        self._context = contextvars.copy_context()
        self._context.run(DISMISSAL.set, self._dismissed)

    def show(self, change: Change) -> None:
        self._unseen.append(change)

    async def digest(self) -> None:
        changes, self._unseen = self._unseen, []

        def observe(scheduler: Scheduler) -> None:
            for change in changes:
                scheduler.observe(change)

        await self.run(observe)

    async def run(self, work: Callable[[Scheduler], T]) -> T:
        self._check_in_use()
        future = self._thread.submit(self._context.run, work, self._scheduler)
        result = await asyncio.wrap_future(future)
        self._check_in_use()  # What it works out without the extender is not to be trusted.
        return result

    def close(self) -> None:
        self._dismissed.set_result(None)
        self._thread.shutdown(wait=False)

    def _check_in_use(self) -> None:
        if self._dismissed.done():
            raise UnavailableError("this scheduler is loading a new config")
