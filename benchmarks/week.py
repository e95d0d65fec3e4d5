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


def simulate(seed, packs, holds):
    """The real engine, with no controllers: a job's pods come with it, and go when it ends."""
    hold = {"per-queue": holds} if holds else {"enable": False}
    config = default_but(*(PACKING if packs else ()), hold=hold)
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


def mean_week(packs, holds):
    with ProcessPoolExecutor(len(SEEDS)) as pool:
        runs = [pool.submit(simulate, seed, packs, holds) for seed in SEEDS]
        return Result(*np.mean([each.result() for each in runs], axis=0))


def figures_of(title, result):
    yield Figure(f"A week, {title}: p95 wait of gangs", result.gang_wait, "hours")
    yield Figure("  p95 wait of 1-GPU jobs", result.small_wait, "hours")
    yield Figure("  gangs that never started", result.gangs_left, "gangs")
    yield Figure("  GPU allocation", result.allocation, "%")


def run():
    for what, packs, hold_counts in (("default config", False, [1]), ("packed", True, [1, 4])):
        off = mean_week(packs, 0)
        yield from figures_of(f"{what}, no holds", off)
        for holds in hold_counts:
            on = mean_week(packs, holds)
            yield from figures_of(f"{what}, hold.per-queue {holds}", on)
            gain, loss = off.gang_wait / on.gang_wait, off.allocation - on.allocation
            yield Figure("  gangs' wait, off over on", gain, "times", at_least=5)
            yield Figure("  allocation, off less on", loss, "points", at_most=3)
