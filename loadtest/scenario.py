"""One scenario: Locust in a process of its own, while this one audits and clears away its pods."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from lahar.api.kinds import NODE, POD, POD_GROUP, QUEUE
from lahar.api.pods import ENDED_PHASES, phase_of
from lahar.client import AsyncClient, LaharError, NotFoundError
from loadtest.audit import Audit, answers_in
from loadtest.load import LOAD_VARIABLE, TIMEOUT, Load

_HERE = Path(__file__).parent
_CLEANERS = 8


async def run_scenario(
    scenario: str, load: Load, seconds: int, report: Path, audit: Audit
) -> list[str]:
    """Returns the problems."""
    ended: asyncio.Queue[str] = asyncio.Queue()
    async with AsyncClient() as client, asyncio.TaskGroup() as group:
        helpers = [group.create_task(_delete(client, ended)) for _ in range(_CLEANERS)]
        for kind in (NODE, QUEUE, POD_GROUP, POD):
            listed = asyncio.Event()
            helpers.append(group.create_task(_follow(client, kind, audit, listed, ended)))
            await listed.wait()
        status = await _run_locust(scenario, load, seconds, report)
        answers = _read_journal(Path(load.journal))
        await _until_cleared(audit, answers, load.run_for + TIMEOUT)
        for helper in helpers:
            helper.cancel()
    problems = audit.problems(answers)
    if not answers:
        problems.append("no request was made")
    if status:
        problems.append(f"Locust ended with status {status}")
    return problems


async def _run_locust(scenario: str, load: Load, seconds: int, report: Path) -> int:
    users = load.users(scenario)
    count = sum(users.values())
    options = {
        "--locustfile": _HERE / "locustfile.py",
        "--users": count,
        "--spawn-rate": count,
        "--run-time": seconds,
        "--html": report,
        "--loglevel": "WARNING",
    }
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "locust", "--headless", "--only-summary"),
        *(f"{flag}={value}" for flag, value in options.items()),
        *users,
        cwd=_HERE.parent,
        env=os.environ | {LOAD_VARIABLE: json.dumps(asdict(load))},
        stdin=asyncio.subprocess.DEVNULL,
    )
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _read_journal(file: Path) -> dict[str, str]:
    with file.open() as journal:
        return answers_in(journal)


async def _follow(
    client: AsyncClient, kind: str, audit: Audit, listed: asyncio.Event, ended: asyncio.Queue[str]
) -> None:
    async for event in client.watch(kind, all_namespaces=True, bookmarks=True):
        if event.type == "BOOKMARK":
            listed.set()
            continue
        if listed.is_set() and not event.cursor:
            raise LaharError("the audit fell behind the change log; lower --rate")
        audit.observe(event.object, is_deleted=event.type == "DELETED")
        name = event.object["metadata"]["name"]
        if kind == POD and name in audit.live and phase_of(event.object) in ENDED_PHASES:
            ended.put_nowait(name)


async def _delete(client: AsyncClient, ended: asyncio.Queue[str]) -> None:
    while True:
        with suppress(NotFoundError):
            await client.delete(POD, await ended.get())


async def _until_cleared(audit: Audit, answers: dict[str, str], patience: float) -> None:
    """Until every pod has been seen and is gone, or for as long as that gets nearer."""
    unseen = [pod for pod, node in answers.items() if node]
    left, clock = None, asyncio.get_running_loop().time
    with suppress(TimeoutError):
        async with asyncio.timeout(patience) as limit:
            while (unseen := [pod for pod in unseen if not audit.has_seen(pod)]) or audit.live:
                if left != (left := len(unseen) + len(audit.live)):
                    limit.reschedule(clock() + patience)
                await asyncio.sleep(0.1)
