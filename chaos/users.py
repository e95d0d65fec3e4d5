"""Clients that keep asking whatever happens, and keep a receipt for every answer."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lahar.api.errors import LaharError
from lahar.api.kinds import JOB
from lahar.api.objects import Json
from lahar.client import (
    AsyncClient,
    ConflictError,
    DeadlineError,
    EndedError,
    NotFoundError,
    OverloadedError,
    Placed,
    UnavailableError,
)

T = TypeVar("T")

_JOB_USERS, _AGENT_USERS = 10, 6
_AGENT_PATIENCE, _AGENT_PAUSE = 4.0, 0.8
_PASSING = (UnavailableError, DeadlineError, OverloadedError)


@dataclass
class Receipts:
    jobs: dict[str, Json] = field(default_factory=dict)  # The manifests that were acknowledged.
    found: set[str] = field(default_factory=set)  # The jobs that were there in the end.
    placed: list[Placed] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    wrong_errors: list[str] = field(default_factory=list)  # Those that blame the user, or nothing.


class Users:
    """Each waits for its last job or pod before it asks again, which bounds the backlog."""

    def __init__(self, client: AsyncClient, jobs: Iterator[Json], pods: Iterator[Json]) -> None:
        self.receipts = Receipts()
        self.awaited: set[str] = set()
        self._client = client
        self._jobs = jobs
        self._pods = pods

    async def ask_until(self, enough: asyncio.Event) -> None:
        """Returns once all that was asked for has ended."""

        async def repeat(
            ask: Callable[[Json], Coroutine[Any, Any, object]], work: Iterator
        ) -> None:
            while not enough.is_set():
                await ask(next(work))

        async with asyncio.TaskGroup() as group:
            for _ in range(_JOB_USERS):
                group.create_task(repeat(self.run, self._jobs))
            for _ in range(_AGENT_USERS):
                group.create_task(repeat(self._place_at_leisure, self._pods))

    async def submit(self, obj: Json) -> None:
        await self._insist(lambda: self._client.apply(obj))
        if obj["kind"] == JOB:
            self.receipts.jobs[obj["metadata"]["name"]] = obj

    async def run(self, job: Json, until: Callable[[Json], bool] | str = "Completed") -> None:
        """One that vanishes or fails is the judge's to find."""
        self.awaited.add(name := job["metadata"]["name"])
        await self.submit(job)
        await self._insist(lambda: self._wait(name, until))
        self.awaited.remove(name)

    async def place(self, pod: Json, patience: float = _AGENT_PATIENCE) -> bool:
        """It is asked for again, under the same name, until it has a sure answer."""
        return await self._insist(lambda: self._place(pod, patience))

    async def _place_at_leisure(self, pod: Json) -> None:
        await self.place(pod)
        await asyncio.sleep(_AGENT_PAUSE)

    async def _wait(self, name: str, until: Callable[[Json], bool] | str) -> None:
        try:
            await self._client.wait(JOB, name, until)
        except (EndedError, NotFoundError):
            return

    async def _place(self, pod: Json, patience: float) -> bool:
        try:
            self.receipts.placed.append(await self._client.place(pod, timeout=patience))
        except DeadlineError as error:
            if "is withdrawn" not in str(error):
                raise
            self.receipts.withdrawn.append(pod["metadata"]["name"])
            return False
        except ConflictError:  # It was deleted as it waited, at an earlier attempt's deadline.
            return False
        return True

    async def _insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except LaharError as error:
                if not isinstance(error, _PASSING):
                    self.receipts.wrong_errors.append(f"{type(error).__name__}: {error}")
                await asyncio.sleep(0.2)
