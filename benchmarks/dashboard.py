"""The dashboard on a large cluster, in a real browser: how fast it loads, and what it costs."""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from statistics import median

from benchmarks.figures import Figure
from benchmarks.gauges import cpu_seconds, peak_megabytes, pods_bound, wait_for_rest
from benchmarks.stack import SUBMITTERS
from benchmarks.workload import GANG_SIZE
from lahar.client import AsyncClient, Task
from tests.support.browser import Visitor, chromium
from tests.support.hypernodes import leaf, parent
from tests.support.objects import job, task
from tests.support.stack import Stack
from tests.support.waiting import eventually

SMALL, LARGE = (60, 400), (5_000, 100_000)  # Nodes and pods. Both fill a page of each list.
RACK, SPINE = 20, 25
WAITING_JOBS = 10
LOADS, WATCHED_SECONDS, SLICES = 7, 30, 8
_ROWS = "tbody tr"
# Each with what shows that it has arrived.
PAGES = {
    "/": ".figure",
    "/jobs": _ROWS,
    "/jobs/default/job-1": _ROWS,
    "/podgroups": _ROWS,
    "/pods": _ROWS,
    "/queues": _ROWS,
    "/nodes": _ROWS,
    "/topology?job=job-1": ".lit",
}
SEARCHES = {"/pods?search=job-49-": _ROWS, "/pods?status=Failed": ".empty"}
WATCHED = ("/", "/jobs", "/topology?job=job-1", "/pods?status=Failed")


@contextmanager
def _site(browser, nodes):
    with (
        tempfile.TemporaryDirectory() as home,
        Stack(home, "--dashboard", "--simulated-nodes", nodes) as stack,
        Visitor(browser, f"http://{stack.services['dashboard']['address']}") as visitor,
    ):
        names = [each["metadata"]["name"] for each in stack.client.list("nodes")]
        racks = {f"rack-{n // RACK}": names[n : n + RACK] for n in range(0, nodes, RACK)}
        starts = range(0, len(racks), SPINE)
        stack.client.apply(
            *(leaf(rack, *members) for rack, members in racks.items()),
            *(parent(f"spine-{n}", 2, *islice(racks, n, n + SPINE)) for n in starts),
            *(job(f"huge-{n}", task(gpus=9 + n)) for n in range(WAITING_JOBS)),
        )
        visitor.sign_in(stack.token)
        visitor.page.goto("about:blank")
        yield stack, visitor


def _add_pods(stack, count):
    """Returns how many were bound in a second."""
    before, started = int(pods_bound(stack)), time.perf_counter()
    numbers = iter(range(before // GANG_SIZE, (before + count) // GANG_SIZE))
    work = Task(name="w", replicas=GANG_SIZE, image="busybox", resources={"cpu": 1})

    async def submit(client):
        for number in numbers:
            await client.submit_job(work, name=f"job-{number}")

    async def submit_all():
        async with AsyncClient(stack.address, stack.token) as client:
            await asyncio.gather(*(submit(client) for _ in range(SUBMITTERS)))

    with ThreadPoolExecutor() as threads:  # Playwright has this thread's event loop.
        threads.submit(asyncio.run, submit_all()).result()
    wanted = before + count // GANG_SIZE * GANG_SIZE
    eventually(lambda: pods_bound(stack) >= wanted, 600)
    return (wanted - before) / (time.perf_counter() - started)


def _throughput(stack, visitor, pods):
    """The cluster fills in slices, with the dashboard closed, open, open, closed and so on."""
    rates = {False: [], True: []}
    for number in range(SLICES):
        if is_open := number % 4 in (1, 2):
            visitor.open("/jobs")
        wait_for_rest(stack)
        rates[is_open].append(_add_pods(stack, pods // SLICES // GANG_SIZE * GANG_SIZE))
        visitor.page.goto("about:blank")
    _add_pods(stack, pods - int(pods_bound(stack)))
    yield Figure("Submit to bound, with the dashboard closed", median(rates[False]), "pods/s")
    ratios = sorted(open_ / closed for open_, closed in zip(rates[True], rates[False], strict=True))
    yield Figure("  with the jobs open, over that", median(ratios), "times", at_least=0.95)
    yield Figure("    the lowest of the pairs", ratios[0], "times")
    yield Figure("    the highest", ratios[-1], "times")


def _load_seconds(visitor, path, sign):
    started = time.perf_counter()
    visitor.page.goto(path, wait_until="commit")
    visitor.page.wait_for_function("sign => document.querySelector(sign)", arg=sign)
    seconds = time.perf_counter() - started
    visitor.page.goto("about:blank")
    return seconds


def _loads(small, large):
    for path, sign in (PAGES | SEARCHES).items():
        pairs = [[_load_seconds(each, path, sign) for each in (small, large)] for _ in range(LOADS)]
        on_small, on_large = map(median, zip(*pairs, strict=True))
        yield Figure(f"{path}, on the small cluster", 1000 * on_small, "ms")
        yield Figure("  on the large one, over that", on_large / on_small, "times", at_most=3)


def _costs(stack, visitor):
    """A scheduler that is busy loses just the time that it, and Redis, spend on answering."""

    def percents(path):
        visitor.page.goto(path)
        time.sleep(15)  # Until the last page is given up, and this one has found its pace.
        before = cpu_seconds(stack)
        time.sleep(WATCHED_SECONDS)
        after = cpu_seconds(stack)
        used = {name: 100 * (after[name] - before[name]) / WATCHED_SECONDS for name in after}
        return used["batch-scheduler"] + used["redis"], sum(used.values())

    at_rest, all_at_rest = percents("about:blank")
    yield Figure("The large stack at rest", all_at_rest, "% core")
    for path in WATCHED:
        own, in_all = percents(path)
        yield Figure(f"With {path} open: scheduler and Redis", own - at_rest, "% core", at_most=5)
        yield Figure("  all services", in_all - all_at_rest, "% core")
    yield Figure("The dashboard's peak memory", peak_megabytes(stack.pids["dashboard"]), "MB")


def run():
    with chromium() as browser, _site(browser, LARGE[0]) as (stack, visitor):
        yield from _throughput(stack, visitor, LARGE[1])
        wait_for_rest(stack)
        with _site(browser, SMALL[0]) as (small, small_visitor):
            _add_pods(small, SMALL[1])
            yield from _loads(small_visitor, visitor)
        yield from _costs(stack, visitor)
