"""What network topology costs the engine: a job in partitions, against the same job without."""

import gc
import random
import statistics
import time

from benchmarks import workload
from benchmarks.figures import Figure
from benchmarks.sharing import GPUS, NODES, ROUNDS, Bench, gang, gpu_cluster
from lahar.api.changes import Create
from lahar.runtime.host import GC_THRESHOLDS
from tests.support import objects
from tests.support.hypernodes import leaf, parent

PODS, PARTITION, CLAIMANT_PODS = 1024, 8, 256
RACK, SPINE = 20, 25  # Nodes in a rack, and racks under a spine.
# The GPUs of each of the job's pods, and the share of the nodes that have work already.
CASES = {
    "whole-node pods": (8, 0.0),
    "whole-node pods, half the nodes in use": (8, 0.5),
    "1-GPU pods, half the nodes in use": (1, 0.5),
}


def network():
    racks = [f"rack{index}" for index in range(NODES // RACK)]
    spines = [f"spine{index}" for index in range(len(racks) // SPINE)]
    for index, name in enumerate(racks):
        yield leaf(name, *(f"n{index * RACK + place}" for place in range(RACK)))
    for index, name in enumerate(spines):
        yield parent(name, 2, *racks[index * SPINE : (index + 1) * SPINE])
    yield parent("core", 3, *spines)


def job(name, size, gpus, *, has_topology):
    group, *pods = gang(name, "owner", size, gpus)
    for index, pod in enumerate(pods):
        pod["metadata"]["labels"] = {"partition": str(index // PARTITION)}
    if has_topology:
        policy = {"name": "w", "matchLabelKeys": ["partition"], "subGroupSize": PARTITION}
        policy |= {"minSubGroups": size // PARTITION, "networkTopology": {"highestTierAllowed": 1}}
        group["spec"] |= {"networkTopology": {"highestTierAllowed": 3}, "subGroupPolicy": [policy]}
    return [group, *pods]


def cluster_in_use(share, *, has_topology):
    bench, chance = gpu_cluster(), random.Random(0)
    rows = chance.sample(range(NODES), int(share * NODES))
    work = (objects.pod(f"old{n}", gpus=chance.randint(1, GPUS), nodeName=f"n{n}") for n in rows)
    bench.arrive(*work, *(network() if has_topology else ()))
    return bench


def place(bench: Bench, arrivals):
    """Returns the seconds that the engine took to read the job, and to decide. Then it is gone."""
    changes = bench.cluster.write(map(Create, arrivals), bench.now)
    bench.checker.observe(changes)
    gc.collect()
    started = time.perf_counter()
    for change in changes:
        bench.scheduler.observe(change)
    reading = time.perf_counter() - started
    deciding, (plan,) = bench.run_due()
    assert len(plan.placements) == PODS and bench.checker.violations == []
    bench.run_due(
        bench.cluster.write([workload.deletion(each.object) for each in changes], bench.now)
    )
    return reading, deciding


def run():
    gc.set_threshold(*GC_THRESHOLDS)
    for what, (gpus, share) in CASES.items():
        benches = {flag: cluster_in_use(share, has_topology=flag) for flag in (True, False)}
        rounds = [
            [
                place(bench, job(f"j{n}", PODS, gpus, has_topology=flag))
                for flag, bench in benches.items()
            ]
            for n in range(ROUNDS)
        ]
        in_all = statistics.median(sum(bound) / sum(free) for bound, free in rounds)
        deciding = statistics.median(bound[1] / free[1] for bound, free in rounds)
        yield Figure(
            f"128 partitions, {what}",
            1000 * statistics.median(sum(each[0]) for each in rounds),
            "ms",
        )
        yield Figure("  over the same job on nodes with no HyperNodes", in_all, "times", at_most=5)
        yield Figure("  the decision alone", deciding, "times", at_most=5)
    yield reclaim()


def reclaim():
    bench, times = gpu_cluster((1, 1)), []
    bench.arrive(*network())
    for number in range(ROUNDS):
        seconds, (claim,) = bench.arrive(
            *job(f"new{number}", CLAIMANT_PODS, GPUS, has_topology=True)
        )
        bench.finish_evictions(claim)
        _, (started,) = bench.arrive()
        assert len(started.placements) * GPUS == len(claim.evictions) == CLAIMANT_PODS * GPUS
        times.append(seconds)
    assert bench.checker.violations == []
    title = "Reclaim, 32 partitions of whole nodes, over 40,000 1-GPU jobs"
    return Figure(title, 1000 * statistics.median(times), "ms", at_most=1000)
