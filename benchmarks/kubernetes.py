"""Lahar beside kube-scheduler and the no-scheduling floor, each on a fresh control plane."""

import asyncio
import statistics
import tempfile
import time
from dataclasses import dataclass

import orjson
import psutil
import uvloop

from benchmarks.contenders import Floor, KubeScheduler, Lahar, concurrently
from benchmarks.figures import Figure
from benchmarks.gauges import peak_megabytes
from lahar.kube.api import METADATA, KubeApi
from lahar.kube.paths import collection_path
from lahar.promises import check_snapshot
from tests.support import objects
from tests.support.control_plane import ControlPlane

PODS, GANG_SIZE = 3_200, 8
CLUSTER_SIZES = (1_000, 5_000)
REPEATS = 3
PATIENCE = 300

_WRITING_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_BOUND = {"fieldSelector": "spec.nodeName!=", "labelSelector": "timed"}


@dataclass
class Result:
    rate: float  # Pods a second, until the last is bound.
    seconds_to_report: float  # From the same start, until the last event has landed too.
    writes_per_pod: float
    megabytes: dict[str, float]
    cpu_seconds: dict[str, float]


class Race:
    """With `arriving`, pods come to a ready scheduler. Without, it starts and finds them."""

    def __init__(self, plane, contender_type, nodes, *, arriving):
        self._plane = plane
        self._kube = KubeApi(plane.kubeconfig, "benchmark")
        self._nodes = [f"node-{index}" for index in range(nodes)]
        self._contender = contender_type(plane, self._kube, self._nodes)
        self._arriving = arriving
        self._created = 0

    async def run(self):
        try:
            async with asyncio.timeout(PATIENCE):
                return await self._run()
        finally:
            await self._kube.close()
            self._contender.stop()

    async def _run(self):
        contender, gangs = self._contender, range(PODS // GANG_SIZE)
        nodes = (objects.node(name, cpu=64, memory="256Gi") for name in self._nodes)
        await concurrently(self._create, nodes)
        await (self._warm_up() if self._arriving else concurrently(self._submit, gangs))
        await self._until_quiet()

        writes, self._created = self._writes(), 0
        work = concurrently(self._submit, gangs) if self._arriving else contender.start()
        (began, last, cpu), last_event, _ = await asyncio.gather(
            self._time_binds(), self._time_of_last_event(), work
        )

        while not contender.has_reported(PODS, len(gangs)):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        await self._until_quiet()
        self._check_promises()
        return Result(
            rate=PODS / (last - began),
            seconds_to_report=max(last_event, last) - began,
            writes_per_pod=(self._writes() - writes - self._created) / PODS,
            megabytes={name: peak_megabytes(pid) for name, pid in contender.pids.items()},
            cpu_seconds=cpu,
        )

    async def _warm_up(self):
        await self._contender.start()
        await self._submit("warm-up", labels={})
        path = f"{collection_path('Pod')}?fieldSelector=spec.nodeName="
        while self._plane.request("GET", path)["items"]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def _submit(self, number, labels=(("timed", "true"),)):
        contender = self._contender
        group = f"gang-{number}" if contender.has_gangs else None
        if group:
            await self._create(objects.pod_group(group, GANG_SIZE))
        for index in range(GANG_SIZE):
            name, scheduler = f"gang-{number}-{index}", contender.scheduler_name
            await self._create(
                objects.pod(name, group, labels=dict(labels), schedulerName=scheduler)
            )
            await contender.on_created(name)

    async def _create(self, obj):
        path = collection_path(obj["kind"], obj["metadata"].get("namespace", ""))
        reply = await self._kube.send("POST", path, obj)
        assert reply.ok, reply.message
        self._created += 1

    async def _time_binds(self):
        """The start, the last bind, and each process's CPU seconds between them."""
        began, before = None, None
        if self._arriving:
            began, before = time.perf_counter(), self._cpu_seconds()
        async for _ in self._watch("Pod", PODS, _BOUND):
            if not began:
                began, before = time.perf_counter(), self._cpu_seconds()
        last = time.perf_counter()
        return began, last, {name: now - before[name] for name, now in self._cpu_seconds().items()}

    async def _time_of_last_event(self):
        if isinstance(self._contender, Floor):
            return 0.0
        expected = (PODS // GANG_SIZE + self._arriving) * (GANG_SIZE + self._contender.has_gangs)
        async for _ in self._watch("Event", expected, {"fieldSelector": "reason=Scheduled"}):
            pass
        return time.perf_counter()

    async def _watch(self, kind, count, selectors):
        """Yields as objects come, until there are so many. A busy server may end a watch."""
        seen, version = set(), "0"
        while len(seen) < count:
            params = selectors | {"watch": "true", "resourceVersion": version}
            async with self._kube.stream(collection_path(kind), params, METADATA) as stream:
                while len(seen) < count and (line := await stream.readline()):
                    metadata = orjson.loads(line)["object"]["metadata"]
                    seen.add(metadata["name"])
                    version = metadata["resourceVersion"]
                    yield

    async def _until_quiet(self):
        while True:
            before = sum(self._cpu_seconds(with_contender=self._arriving).values())
            await asyncio.sleep(1)
            if sum(self._cpu_seconds(with_contender=self._arriving).values()) - before < 0.2:
                return

    def _cpu_seconds(self, *, with_contender=True):
        pids = {name: self._plane.processes[name].pid for name in ("etcd", "kube-apiserver")}
        pids |= {"benchmark": None} | (self._contender.pids if with_contender else {})
        return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()}

    def _writes(self):
        return sum(self._plane.requests_served(verb=verb) for verb in _WRITING_VERBS)

    def _check_promises(self):
        kinds = ("Node", "Pod", "PodGroup") if self._contender.has_gangs else ("Node", "Pod")
        lists = {kind: self._plane.request("GET", collection_path(kind))["items"] for kind in kinds}
        assert check_snapshot(obj | {"kind": kind} for kind in kinds for obj in lists[kind]) == []


def race(contender_type, nodes, *, arriving):
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(folder, controller_manager=False) as plane,
    ):
        return uvloop.run(Race(plane, contender_type, nodes, arriving=arriving).run())


