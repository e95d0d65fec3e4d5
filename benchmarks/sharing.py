"""What sharing costs the engine: reclaiming against placing, and many queues against one."""

import gc
import random
import statistics
import time

from benchmarks import engine, workload
from benchmarks.figures import Figure
from lahar.api.changes import Create, SetStatus
from lahar.api.objects import version_of
from lahar.api.plans import Verdict
from lahar.api.times import format_timestamp
from lahar.promises import PromiseChecker
from lahar.runtime.host import GC_THRESHOLDS
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.memory import MemoryCluster
from tests.support import objects
from tests.support.scenario import EVICTING, default_but, plugin

NODES, GPUS, CLAIMANT_PODS = 5_000, 8, 256
QUEUES, QUEUE_PODS = 1_000, 40_000
ROUNDS, DAY = 5, 86_400
# What fills each node, as (GPUs a pod, pods a gang); and the GPUs of each of the claimant's pods.
CASES = {
    "whole-node pods, over gangs of 8 whole nodes": ((8, 8), 8),
    "1-GPU pods, over 40,000 1-GPU jobs": ((1, 1), 1),
    "whole-node pods, over 40,000 1-GPU jobs": ((1, 1), 8),
}


class Bench:
    """The engine on a cluster in memory. Only its own time counts."""

    def __init__(self, config):
        self.cluster, self.checker = MemoryCluster(), PromiseChecker()
        self.scheduler, self.now = Scheduler(config), 0.0

    def arrive(self, *arrivals):
        """Returns the seconds from the first change to the last cycle, and the plans."""
        changes = self.cluster.write(map(Create, arrivals), self.now)
        scheduler, plans = self.scheduler, []
        gc.collect()
        gc.freeze()
        started = time.perf_counter()
        for change in changes:
            scheduler.observe(change)
        while not plans and (due := scheduler.next_cycle_due()) is not None and due <= self.now:
            plans = scheduler.schedule(self.now)
        seconds = time.perf_counter() - started
        gc.unfreeze()
        scheduler.settle([Verdict()] * len(plans), self.now)
        self.checker.observe(changes)
        for plan in plans:
            self.show(list(self.cluster.commit(plan, self.now)))
        return seconds, plans

    def show(self, changes):
        self.checker.observe(changes)
        for change in changes:
            if change.kind in self.scheduler.kinds:
                self.scheduler.observe(change)

    def finish_evictions(self, plan):
        pods = self.cluster.objects["Pod"]
        ends = [workload.deletion(pods[each.pod]) for each in plan.evictions]
        self.show(self.cluster.write(ends, self.now))


def gang(name, queue, size, gpus, nodes=None):
    yield objects.pod_group(name, size, queue)
    for index in range(size):
        where = {"nodeName": next(nodes)} if nodes else {}
        yield objects.pod(f"{name}-{index}", name, cpu=4 * gpus, gpus=gpus, **where)


def gpu_cluster(filling=None):
    bench = Bench(default_but(actions=EVICTING))
    nodes = [objects.node(f"n{index}", 64, "512Gi", GPUS) for index in range(NODES)]
    bench.arrive(objects.queue("borrower"), objects.queue("owner"), *nodes)
    if filling:
        (gpus, size), chance = filling, random.Random(0)
        names = (f"n{index}" for index in range(NODES) for _ in range(GPUS // gpus))
        for number in range(NODES * GPUS // gpus // size):
            # Of many ages, so that the victims have to be chosen.
            status = {"phase": "Running", "startTime": format_timestamp(chance.uniform(0, DAY))}
            work = gang(f"old{number}", "borrower", size, gpus, names)
            _, *pods = changes = bench.cluster.write(map(Create, work), 0)
            starts = [SetStatus("Pod", p.key, status, version_of(p.object)) for p in pods]
            bench.show(changes + bench.cluster.write(starts, 0))
    bench.now = DAY
    bench.arrive()
    return bench


def reclaim():
    gc.set_threshold(*GC_THRESHOLDS)
    for what, (filling, gpus) in CASES.items():
        empty, full, ratios, times = gpu_cluster(), gpu_cluster(filling), [], []
        for number in range(ROUNDS):
            claimant = list(gang(f"new{number}", "owner", CLAIMANT_PODS, gpus))
            placing, (placed,) = empty.arrive(*claimant)
            reclaiming, (claim,) = full.arrive(*claimant)
            full.finish_evictions(claim)
            _, (started,) = full.arrive()
            assert len(placed.placements) == len(started.placements) == CLAIMANT_PODS
            assert len(claim.evictions) * filling[0] == CLAIMANT_PODS * gpus
            ratios.append(reclaiming / placing)
            times.append(reclaiming)
        assert full.checker.violations == []
        yield Figure(f"Reclaim, 256 {what}", 1000 * statistics.median(times), "ms", at_most=1000)
        yield Figure(
            "  over placing them on empty nodes", statistics.median(ratios), "times", at_most=20
        )


def queue_tree(count, *, nested):
    """Every queue has a share and a guarantee. Nested, each parent has ten children."""

    def terms(leaves):
        guarantee = {"resource": {"cpu": str(10 * leaves)}}
        return {"deserved": {"cpu": str(100 * leaves)}, "guarantee": guarantee}

    for index in range(count):
        parent = {"parent": f"team{index // 10}"} if nested else {}
        yield objects.queue(f"q{index}", weight=1 + index % 4, **terms(1), **parent)
    for index in range(count // 10 * nested):
        yield objects.queue(f"team{index}", parent=f"division{index // 10}", **terms(10))
    for index in range(count // 100 * nested):
        yield objects.queue(f"division{index}", **terms(100))


def many_queues():
    gc.set_threshold(*GC_THRESHOLDS)
    capacity = default_but(plugin("capacity", enableHierarchy=True), without=["proportion"])
    for what, config, nested in (
        ("proportion", default_but(), False),
        ("capacity, in a tree", capacity, True),
    ):
        for manner, at_once in (("in one burst", None), ("gang by gang", 1)):
            pods = QUEUE_PODS if at_once is None else QUEUE_PODS // 2
            ratios = []
            for _ in range(engine.REPEATS):
                one, many = (
                    engine.engine_run(NODES, pods, config, list(queues), at_once)[0]
                    for queues in (queue_tree(1, nested=False), queue_tree(QUEUES, nested=nested))
                )
                ratios.append(many / one)
            title = f"1,000 queues over one, {what}, {manner}"
            yield Figure(title, statistics.median(ratios), "times", at_most=2)
