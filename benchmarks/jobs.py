"""One-pod Jobs to Running on a real API server: Lahar, and its writes alone with no controller."""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
import orjson
import psutil
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bare_client import BareClient
from benchmarks.contenders import CONNECTIONS, Lahar
from benchmarks.figures import Figure
from benchmarks.gauges import peak_megabytes
from benchmarks.replay import Replay
from lahar.api.jobs import job_phase
from lahar.api.objects import key_of, version_of
from lahar.api.pods import phase_of
from lahar.kube.api import METADATA, STRATEGIC_PATCH, KubeApi, watch_events
from lahar.kube.paths import collection_path, object_path
from lahar.promises import check_snapshot
from tests.support import audit, objects
from tests.support.control_plane import ControlPlane
from tests.support.kube_stack import prepare
from tests.support.waiting import eventually

JOBS, NODES = 10_000, 1_000
MOST_WRITES = 8
PATIENCE = 1_800
# One job goes first. It warms up, and the server's audit log of it is what the floor repeats.
SAMPLE_NAMESPACE, SAMPLE_JOB = "recorded", "specimen"

_WRITING_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_TICK, _QUIET_TICKS = 0.1, 20
_STARTED = orjson.dumps(
    {
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "main", "ready": True, "state": {"running": {}}}],
        }
    }
)
_IS_DONE = {
    "Job": lambda job: job_phase(job) == "Running",
    "PodGroup": lambda group: group.get("status", {}).get("running") == 1,
    "Pod": lambda pod: phase_of(pod) == "Running",
    "Event": lambda event: (
        (event["involvedObject"]["kind"], event["reason"]) == ("Pod", "Scheduled")
    ),
}


class Tick(NamedTuple):
    time: float
    revision: int  # etcd's, which resourceVersions are taken from.
    cpu_seconds: dict[str, float]


@dataclass
class Result:
    seconds: float  # From the first create until the last write has landed.
    seconds_to_running: float
    writes: Counter[str]  # But for the jobs' creation, and the kubelet's.
    cpu_seconds: dict[str, float]
    megabytes: float


