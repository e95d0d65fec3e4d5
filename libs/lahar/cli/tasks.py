"""For commands that follow several objects at once."""

import asyncio
from collections.abc import Awaitable, Callable

from lahar.client import AsyncClient


def run_concurrently(start: Callable[[AsyncClient, asyncio.TaskGroup], Awaitable[None]]) -> None:
    """Run `start` and the tasks that it adds to the group. The first failure ends them all."""

    async def run() -> None:
        async with AsyncClient() as client, asyncio.TaskGroup() as group:
            await start(client, group)

    try:
        asyncio.run(run())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
