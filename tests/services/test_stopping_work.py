"""A stop is never lost, whatever the work does in the same turn of the event loop."""

import asyncio

import pytest
from structlog.testing import capture_logs

from lahar.runtime.host import Host
from lahar.runtime.probes import Probes
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import FencedError
from lahar_batch_scheduler.service import SERVICE, BatchSettings

TURNS = 200  # Of the event loop: enough for several rounds of the work.


@pytest.fixture
def host(store, redis_url, tmp_path):
    settings = BatchSettings(home=tmp_path, redis_url=redis_url)
    return Host(SERVICE, settings, store, None, asyncio.Event(), Probes())


async def rejoin(host, is_over):
    while not is_over.is_set():
        async with host.roster() as roster:
            await roster.renew()


async def lead_and_lose(host, is_over):
    async def work(fence):
        raise EOFError if is_over.is_set() else FencedError("it has passed on")

    await host.lead(work)


@pytest.mark.parametrize("work", [rejoin, lead_and_lose])
async def test_it_stops_at_whichever_turn_it_is_told_to(host, work):
    for turns in range(1, TURNS):
        is_over = asyncio.Event()
        task = asyncio.create_task(work(host, is_over))
        for _ in range(turns):
            await asyncio.sleep(0)

        task.cancel()
        is_over.set()  # So that work which has missed the stop ends too, in another way.
        await asyncio.wait([task])

        assert task.cancelled(), f"it missed a stop after {turns} turns"


async def fail_when_stopped():
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        raise ValueError("no farewell")


async def test_a_failure_on_the_way_out_is_logged_and_the_stop_stands():
    task = asyncio.create_task(until_first_ends(fail_when_stopped()))
    for _ in range(2):
        await asyncio.sleep(0)

    with capture_logs() as entries:
        task.cancel()
        await asyncio.wait([task])

    assert task.cancelled()
    assert [entry["cause"] for entry in entries] == ["ValueError('no farewell')"]


async def test_the_failure_that_ended_the_work_is_raised_before_those_that_it_caused():
    async def fail():
        async with asyncio.TaskGroup():
            raise KeyError("the cause")

    with pytest.raises(KeyError, match="the cause"):
        await until_first_ends(fail_when_stopped(), fail())
    with pytest.raises(ValueError, match="no farewell"):
        await until_first_ends(fail_when_stopped(), asyncio.sleep(0))
