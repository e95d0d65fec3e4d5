"""Running the parts of a service side by side."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import structlog

Work = Coroutine[Any, Any, None]

log = structlog.get_logger()


async def until_first_ends(*work: Work) -> None:
    """Run all of the work, and cancel the rest when one part returns or raises.

    Invariant: its own cancellation is never lost. A TaskGroup would rather raise a part's error,
    and a caller that survives that error would never stop.
    """
    errors: list[Exception] = []
    tasks = [asyncio.create_task(_run(each, errors)) for each in work]
    try:
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    except asyncio.CancelledError:
        for error in errors:
            log.warning("work failed as it was stopped", cause=repr(error))
        raise
    if errors:
        raise errors[0]


async def until_set(event: asyncio.Event) -> None:
    await event.wait()


async def _run(work: Work, errors: list[Exception]) -> None:
    try:
        await work
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        errors.append(error)
