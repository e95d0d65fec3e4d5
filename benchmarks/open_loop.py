"""Open-loop load: calls start on schedule whatever became of the earlier ones."""

import asyncio
import gc
import itertools
import random
import time
from dataclasses import dataclass

import numpy as np

# The event loop's timers are no finer. Being later than this is a stall, and counts.
_TICK = 0.001


@dataclass(frozen=True)
class Timing:
    number: int
    started: float
    seconds: float


async def at_rate(call, per_second, until):
    """Poisson arrivals of `call(number)`, until `until(seconds so far)` is true."""
    timings, gaps = [], random.Random(0)

    async def timed(number, started):
        await call(number)
        timings.append(Timing(number, started, time.perf_counter() - started))

    gc.freeze()  # Or the generator's own full collections would count as stalls.
    gc.set_threshold(2000, 1, 10**6)
    began = due = time.perf_counter()
    async with asyncio.TaskGroup() as calls:
        for number in itertools.count():
            due += gaps.expovariate(per_second)
            await asyncio.sleep(due - time.perf_counter())
            if until(due - began):
                break
            calls.create_task(timed(number, min(time.perf_counter(), due + _TICK)))
    return timings


def lasting(seconds):
    return lambda elapsed: elapsed >= seconds


def milliseconds(timings, percentile):
    return 1000 * float(np.percentile([each.seconds for each in timings], percentile))
