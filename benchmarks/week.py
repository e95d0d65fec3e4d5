"""A simulated week of small jobs and large gangs, with held room on and off."""

import heapq
import math
import random
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks import workload
from benchmarks.figures import Figure
from lahar.api import names
from lahar.api.changes import Create
from lahar.api.plans import Verdict
from lahar.api.resources import GPU
from lahar.api.work_queue import earliest
from lahar.promises import PromiseChecker
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.memory import MemoryCluster
from tests.support import objects
from tests.support.scenario import default_but, plugin

HOUR = 3600.0
NODES, GPUS, WEEK = 128, 8, 168 * HOUR
LOAD, SMALL_SHARE, GANG_NODES = 0.9, 0.7, range(8, 33)
MEDIAN_RUN, SIGMA = HOUR, 1.0
SEEDS = (0, 1, 2)
# The default config spreads pods. This is how Volcano's manual says to pack GPUs instead.
PACKING = (
    plugin("nodeorder", {"leastrequested.weight": 0, "balancedresource.weight": 0}),
    plugin("binpack", {"binpack.resources": GPU}),
)


class Job(NamedTuple):
    arrives: float
    pods: int
    gpus: int
    runs: float
    estimate: float


class Result(NamedTuple):
    """Waits are p95, in hours. A job that never started has waited until the week's end."""

    small_wait: float
    gang_wait: float
    gangs_left: int
    allocation: float


def jobs(seed):
    chance = random.Random(seed)
    gpu_seconds = LOAD * NODES * GPUS / (MEDIAN_RUN * math.exp(SIGMA**2 / 2))
    small, large = (
        gpu_seconds * SMALL_SHARE,
        gpu_seconds * (1 - SMALL_SHARE) / (np.mean(GANG_NODES) * GPUS),
    )
    now = 0.0
    while (now := now + chance.expovariate(small + large)) < WEEK:
        runs = chance.lognormvariate(math.log(MEDIAN_RUN), SIGMA)
        is_small = chance.random() < small / (small + large)
        size = (1, 1) if is_small else (chance.choice(GANG_NODES), GPUS)
        yield Job(now, *size, runs, runs * chance.uniform(1, 2))


def manifests(name, job):
    estimate = {names.RUNNING_ESTIMATE: f"{job.estimate:.0f}s"}
    size = {"cpu": 4 * job.gpus, "memory": f"{32 * job.gpus}Gi", "gpus": job.gpus}
    group = objects.pod_group(name, job.pods)
    group["metadata"]["annotations"] = estimate
    return [group, *(objects.pod(f"{name}-{index}", name, **size) for index in range(job.pods))]


def simulate(seed, packs, holds, **hold):
    """The real engine, with no controllers: a job's pods come with it, and go when it ends."""
    config = default_but(*(PACKING if packs else ()), hold={"enable": holds, **hold})
    cluster, scheduler, checker = MemoryCluster(), Scheduler(config), PromiseChecker()

    def show(changes):
        checker.observe(changes)
        for change in changes:
            scheduler.observe(change)
        return changes

    nodes = (objects.node(f"n{index}", 64, "512Gi", GPUS) for index in range(NODES))
    show(cluster.write(map(Create, [objects.queue("default"), *nodes]), 0))
    work = list(jobs(seed))
    events = [(job.arrives, number) for number, job in enumerate(work)]
    stored, started, now = {}, {}, 0.0
    while (
        now := max(now, earliest(events[0][0] if events else WEEK, scheduler.next_cycle_due()))
    ) < WEEK:
        while events and events[0][0] <= now:
            _, number = heapq.heappop(events)
            if number in started:
                show(cluster.write(map(workload.deletion, stored.pop(number)), now))
            else:
                made = show(cluster.write(map(Create, manifests(f"j{number}", work[number])), now))
                stored[number] = [change.object for change in made]
        plans = scheduler.schedule(now)
        scheduler.settle([Verdict()] * len(plans), now)
        for plan in plans:
            show(list(cluster.commit(plan, now)))
            if plan.placements:
                started[number := int(plan.group.rpartition("/j")[2])] = now
                heapq.heappush(events, (now + work[number].runs, number))
    assert checker.violations == []

    def waits(gpus):
        of_kind = (each for each in enumerate(work) if each[1].gpus == gpus)
        return [(started.get(number, WEEK) - job.arrives) / HOUR for number, job in of_kind]

    used = sum(
        work[number].pods * work[number].gpus * min(work[number].runs, WEEK - start)
        for number, start in started.items()
    )
    left = sum(job.gpus > 1 and number not in started for number, job in enumerate(work))
    allocation = 100 * used / (NODES * GPUS * WEEK)
    return Result(np.percentile(waits(1), 95), np.percentile(waits(GPUS), 95), left, allocation)


def run():
    for what, packs in (("the default config", False), ("GPUs packed", True)):
        with ProcessPoolExecutor() as pool:
            runs = [
                [pool.submit(simulate, seed, packs, holds) for seed in SEEDS]
                for holds in (False, True)
            ]
            off, on = (Result(*np.mean([each.result() for each in half], axis=0)) for half in runs)
        for name, result in (("off", off), ("on", on)):
            yield Figure(
                f"A week, {what}, held room {name}: p95 wait of gangs", result.gang_wait, "hours"
            )
            yield Figure("  p95 wait of 1-GPU jobs", result.small_wait, "hours")
            yield Figure("  gangs that never started", result.gangs_left, "gangs")
            yield Figure("  GPU allocation", result.allocation, "%")
        yield Figure(
            "  gangs' wait, off over on", off.gang_wait / on.gang_wait, "times", at_least=5
        )
        yield Figure(
            "  allocation, off less on", off.allocation - on.allocation, "points", at_most=3
        )