class Run:
    """With a `replay` it is the floor, and without one Lahar does the work."""

    def __init__(self, plane, jobs, replay=None):
        self._plane, self._jobs, self._replay = plane, jobs, replay
        self._tls = plane.tls_context()
        self._kube = KubeApi(plane.kubeconfig, "benchmark")
        self._lahar = None if replay else Lahar(plane, self._kube, [])
        self._ticks = []
        if replay:
            prepare(plane)

    async def run(self):
        try:
            async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as group:
                beside = group.create_task(self._play_kubelets()), group.create_task(self._tick())
                result = await self._run()
                for task in beside:
                    task.cancel()
            return result
        finally:
            await self._kube.close()
            if self._lahar:
                self._lahar.stop()

    async def _run(self):
        await self._concurrently(self._create_node, range(NODES))
        self._plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": SAMPLE_NAMESPACE}})
        if self._lahar:
            await self._lahar.start()
            await asyncio.to_thread(self._lahar.until_ready)
            # The sample must not be told to wait for its queue.
            await asyncio.to_thread(eventually, self._has_open_queue)
        await self._until_quiet()
        await self._concurrently(self._submit, [(0, SAMPLE_JOB, SAMPLE_NAMESPACE)])
        await self._until_done(SAMPLE_NAMESPACE, 1)

        before, began = self._writes(), Tick(time.perf_counter(), 0, self._cpu_seconds())
        jobs = ((number, f"job-{number}", "default") for number in range(self._jobs))
        await self._concurrently(self._submit, jobs)
        lists = await self._until_done("default", self._jobs)
        own = Counter({"POST jobs": self._jobs, "PATCH pods/status": self._jobs})
        writes = self._writes() - before - own
        last = self._when_stored(obj for items in lists.values() for obj in items)

        lists |= {kind: await self._list(kind) for kind in ("Node", "Queue")}
        assert check_snapshot(obj | {"kind": kind} for kind in lists for obj in lists[kind]) == []
        return Result(
            seconds=last.time - began.time,
            seconds_to_running=self._when_stored(lists["Job"]).time - began.time,
            writes=writes,
            cpu_seconds={
                name: last.cpu_seconds[name] - at for name, at in began.cpu_seconds.items()
            },
            megabytes=sum(map(peak_megabytes, self._lahar.pids.values())) if self._lahar else 0,
        )

    def _has_open_queue(self):
        queue = self._plane.request("GET", object_path("Queue", "default")) or {}
        return queue.get("status", {}).get("state") == "Open"

    async def _concurrently(self, step, items):
        async def work(due):
            with closing(BareClient(self._plane, self._tls)) as client:
                for item in due:
                    await step(client, item)

        await asyncio.gather(*map(work, [iter(items)] * CONNECTIONS))

    async def _create_node(self, client, number):
        node = objects.node(f"node-{number}", cpu=64, memory="256Gi")
        await client.send("POST", collection_path("Node"), orjson.dumps(node))

    async def _submit(self, client, item):
        number, name, namespace = item
        job = orjson.dumps(objects.job(name, namespace=namespace))
        created = await client.send("POST", collection_path("Job", namespace), job)
        if self._replay:
            await self._replay.follow(client, created, f"node-{number % NODES}")

    async def _play_kubelets(self):
        """One watch of the bound pods, and one write that starts each."""
        due = asyncio.Queue()

        async def start(client, _):
            while True:
                path = f"{object_path('Pod', await due.get())}/status"
                await client.send("PATCH", path, _STARTED, STRATEGIC_PATCH)

        async def watch(version="0"):
            bound = {"watch": "true", "fieldSelector": "spec.nodeName!="}
            while True:  # A busy server may end a watch.
                params = bound | {"resourceVersion": version, "timeoutSeconds": "60"}
                async with self._kube.stream(collection_path("Pod"), params, METADATA) as stream:
                    async for events in watch_events(stream):
                        assert events[-1]["type"] != "ERROR", events[-1]
                        version = version_of(events[-1]["object"])
                        for event in (each for each in events if each["type"] == "ADDED"):
                            due.put_nowait(key_of(event["object"]))

        await asyncio.gather(watch(), self._concurrently(start, range(CONNECTIONS)))

    async def _tick(self):
        """Asking etcd for its revision costs the API server nothing, where a watch would."""
        async with aiohttp.ClientSession(self._plane.etcd_url) as etcd:
            while True:
                async with etcd.post("/v3/kv/range", json={"key": "AA=="}) as answer:
                    revision = int((await answer.json())["header"]["revision"])
                self._ticks.append(Tick(time.perf_counter(), revision, self._cpu_seconds()))
                await asyncio.sleep(_TICK)

    def _when_stored(self, stored):
        revision = max(int(version_of(obj)) for obj in stored)
        return next(tick for tick in self._ticks if tick.revision >= revision)

    async def _until_quiet(self):
        """Until nothing is written but a few renewals of Leases."""
        while True:
            first = len(self._ticks)
            await asyncio.sleep(_TICK * _QUIET_TICKS)
            if (ticks := self._ticks[first:]) and ticks[-1].revision - ticks[0].revision < 5:
                return

    async def _until_done(self, namespace, count):
        while True:
            await self._until_quiet()
            lists = {kind: await self._list(kind, namespace) for kind in _IS_DONE}
            if all(sum(map(_IS_DONE[kind], items)) == count for kind, items in lists.items()):
                await self._until_quiet()
                return lists

    async def _list(self, kind, namespace=""):
        pages = self._kube.pages(collection_path(kind, namespace))
        return [obj async for page in pages for obj in page["items"]]

    def _cpu_seconds(self):
        pids = {name: process.pid for name, process in self._plane.processes.items()}
        pids |= {"benchmark": None} | (self._lahar.pids if self._lahar else {})
        return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()}

    def _writes(self):
        """By the server's own count, whoever sent them and however they ended."""
        with self._plane.open("GET", "/metrics") as response:
            lines = response.read().decode().splitlines()
        text = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
        writes = Counter()
        for _, labels, count, *_ in (
            each for family in text_string_to_metric_families(text) for each in family.samples
        ):
            if labels["verb"] in _WRITING_VERBS:
                target = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
                failure = "" if labels["code"].startswith("2") else f", answered {labels['code']}"
                writes[f"{labels['verb']} {target}{failure}"] += count
        return writes


def measure(jobs, replay=None):
    """On a fresh control plane. Returns the result, and the writes for the sample job."""
    with tempfile.TemporaryDirectory() as folder:
        flags = audit.flags(folder, in_full_of=SAMPLE_NAMESPACE)
        with ControlPlane(folder, *flags, controller_manager=False) as plane:
            result = uvloop.run(Run(plane, jobs, replay).run())
            job = collection_path("Job", SAMPLE_NAMESPACE)
            return result, [
                each
                for each in audit.entries(plane)
                if each["requestURI"] == job or each.get("userAgent", "").startswith("lahar-")
            ]


def run():
    wanted = os.environ.get("JOBS", str(JOBS))
    if not wanted.isdecimal() or not 0 < (jobs := int(wanted)) <= 64 * NODES:
        sys.exit(f"JOBS is {wanted!r}, and must be a number from 1 to {64 * NODES}")
    lahar, sample = measure(jobs)
    floor, _ = measure(jobs, Replay(sample))
    what = f"Lahar over the floor, {jobs:,} one-pod jobs to Running"
    yield Figure(what, floor.seconds / lahar.seconds, "times", at_least=0.5)
    # A floor that wrote more than Lahar would flatter it.
    budgets = (("Lahar", lahar, MOST_WRITES), ("floor", floor, lahar.writes.total() / jobs))
    for name, result, most in budgets:
        yield Figure(f"  {name}, until the last write", jobs / result.seconds, "jobs/s")
        yield Figure(
            "    until the last job is Running", jobs / result.seconds_to_running, "jobs/s"
        )
        yield Figure("    API writes", result.writes.total() / jobs, "per job", at_most=most)
        for write, count in sorted(result.writes.items()):
            yield Figure(f"      {write}", 1000 * count / jobs, "per 1,000 jobs")
        for process, seconds in result.cpu_seconds.items():
            yield Figure(f"    CPU: {process}", seconds, "s")
    yield Figure("  Lahar's peak memory, all processes", lahar.megabytes, "MB")
