"""The agent scheduler in a standalone stack, on 5,000 nodes and a Redis that syncs every write."""

import asyncio
import multiprocessing
import os
import random
import signal
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import psutil
import uvloop

from benchmarks import workload
from benchmarks.agent_calls import caller
from benchmarks.figures import Figure
from benchmarks.floor import floor
from benchmarks.gauges import cpu_seconds, page, samples, wait_for_rest
from benchmarks.open_loop import at_rate, lasting, milliseconds
from benchmarks.stack import NODES, SUBMITTERS, tasks
from lahar.client import AsyncClient
from lahar.promises import KINDS_CHECKED, check_snapshot
from lahar.standalone.priority import lower_priority
from tests.support import objects
from tests.support.stack import Stack
from tests.support.waiting import eventually

RATE, SECONDS, ROUNDS = 500, 10, 3
BATCH_PODS = 20_000
STREAMED, WINDOW = 48_000, 4_800
# The kernel deals connections to workers at random, so it takes this many to reach all of four.
CONNECTIONS = 16
BURST, FLOOD, FLOODS = 10_000, 40_000, 6
PACKED, FILL = 24_000, 0.9
PACKING_CONFIG = "actions: allocate\ntiers: [{plugins: [{name: predicates}, {name: binpack}]}]"

_processes = multiprocessing.get_context("spawn")
OK, EXHAUSTED = grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED


@contextmanager
def fresh_stack(*flags):
    with (
        tempfile.TemporaryDirectory() as home,
        Stack(home, "--simulated-nodes", NODES, *flags) as stack,
    ):
        eventually(lambda: page(stack, "agent-scheduler", "/readyz").startswith("200"))
        wait_for_rest(stack)
        yield stack
        wait_for_rest(stack)
        assert check_snapshot(o for kind in KINDS_CHECKED for o in stack.client.list(kind)) == []


def agents_of(stack, connections=1):
    return caller(stack.agent_address, stack.token, connections)


def warm_up():
    """The submitter stands for clients on other machines, so it gives way as the gateway does."""
    os.setsid()
    asyncio.run(lower_priority(os.getpid()))


