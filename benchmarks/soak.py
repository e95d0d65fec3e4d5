"""A real stack under waves of short pods. docs/scale.md has the method."""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass

import uvloop

from benchmarks import churn, gauges
from benchmarks.figures import table
from benchmarks.gauges import wait_for_rest
from lahar.api.history import KEPT_FOR, STEP
from lahar.api.jobs import job_phase
from lahar.api.pods import ENDED_PHASES, phase_of
from lahar.client import AsyncClient, Placed
from lahar.workloads.garbage import ENDED_PODS_KEPT
from tests.support.stack import Stack

NODES = 500
WAVE_SIZE, WAVES_AT_ONCE = 10, 20
SAMPLES = 30
TOLERANCE = 0.05
WAVE_PATIENCE = 600.0
MB = 1e6


@dataclass(frozen=True)
class Rule:
    """A measure may grow by the tolerance, or by `slack`. One with a `ceiling` may grow to that."""

    tolerance: float = TOLERANCE
    slack: float = 0.0
    ceiling: float | None = None

    def limit(self, earlier):
        return self.ceiling or max(earlier * (1 + self.tolerance), earlier + self.slack)


_LEVEL = Rule()
_ENTRIES = "Redis: entries of "
# The ended pods that are kept vary by this much. It is far below one entry for each wave.
_COUNTED = Rule(tolerance=0, slack=ENDED_PODS_KEPT / 100)
_SERIES = ": metric series"
_BY_OUTCOME = Rule(slack=10)  # A rare outcome has its series only once it has happened.
# These fill, or rise and fall, over more pods than a run has.
_RULES = {
    "Redis: marks": Rule(ceiling=3 * 2 * 2**16),
    "Redis: moments of history": Rule(ceiling=KEPT_FOR / STEP + 1),
    "Append-only files, MB": Rule(ceiling=2 * 256 * 2**20 / MB),
    "Log files, MB": Rule(slack=0.05),
}


def _rule_for(what):
    if what.startswith(_ENTRIES):
        return _COUNTED
    return _BY_OUTCOME if what.endswith(_SERIES) else _RULES.get(what, _LEVEL)


def measure(stack):
    with gauges.redis_of(stack) as server:
        entries, _ = gauges.entries_by_key(server)
        slow = [key for key in entries if key == "history" or key.startswith("ledger:marks:")]
        apart = sum(server.memory_usage(gauges.PREFIX + key) for key in slow)
        memory = server.info("memory")
    keys, history = len(entries.keys() - slow), entries.pop("history", 0)
    marks = sum(entries.pop(key, 0) for key in slow)
    del entries["log"]  # It is bounded in bytes, which the memory shows.
    families = Counter()
    for key, count in entries.items():
        families[re.sub(r"\d+", "N", key)] += count
    resident, series = gauges.resident_bytes(stack), gauges.metric_series(stack)
    del resident["redis"]
    return {
        **{f"{name}: resident MB": size / MB for name, size in resident.items()},
        "Redis: MB, without marks and history": (memory["used_memory"] - apart) / MB,
        "Redis: keys that do not expire": keys,
        **{_ENTRIES + family: count for family, count in sorted(families.items())},
        "Redis: marks": marks,
        "Redis: moments of history": history,
        "Append-only files, MB": gauges.bytes_under(stack.home / "redis") / MB,
        "Log files, MB": gauges.bytes_under(stack.home / "logs") / MB,
        **{name + _SERIES: count for name, count in series.items()},
    }


@dataclass(frozen=True)
class Verdict:
    what: str
    peaks: tuple  # Of each third of the run.
    limit: float

    @property
    def is_level(self):
        return self.peaks[-1] <= self.limit


def judge(samples):
    """The last third's peak of each measure, against the middle third's."""
    cuts = [len(samples) * third // 3 for third in range(4)]
    thirds = [samples[cuts[third] : cuts[third + 1]] for third in range(3)]
    for what in samples[-1]:
        peaks = tuple(max(sample.get(what, 0) for sample in third) for third in thirds)
        yield Verdict(what, peaks, _rule_for(what).limit(peaks[1]))


async def run_wave(client, wave):
    """From its queue's creation to its deletion. All of its work must end as it should."""
    here = {"namespace": wave.name}

    async def until(kind, is_done, **selection):
        while not is_done(await client.list(kind, **here, **selection)):  # noqa: ASYNC110
            await asyncio.sleep(1)

    await client.apply(*wave.manifests)
    async for _, placed in client.place_many(wave.agent_pods, timeout=WAVE_PATIENCE, **here):
        assert isinstance(placed, Placed), placed
    await until("job", lambda jobs: phases_of(jobs) == wave.endings)
    for name in wave.endings:
        await client.delete("job", name, **here)
    await until("pod", lambda pods: all(phase_of(pod) in ENDED_PHASES for pod in pods))
    for obj in (*wave.plain_pods, *wave.setting):
        await client.delete(obj["kind"], obj["metadata"]["name"], **here)


def phases_of(jobs):
    return {job["metadata"]["name"]: job_phase(job) for job in jobs}


async def run_waves(stack, numbers):
    async def run_some(client):
        for number in unstarted:
            async with asyncio.timeout(WAVE_PATIENCE):
                await run_wave(client, churn.wave(number, WAVE_SIZE))

    unstarted = iter(numbers)
    async with AsyncClient(stack.address, stack.token, agent_address=stack.agent_address) as client:
        await asyncio.gather(*(run_some(client) for _ in range(WAVES_AT_ONCE)))


def soak(stack, pods):
    """Yields the samples. Each is taken at rest, so that only what is left over counts."""
    per_wave, pids, started = churn.wave(0, WAVE_SIZE).pods, stack.pids, time.monotonic()
    per_sample = -(-pods // (SAMPLES * per_wave))
    for first in range(0, SAMPLES * per_sample, per_sample):
        uvloop.run(run_waves(stack, range(first, first + per_sample)))
        wait_for_rest(stack)
        time.sleep(STEP)  # The gauges show the queues of their last reading.
        assert stack.pids == pids, f"a process was started again:\n{stack.output}"
        done, seconds = (first + per_sample) * per_wave, time.monotonic() - started
        print(f"{done:,} pods after {seconds:,.0f} s", file=sys.stderr, flush=True)
        yield measure(stack)
    left = len(stack.client.list("pod", all_namespaces=True))
    assert left <= 1.01 * ENDED_PODS_KEPT, f"{left:,} pods are left"


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("pods", type=int, nargs="?", default=1_000_000, help="at least so many")
    pods = parser.parse_args().pods
    with tempfile.TemporaryDirectory() as home, Stack(home, "--simulated-nodes", NODES) as stack:
        verdicts = list(judge(list(soak(stack, pods))))
        print(stack.output, file=sys.stderr)
    rows = [
        (each.what, *each.peaks, each.limit, "Within" if each.is_level else "**Grows**")
        for each in verdicts
    ]
    print(table(("Peak", "First third", "Middle", "Last", "Limit", ""), rows))
    growing = sum(not each.is_level for each in verdicts)
    sys.exit(f"\n{growing} of the measures did not level off" if growing else 0)


if __name__ == "__main__":
    main()
