"""The whole stack: real processes, gRPC and a Redis that syncs every write."""

import asyncio
import statistics
import tempfile
import time

import uvloop

from benchmarks import backlog, workload
from benchmarks.figures import Figure
from benchmarks.gauges import busy_percent, cpu_seconds, peak_megabytes, pods_bound, wait_for_rest
from lahar.client import AsyncClient, Task
from lahar.promises import KINDS_CHECKED, check_snapshot
from tests.support import objects
from tests.support.stack import Stack

NODES, PODS = 5_000, 50_000
SUBMITTERS = 32
IDLE_SECONDS = 15
REPEATS = 3
LONE_JOBS = 200


def tasks(count):
    for shape in workload.shapes(count):
        resources = objects.quantities(*shape)
        yield Task(name="w", replicas=workload.GANG_SIZE, image="busybox", resources=resources)


async def submit_all(stack, pods=PODS):
    work = enumerate(tasks(pods // workload.GANG_SIZE))

    async def submit(client):
        for number, task in work:
            await client.submit_job(task, name=f"job-{number}")

    async with AsyncClient(stack.address, stack.token) as client:
        await asyncio.gather(*(submit(client) for _ in range(SUBMITTERS)))


def seconds_to_bind(stack, pods):
    """From the first submit."""
    started = time.perf_counter()
    uvloop.run(submit_all(stack, pods))
    deadline = time.perf_counter() + 600
    while pods_bound(stack) < pods:
        assert time.perf_counter() < deadline, stack.output
        time.sleep(0.1)
    return time.perf_counter() - started


def check_all_run(stack, pods):
    stored = [obj for kind in KINDS_CHECKED for obj in stack.client.list(kind)]
    running = [
        obj for obj in stored if obj["kind"] == "Pod" and obj["status"]["phase"] == "Running"
    ]
    assert (len(running), check_snapshot(stored)) == (pods, [])


def throughput(stack):
    before = cpu_seconds(stack)
    rate, after = PODS / seconds_to_bind(stack, PODS), cpu_seconds(stack)
    yield Figure("Stack, submit to bound, 5,000 nodes, 50,000 pods", rate, "pods/s", at_least=3000)

    wait_for_rest(stack)
    check_all_run(stack, PODS)
    for name in stack.pids:
        yield Figure(f"  {name}: CPU", 1e6 * (after[name] - before[name]) / PODS, "us/pod")
    for name, pid in stack.pids.items():
        yield Figure(f"  {name}: peak memory", peak_megabytes(pid), "MB", at_most=600)


def seconds_to_start(stack, prefix):
    """The median, from submit until the job is Running. Each is deleted before the next."""
    seconds = []
    for number, task in enumerate(tasks(LONE_JOBS)):
        name, started = f"{prefix}-{number}", time.perf_counter()
        stack.client.submit_job(task, name=name)
        stack.client.wait("job", name, "Running")
        seconds.append(time.perf_counter() - started)
        stack.client.delete("job", name)
    return statistics.median(seconds)


def latency(stack):
    stack.client.apply(*backlog.setting())
    wait_for_rest(stack)
    alone = seconds_to_start(stack, "alone")
    yield Figure("Stack, submit to Running, one gang of 8, empty queue", 1000 * alone, "ms")
    stack.client.apply(*backlog.unplaceable(backlog.UNPLACEABLE))
    wait_for_rest(stack)
    behind = seconds_to_start(stack, "behind")
    yield Figure("  behind 10,000 unplaceable jobs", behind / alone, "times", at_most=2)


def idle(stack, what):
    wait_for_rest(stack)
    yield Figure(f"Idle stack, {what}", busy_percent(stack, IDLE_SECONDS), "% core", at_most=3)


def run():
    simulated = ("--simulated-nodes", NODES)
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as home, Stack(home, *simulated) as stack:
            runs.append([*throughput(stack), *idle(stack, "5,000 nodes and 50,000 running pods")])
    runs.sort(key=lambda figures: figures[0].value)
    yield from runs[REPEATS // 2]
    yield Figure("  the slowest run", runs[0][0].value, "pods/s")
    yield Figure("  the fastest run", runs[-1][0].value, "pods/s")
    with tempfile.TemporaryDirectory() as home, Stack(home, *simulated) as stack:
        yield from latency(stack)
    with tempfile.TemporaryDirectory() as home, Stack(home) as stack:
        yield from idle(stack, "this machine as its node")
