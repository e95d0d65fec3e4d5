"""What a queue of jobs that cannot be placed costs a new job that can."""

import gc
import statistics

from benchmarks import workload
from benchmarks.figures import Figure
from lahar.api.admission import admit
from lahar.api.changes import Create
from lahar.api.kinds import KINDS
from lahar.api.manifests import Manifest
from lahar.promises import PromiseChecker
from lahar.runtime.host import GC_THRESHOLDS
from lahar.scheduling.config import load_config
from lahar.simulation.world import World
from tests.support import objects

NODES, UNPLACEABLE, NEW_JOBS = 5_000, 10_000, 500


def setting():
    """A small queue, and a pool of nodes that one job fills."""
    pool = [objects.node(f"pool{index}", labels={"pool": "full"}) for index in range(8)]
    filler = objects.job("filler", objects.task(replicas=8, cpu=8, nodeSelector={"pool": "full"}))
    small = objects.queue("small", capability={"cpu": "8"})
    occupant = objects.job(
        "occupant", objects.task(cpu=8, nodeSelector={"pool": "spare"}), queue="small"
    )
    return [*pool, objects.node("spare", labels={"pool": "spare"}), small, filler, occupant]


def unplaceable(count):
    """In equal parts for five causes. No two ask for the same, so each must be judged alone."""
    causes = [
        ({"cpu": 1000}, {}),
        ({"gpus": 16}, {}),
        ({"nodeSelector": {"pool": "absent"}}, {}),
        ({"nodeSelector": {"pool": "full"}}, {}),
        ({}, {"queue": "small"}),
    ]
    for number in range(count):
        pods, spec = causes[number % len(causes)]
        task = objects.task(replicas=2, memory=f"{100 + number}Mi", **pods)
        yield objects.job(f"stuck-{number}", task, **spec)


def admitted(manifests):
    checked = admit([Manifest(obj, "") for obj in manifests], {kind: {} for kind in KINDS})
    return [Create(each.object) for each in checked]


class Cluster:
    def __init__(self, backlog):
        self.checker = PromiseChecker()
        self.world = World(load_config(), [self.checker.observe])
        self.world.write(admitted([*workload.nodes(NODES), *setting()]))
        self.world.settle()
        self.world.write(admitted([setting()[-3], *unplaceable(backlog)])[1:])
        self.world.run_until(60)
        self.seconds = []

    def start(self, job):
        """The job before it ends meanwhile, so there is freed room for the waiting to look at."""
        world, before = self.world, self.world.engine_seconds
        world.now += 1
        world.write([job])
        world.settle()
        self.seconds.append(world.engine_seconds - before)


def run():
    gc.set_threshold(*GC_THRESHOLDS)
    tasks = (
        objects.task(replicas=workload.GANG_SIZE, run_for="1s", cpu=cpu, memory=memory, gpus=gpus)
        for cpu, memory, gpus in workload.shapes(NEW_JOBS)
    )
    jobs = admitted(objects.job(f"new-{number}", task) for number, task in enumerate(tasks))
    quiet, crowded = clusters = Cluster(0), Cluster(UNPLACEABLE)
    for job in jobs:
        for cluster in clusters:
            cluster.start(job)
    for cluster in clusters:
        assert cluster.checker.bindings == 9 + NEW_JOBS * workload.GANG_SIZE
        assert cluster.checker.violations == []

    alone, behind = (statistics.mean(cluster.seconds) for cluster in (quiet, crowded))
    yield Figure("Engine time to start a job as another ends, empty queue", 1000 * alone, "ms")
    yield Figure("  behind 10,000 unplaceable jobs", behind / alone, "times", at_most=2)