def run_batch(address, token, queue):
    """Submit the gangs, and return once all of their pods are placed."""

    async def run():
        work = enumerate(tasks(BATCH_PODS // workload.GANG_SIZE))

        async def submit(client):
            for number, task in work:
                await client.submit_job(task, name=f"{queue}-{number}", queue=queue)

        async with AsyncClient(address, token) as client:
            await asyncio.gather(*(submit(client) for _ in range(SUBMITTERS)))
            while await pods_in(client) < BATCH_PODS:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def pods_in(client):
        status = (await client.get("queue", queue))["status"]
        return int(status.get("allocated", {}).get("pods", 0))

    uvloop.run(run())


async def latency_round(stack, number, submitter):
    """The floor, the quiet stack and the busy one, each straight after the other."""
    queue = f"batch-{number}"
    stack.client.apply(objects.queue(queue))
    with tempfile.TemporaryDirectory() as folder:
        async with floor(Path(folder)) as hop:
            await hop()
            await at_rate(hop, RATE, lasting(1))
            least = await at_rate(hop, RATE, lasting(SECONDS))
    async with agents_of(stack) as agents:
        await at_rate(agents.place, RATE, lasting(1))
        quiet = await at_rate(agents.place, RATE, lasting(SECONDS))
        batch = submitter.apply_async(run_batch, (stack.address, stack.token, queue))
        busy = await at_rate(agents.place, RATE, lambda _: batch.ready())
    batch.get()
    wait_for_rest(stack)
    return least, quiet, busy


def latency():
    with _processes.Pool(1, warm_up) as submitter, fresh_stack() as stack:
        rounds = [uvloop.run(latency_round(stack, n, submitter)) for n in range(ROUNDS)]
    p50s, p99s = ([[milliseconds(each, p) for each in one] for one in rounds] for p in (50, 99))
    for what, ratios, most in (
        ("Agent p50 over the floor's, at 500 a second", [q / f for f, q, _ in p50s], 2),
        ("Agent p99 over the floor's", [q / f for f, q, _ in p99s], 3),
        ("  p99 while 20,000 batch pods are placed, over quiet", [b / q for _, q, b in p99s], 5),
    ):
        yield Figure(what, statistics.median(ratios), "times", at_most=most)
        yield Figure("    the highest of the rounds", max(ratios), "times")
    for index, what in enumerate(("the floor", "quiet", "beside the batch")):
        for name, values in (("p50", p50s), ("p99", p99s)):
            yield Figure(f"  {what}: {name}", statistics.median(v[index] for v in values), "ms")
    seconds = statistics.median(len(busy) / RATE for *_, busy in rounds)
    yield Figure("  the batch meanwhile", BATCH_PODS / seconds, "pods/s")


async def stream(stack, count, window=WINDOW, connections=CONNECTIONS, **fields):
    async with agents_of(stack, connections) as agents:
        started = time.perf_counter()
        codes = await agents.stream(count, window, **fields)
        return codes, time.perf_counter() - started


def streamed(workers):
    with fresh_stack("--agent-workers", workers) as stack:
        before, started = cpu_seconds(stack), time.perf_counter()
        codes, seconds = uvloop.run(stream(stack, STREAMED))
        assert codes == {OK: STREAMED}
        # The others' share of the work may lag behind, and is not left out of the account.
        wait_for_rest(stack)
        settled, after = time.perf_counter() - started - 1, cpu_seconds(stack)
    cpu = {name: 1e6 * (after[name] - before[name]) / STREAMED for name in after}
    return STREAMED / seconds, STREAMED / settled, cpu


def throughput():
    rounds = [{workers: streamed(workers) for workers in (1, 2, 4)} for _ in range(ROUNDS)]
    for workers in (1, 2, 4):
        runs = sorted((each[workers] for each in rounds), key=lambda run: run[0])
        rate, settled, cpu = runs[ROUNDS // 2]
        target = 8000 if workers == 1 else None
        yield Figure(f"Streamed placements, workers: {workers}", rate, "pods/s", at_least=target)
        yield Figure("  the slowest run", runs[0][0], "pods/s")
        yield Figure("  until every service has caught up and all run", settled, "pods/s")
        for name, microseconds in cpu.items() if workers == 1 else ():
            yield Figure(f"  {name}: CPU", microseconds, "us/pod")


async def burst(stack):
    async with agents_of(stack) as agents:
        started = time.perf_counter()
        answers = await asyncio.gather(*map(agents.place, range(BURST)), return_exceptions=True)
        return answers, time.perf_counter() - started


def overload():
    with fresh_stack() as stack:
        answers, seconds = uvloop.run(burst(stack))
        stored = {(p["metadata"]["uid"], p["spec"]["nodeName"]) for p in stack.client.list("Pod")}
        placed = {(each.uid, each.node) for each in answers if not isinstance(each, Exception)}
        yield Figure(
            "Burst of 10,000 unary calls: lost", BURST - len(placed & stored), "", at_most=0
        )
        yield Figure("  all answered after", seconds, "s")

        # With the binder paused nothing drains, so each flood fills the worker to its bound.
        worker, sizes, refused = psutil.Process(stack.pids["agent-scheduler"]), [], 0
        os.kill(stack.pids["binder"], signal.SIGSTOP)
        try:
            for _ in range(FLOODS):
                codes, _ = uvloop.run(stream(stack, FLOOD, FLOOD, timeout_seconds=3))
                refused += codes[EXHAUSTED]
                sizes.append(worker.memory_info().rss / 1e6)
        finally:
            os.kill(stack.pids["binder"], signal.SIGCONT)
        yield Figure("Six floods of 40,000: RESOURCE_EXHAUSTED", refused, "calls", at_least=1)
        yield Figure(
            "  memory after the last, over the second", sizes[-1] / sizes[1], "times", at_most=1.1
        )
        yield Figure("  memory after the last", sizes[-1], "MB")


def fill(stack):
    """One pod on each node, of 80 to 100% of its CPUs."""
    sizes = random.Random(0)
    pods = []
    for node in stack.client.list("Node"):
        name, cpus = node["metadata"]["name"], int(node["status"]["allocatable"]["cpu"])
        millicores = round(1000 * cpus * sizes.uniform(2 * FILL - 1, 1))
        pods.append(objects.pod(f"on-{name}", cpu=f"{millicores}m", nodeName=name))
    stack.client.apply(*pods)
    wait_for_rest(stack)


async def trickle(stack):
    async with agents_of(stack, CONNECTIONS) as agents:
        await at_rate(agents.place, RATE, lasting(SECONDS))


async def flood(stack):
    await stream(stack, PACKED)


def conflict_percent(load):
    """Of the pods proposed, those that did not get their first choice."""
    with tempfile.NamedTemporaryFile("w") as config:
        print(PACKING_CONFIG, file=config, flush=True)
        with fresh_stack("--agent-workers", 4, "--agent-config", config.name) as stack:
            fill(stack)
            uvloop.run(load(stack))
            outcomes = samples(stack, "agent-scheduler", "lahar_agent_proposals_total")
    return 100 * (1 - outcomes['{outcome="first-choice"}'] / sum(outcomes.values()))


def conflicts():
    title = "Conflicts, 4 workers packing a 90% full cluster"
    percents = [conflict_percent(flood) for _ in range(ROUNDS)]
    yield Figure(f"{title}, streamed", statistics.median(percents), "%", at_most=2)
    yield Figure("  the highest of the rounds", max(percents), "%")
    yield Figure(f"{title}, at 500 a second", conflict_percent(trickle), "%", at_most=2)
