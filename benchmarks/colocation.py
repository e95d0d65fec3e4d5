"""The colocation agent on this machine's real cgroups: what it protects, and what it costs."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import tide
from benchmarks.figures import Figure
from benchmarks.gauges import peak_megabytes
from lahar.store.connection import Store
from tests.support.cgroups import Kernel, agent_config, colocated
from tests.support.colocation import Site
from tests.support.redis_process import RedisProcess
from tests.support.waiting import eventually_async

CPUS = len(os.sched_getaffinity(0))
THRESHOLD = 0.8  # The config's default.
REQUEST_SECONDS = 0.002
LOW_TIDE, HIGH_TIDE = 0.1, 0.55  # Of the machine, that requests take.
QUIET_P99_MS = 10 * 1000 * REQUEST_SECONDS  # Above it, the server was not alone on the machine.
TIDES = int(os.environ.get("TIDES", 3))
PODS, WATCHED_SECONDS = 200, 60


_SPIN = ("sh", "-c", "while :; do :; done")
_EVERYTHING = agent_config(
    cpuQosConfig=True, cpuThrottlingConfig=True, cpuBurstConfig=True, memoryQosV2Config=True
)


class Setting(NamedTuple):
    name: str
    hogs: tuple[str, object] | None = None  # What each asks for.
    has_agent: bool = False
    has_kubelet: bool = True  # The agent then leaves the BestEffort cgroup's weight alone.


# The kubelet gives hogs that ask for no CPU the least weight. Others weigh as much as they ask.
_PLAIN, _BATCH = ("cpu", "500m"), ("batch_cpu", 500)
ALONE, AGENT = Setting("alone"), Setting("beside batch hogs, with the agent", _BATCH, True)
SETTINGS = (
    ALONE,
    Setting("beside Burstable hogs, no agent", _PLAIN),
    Setting("beside Burstable hogs, with the agent", _PLAIN, True),
    Setting("beside batch hogs, no agent", _BATCH),
    AGENT,
    Setting("beside batch hogs, with the agent, standalone", _BATCH, True, has_kubelet=False),
)


@dataclass
class Tide:
    requests: np.ndarray  # Rows of when one was due, and its latency.
    cpus: np.ndarray  # A row for each second: what online pods used, and what the hogs did.

    @property
    def slack(self):
        return np.maximum(THRESHOLD * CPUS - self.cpus[:, 0], 0)


@asynccontextmanager
async def _site():
    with tempfile.TemporaryDirectory() as folder, Kernel() as kernel:
        kernel.record(home := Path(folder))
        with RedisProcess(home) as redis:
            store = await Store.open(redis.url, "lahar")
            async with Site(store, redis.url, "lahar", home, kernel) as site:
                await site.add_node(cpu=CPUS, memory=psutil.virtual_memory().total)
                await site.configure(_EVERYTHING)
                yield site
            await store.close()


async def _start_hogs(site, request=_BATCH):
    asks = dict([request])
    pods = [await site.start(colocated(f"hog-{n}", "BE", **asks)) for n in range(2 * CPUS)]
    for each in pods:
        site.kubelet.spawn(each, *_SPIN)
    return pods


async def _start_agent(site, has_kubelet=True):
    site.agent.start(*site.kubelet.kubelet_flags(site.home) if has_kubelet else ())
    await eventually_async(lambda: site.agent.logged("found the pods' cgroups"))
    await eventually_async(lambda: site.agent.metric("lahar_offline_allowance") > 0)


async def _one_tide(setting, size, seed):
    async with _site() as site:
        kernel, program = site.kubelet, (sys.executable, tide.__file__)
        server = await site.start(colocated("server", "LS", cpu=CPUS * 0.75))
        # In a pod too, so that its own waits for a CPU are those of online work.
        callers = await site.start(colocated("callers", "LS", cpu=CPUS * 0.25))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
            listener.bind(("127.0.0.1", 0))
            port, descriptor = listener.getsockname()[1], listener.fileno()
            for _ in range(CPUS):
                kernel.spawn(server, *program, "serve", descriptor, size, pass_fds=[descriptor])
        hogs = await _start_hogs(site, setting.hogs) if setting.hogs else []
        if setting.has_agent:
            await _start_agent(site, setting.has_kubelet)

        def cpu_seconds(pods):
            return sum(map(kernel.cpu_seconds, pods))

        rates = (round(share * CPUS / REQUEST_SECONDS) for share in (LOW_TIDE, HIGH_TIDE))
        call = ("call", port, tide.TIDE_SECONDS, *rates, seed)
        process = kernel.spawn(callers, *program, *call, stdout=subprocess.PIPE)
        counters = []
        for _ in range(tide.TIDE_SECONDS + 1):
            counters.append([time.monotonic(), cpu_seconds([server, callers]), cpu_seconds(hogs)])
            await asyncio.sleep(1)
        steps = np.diff(counters, axis=0)
        return Tide(np.array(json.loads(process.communicate()[0])), steps[:, 1:] / steps[:, :1])


def _percentile(tides, rank):
    latencies = np.concatenate([each.requests[:, 1] for each in tides])
    return 1000 * np.percentile(latencies, rank, method="higher")


def protection():
    """The settings take turns, with the same arrivals, so that drift favours none."""
    payload = bytes(2**20)
    seconds = min(timeit.repeat(lambda: tide.work(payload), number=1, repeat=50))
    size = round(len(payload) * REQUEST_SECONDS / seconds)
    tides = {setting: [] for setting in SETTINGS}
    for seed in range(TIDES):
        for setting, results in tides.items():
            results.append(asyncio.run(_one_tide(setting, size, seed)))

    worst = max(_percentile([each], 99) for each in tides[ALONE])
    yield (baseline := Figure("The highest p99 of a tide alone", worst, "ms", at_most=QUIET_P99_MS))
    if baseline.is_missed:
        return  # Every ratio to it would flatter the agent.
    for setting, results in tides.items():
        yield Figure(f"The server {setting.name}: p50", _percentile(results, 50), "ms")
        yield Figure("  p99", _percentile(results, 99), "ms")
        if setting == ALONE:
            continue
        ratio = _percentile(results, 99) / _percentile(tides[ALONE], 99)
        yield Figure("  p99 over alone", ratio, "times", at_most=1.2 if setting.has_agent else None)
        for number, pair in enumerate(zip(results, tides[ALONE], strict=True), start=1):
            beside, alone = (_percentile([each], 99) for each in pair)
            yield Figure(f"    in tide {number}", beside / alone, "times")
        hogs, slack = np.hstack([(each.cpus[:, 1], each.slack) for each in results])
        yield Figure("  the hogs' CPU, over the slack", hogs.sum() / slack.sum(), "times")
        if setting.has_agent:
            within = np.minimum(hogs, slack).sum() / slack.sum()
            yield Figure("    not counting any second's excess", within, "times", at_least=0.8)
    if file := os.environ.get("PLOT"):
        from benchmarks.tide_plot import plot

        plot(tides, AGENT, file)


async def _reactions(count=10):
    """From when online work takes half of the machine, until the quota shows most of that."""
    async with _site() as site:
        kernel, ceiling = site.kubelet, 1000 * CPUS * THRESHOLD
        server = await site.start(colocated("server", "LS", cpu=CPUS))
        await _start_hogs(site)
        await _start_agent(site)
        seconds = []
        for number in range(count):
            await eventually_async(lambda: (kernel.quota("besteffort") or 0) > 0.95 * ceiling, 60)
            await asyncio.sleep(number / count)  # At every phase of the agent's clock.
            began = time.monotonic()
            spinners = [kernel.spawn(server, *_SPIN) for _ in range(max(CPUS // 2, 1))]
            cut = ceiling - 800 * len(spinners)
            await eventually_async(lambda: kernel.quota("besteffort") < cut)  # noqa: B023
            seconds.append(time.monotonic() - began)
            for each in spinners:
                each.kill()
        return seconds


async def _cost(has_online_in_best_effort):
    """Half of the pods are offline, and every feature has work."""
    async with _site() as site:
        bursts = {"volcano.sh/enable-quota-burst": "true"}
        limits = {"batch_cpu": 1000, "batch_memory": "64Mi"}
        pods = [colocated("proxy")] * has_online_in_best_effort
        while len(pods) < PODS - 2 * CPUS:
            online = colocated(f"p{len(pods)}", "LS", bursts, cpu="10m", limits={"cpu": 1})
            offline = colocated(f"p{len(pods)}", "BE", batch_cpu=10, limits=limits)
            pods.append(offline if len(pods) % 2 else online)
        for each in pods:
            site.kubelet.spawn(await site.start(each), "sleep", "infinity")
        await _start_hogs(site)
        # Online use that keeps moving, so that the quotas do.
        flicker = "while :; do timeout 0.3 sh -c 'while :; do :; done'; sleep 1.1; done"
        site.kubelet.spawn(await site.pod(pods[-2]), "sh", "-c", flicker)
        await _start_agent(site)
        agent = psutil.Process(site.agent.process.pid)
        before = sum(agent.cpu_times()[:2])
        await asyncio.sleep(WATCHED_SECONDS)
        return (sum(agent.cpu_times()[:2]) - before) / WATCHED_SECONDS, peak_megabytes(agent.pid)


def cost():
    seconds = asyncio.run(_reactions())
    yield Figure("From a spike to the cut: mean", fmean(seconds), "s")
    yield Figure("  longest", max(seconds), "s", at_most=1)
    for is_mixed, how in ((False, "one quota for all"), (True, "a quota for each")):
        share, megabytes = asyncio.run(_cost(is_mixed))
        yield Figure(f"The agent with {PODS} pods, {how}", 100 * share, "% CPU", at_most=2)
        yield Figure("  peak memory", megabytes, "MB", at_most=100)
