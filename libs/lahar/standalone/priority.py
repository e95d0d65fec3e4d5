"""Lowering a child's share of the CPUs."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

_NICENESS = 10
# Linux lets a user change an autogroup only ten times a second.
_ATTEMPTS, _PAUSE = 20, 0.1


async def lower_priority(pid: int) -> None:
    """Where the system has no such thing, or refuses, the process only keeps its share."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, pid)))
    # With autogroups, niceness counts only within a session, and each child has its own.
    for _ in range(_ATTEMPTS):
        try:
            Path(f"/proc/{pid}/autogroup").write_text(str(_NICENESS))  # noqa: ASYNC240
        except BlockingIOError:
            await asyncio.sleep(_PAUSE)
        except OSError:
            return
        else:
            return
