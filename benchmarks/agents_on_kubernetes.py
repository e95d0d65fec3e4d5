"""Single pods at 20 a second on a real API server: kube-scheduler, and both of Lahar's ways in."""

import asyncio
import statistics
import tempfile
from collections import defaultdict

import orjson
import uvloop

from benchmarks.agent_calls import caller
from benchmarks.contenders import KubeScheduler, Lahar, concurrently
from benchmarks.figures import Figure
from benchmarks.kubernetes import PATIENCE
from benchmarks.open_loop import at_rate, lasting, milliseconds
from benchmarks.stack import NODES
from lahar.api.names import AGENT_SCHEDULER
from lahar.kube.api import METADATA, KubeApi
from lahar.kube.paths import collection_path
from tests.support import objects
from tests.support.control_plane import ControlPlane

RATE, SECONDS, WARM_UP, ROUNDS = 20, 12, 6, 3


class Site:
    """A manifest is timed until a watch shows its pod bound, and a call until it is answered."""

    def __init__(self, plane):
        self.kube = KubeApi(plane.kubeconfig, "benchmark")
        self._bound = defaultdict(asyncio.Event)
        self._created = 0

    async def create(self, obj):
        path = collection_path(obj["kind"], obj["metadata"].get("namespace", ""))
        (await self.kube.send("POST", path, obj)).object()

    async def watch(self):
        params = {"fieldSelector": "spec.nodeName!=", "watch": "true", "resourceVersion": "0"}
        async with self.kube.stream(collection_path("Pod"), params, METADATA) as stream:
            while line := await stream.readline():
                self._bound[orjson.loads(line)["object"]["metadata"]["name"]].set()

    async def time_manifests(self, scheduler):
        async def create(_):
            self._created += 1
            await self.create(objects.pod(name := f"pod-{self._created}", schedulerName=scheduler))
            await self._bound[name].wait()

        return await _time(create)

    async def time_calls(self, address, token):
        async with caller(address, token) as agents:
            return await _time(agents.place)


async def _time(call):
    await call(0)
    await at_rate(call, RATE, lasting(WARM_UP))
    return await at_rate(call, RATE, lasting(SECONDS))


async def measure(plane, contender_type):
    site = Site(plane)
    nodes = (objects.node(f"node-{index}", cpu=64, memory="256Gi") for index in range(NODES))
    await concurrently(site.create, nodes)
    contender = contender_type(plane, site.kube, [])
    try:
        async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as group:
            watch = group.create_task(site.watch())
            if contender_type is KubeScheduler:
                await contender.start()
                timings = [await site.time_manifests(contender.scheduler_name)]
            else:
                address = await asyncio.to_thread(contender.start_with_agents)
                calls = await site.time_calls(address, plane.token)
                timings = [calls, await site.time_manifests(AGENT_SCHEDULER)]
            watch.cancel()
        return timings
    finally:
        await site.kube.close()
        contender.stop()


def timings_of(contender_type):
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(folder, controller_manager=False) as plane,
    ):
        return uvloop.run(measure(plane, contender_type))


def run():
    rounds = [[*timings_of(KubeScheduler), *timings_of(Lahar)] for _ in range(ROUNDS)]
    ways = ("kube-scheduler", "Lahar through gRPC", "Lahar through plain pods")
    for index, most in ((1, 1), (2, 2)):
        ratios = [milliseconds(each[index], 50) / milliseconds(each[0], 50) for each in rounds]
        what = f"p50 over kube-scheduler's, {ways[index]}"
        yield Figure(what, statistics.median(ratios), "times", at_most=most)
        yield Figure("  the highest of the rounds", max(ratios), "times")
    for index, way in enumerate(ways):
        for percentile in (50, 99):
            middle = statistics.median(milliseconds(each[index], percentile) for each in rounds)
            yield Figure(f"  {way}: p{percentile}", middle, "ms")
