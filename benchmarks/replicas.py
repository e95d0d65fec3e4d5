"""`kill -9` of one of three batch replicas, under an open-loop load of gangs."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks import workload
from benchmarks.figures import Figure
from benchmarks.gauges import wait_for_rest
from benchmarks.open_loop import at_rate, lasting, milliseconds
from benchmarks.stack import NODES, tasks
from lahar.api.kinds import POD
from lahar.api.replicas import Replicas
from lahar.client import AsyncClient
from lahar.promises import KINDS_IN_HISTORY, PromiseChecker
from lahar.runtime.settings import BATCH_SCHEDULER
from lahar.store.connection import DEFAULT_PREFIX, Store
from lahar.store.snapshot import Snapshot
from tests.support import objects
from tests.support.redis_process import RedisProcess
from tests.support.services import ServiceProcess
from tests.support.stack import Stack

QUEUES = [f"team-{number}" for number in range(24)]
JOBS_PER_SECOND, SECONDS, ROUNDS = 30, 15, 3


class Load:
    """A job is timed from its submission until the log shows all of its pods placed."""

    def __init__(self, client, store):
        self.entries = []
        self._client = client
        self._snapshot = Snapshot(store)
        self._tasks = list(tasks(1000))
        self._placed = defaultdict(set)
        self._whole = defaultdict(asyncio.Event)

    async def follow(self):
        revision = 0
        while True:
            for entry in await self._snapshot.read_log(revision, KINDS_IN_HISTORY, wait=1):
                revision = entry.revision
                self.entries.append(entry)
                for record in (each for each in entry.records if each.kind == POD and each.node):
                    job = record.key.partition("/")[2].rpartition("-w-")[0]
                    self._placed[job].add(record.key)
                    if len(self._placed[job]) == workload.GANG_SIZE:
                        self._whole[job].set()

    async def run(self, prefix, seconds):
        async def submit(number):
            name, task = f"{prefix}-{number}", self._tasks[number % len(self._tasks)]
            await self._client.submit_job(task, name=name, queue=QUEUES[number % len(QUEUES)])
            await self._whole[name].wait()

        return await at_rate(submit, JOBS_PER_SECOND, lasting(seconds))


async def queues_of(victim, store):
    fields = await store.call("HKEYS", store.key("lease", BATCH_SCHEDULER))
    members = tuple(field.decode().removeprefix("member:") for field in fields if field != b"token")
    assert len(members) == 3
    (own,) = (member for member in members if member.endswith(victim.address))
    return {queue for queue in QUEUES if Replicas(own, members).owns(queue)}


async def kill_under_load(stack, redis_url, victim):
    store = await Store.open(redis_url)
    orphaned = await queues_of(victim, store)
    async with AsyncClient(stack.address, stack.token) as client:
        load = Load(client, store)
        follower = asyncio.create_task(load.follow())
        await load.run("warm-up", 2)
        before = await load.run("before", SECONDS)
        asyncio.get_running_loop().call_later(1, victim.process.kill)
        killed_at = time.perf_counter() + 1
        after = await load.run("after", SECONDS)
        follower.cancel()
    await store.close()

    def is_its(timing):
        return QUEUES[timing.number % len(QUEUES)] in orphaned

    # The last of its jobs that came while nobody had taken over.
    held_up = [t for t in after if is_its(t) and t.started < killed_at + 2]
    served_after = max(t.started + t.seconds for t in held_up) - killed_at
    p99s = [milliseconds([t for t in each if not is_its(t)], 99) for each in (before, after)]
    checker = PromiseChecker(live=True)
    for entry in load.entries:
        checker.observe(record.as_change() for record in entry.records)
    assert checker.bindings >= workload.GANG_SIZE * (len(before) + len(after))
    return served_after, *p99s, len(checker.violations)


def one_round():
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        redis = cleanup.enter_context(RedisProcess(folder))
        flags = ("--simulated-nodes", NODES, "--redis", redis.url, "--scheduler-replicas", 2)
        stack = cleanup.enter_context(Stack(folder / "home", *flags))
        # Outside the supervisor, so that it stays dead.
        binder = ("--binder-address", stack.services["binder"]["address"])
        victim = ServiceProcess(BATCH_SCHEDULER, stack.home, redis.url, DEFAULT_PREFIX, *binder)
        victim.start()
        cleanup.callback(victim.kill)
        stack.client.apply(*map(objects.queue, QUEUES))
        wait_for_rest(stack)
        wait_for_rest(stack)
        return uvloop.run(kill_under_load(stack, redis.url, victim))


def run():
    served, before, after, violations = zip(*(one_round() for _ in range(ROUNDS)), strict=True)
    yield Figure("One of three replicas killed: its jobs served after", max(served), "s", at_most=5)
    ratios = [later / earlier for earlier, later in zip(before, after, strict=True)]
    yield Figure("  the others' p99, over before", statistics.median(ratios), "times", at_most=2)
    yield Figure("    the highest of the rounds", max(ratios), "times")
    yield Figure("    before, from submit to placed", statistics.median(before), "ms")
    yield Figure("  violations of the promises", sum(violations), "", at_most=0)