def compare(nodes, *, arriving):
    """The contenders take turns, so that a change in the machine's speed falls on all alike."""
    contenders = (Floor, KubeScheduler, Lahar)
    rounds = [[race(each, nodes, arriving=arriving) for each in contenders] for _ in range(REPEATS)]
    span = "first create to last bind" if arriving else "first bind to last"
    ratios = [lahar.rate / peer.rate for _, peer, lahar in rounds]
    what = f"Lahar over kube-scheduler, {nodes:,} nodes, {span}"
    yield Figure(what, statistics.median(ratios), "times", at_least=1 if arriving else 1.5)
    yield Figure("  the lowest of the rounds", min(ratios), "times")
    yield Figure("  the highest", max(ratios), "times")
    for contender, results in zip(contenders, zip(*rounds, strict=True), strict=True):
        middle = sorted(results, key=lambda each: each.rate)[REPEATS // 2]
        yield Figure(f"  {contender.name}", middle.rate, "pods/s")
        if contender is Floor:
            continue
        yield Figure(
            "    until the last event has landed too", PODS / middle.seconds_to_report, "pods/s"
        )
        yield Figure("    API writes", middle.writes_per_pod, "per pod")
        yield Figure("    peak memory, all processes", sum(middle.megabytes.values()), "MB")
        for name, seconds in middle.cpu_seconds.items():
            yield Figure(f"    CPU until the last bind: {name}", 1e6 * seconds / PODS, "us/pod")


def run():
    for nodes in CLUSTER_SIZES:
        yield from compare(nodes, arriving=False)
        yield from compare(nodes, arriving=True)
