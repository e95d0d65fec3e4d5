"""The extender, asked by a real batch scheduler."""

import asyncio
import json
import threading

import pytest

from lahar.runtime.settings import BATCH_SCHEDULER
from lahar.store.leases import DEFAULT_TTL
from tests.extender.support import extender, only_on
from tests.services.deployment import (
    Deployment,
    call,
    health,
    logged,
    metric,
    start,
    until_bound,
    until_logged,
)
from tests.support.objects import node
from tests.support.scenario import plugin
from tests.support.waiting import eventually_async


@pytest.fixture
async def deployment(tmp_path, redis_url, key_prefix):
    async with Deployment(tmp_path, redis_url, key_prefix) as deployment:
        yield deployment


def write_config(path, *plugins):
    tiers = [{"plugins": [plugin("gang"), plugin("predicates"), *plugins]}]
    path.with_suffix(".draft").write_text(
        json.dumps({"actions": "enqueue, allocate", "tiers": tiers})
    )
    path.with_suffix(".draft").replace(path)


async def test_a_slow_extender_costs_neither_the_lease_nor_the_probes(deployment, server, tmp_path):
    may_answer, config = threading.Event(), tmp_path / "scheduler.conf"
    server.answers = {
        "predicate": lambda request: may_answer.wait() and only_on("b")(request),
        "allocateFunc": {},
    }
    write_config(config, extender(server, httpTimeout="2m"))
    scheduler, site = deployment.scheduler("--scheduler-config", config), deployment.site
    start(deployment.binder, scheduler)
    await site.create(node("b"))
    await deployment.submit("job")
    await eventually_async(lambda: server.asked("predicate"))

    async def lease_end():
        key = site.store.key("lease", BATCH_SCHEDULER)
        return int((await site.store.call("HGET", key, f"member:{scheduler.member}")).split()[1])

    asked_under = await lease_end()

    async def has_outlasted_that_lease():
        return await lease_end() > asked_under + 1000 * DEFAULT_TTL

    await eventually_async(has_outlasted_that_lease)
    assert call(scheduler, health, scheduler.credentials()).status
    may_answer.set()
    assert await until_bound(site, "job-0", "job-1") == ["b", "b"]
    await eventually_async(lambda: len(server.asked("allocateFunc")) == 2)
    assert {each["task"]["Pod"]["spec"]["nodeName"] for each in server.asked("allocateFunc")} == {
        "b"
    }
    assert len(logged(scheduler, "scheduling")) == 1
    assert metric(scheduler, "lahar_extender_requests_total", hook="predicate") >= 4

    server.answers["predicate"] = server.hang
    asked = len(server.requests)
    await deployment.submit("next")
    await eventually_async(lambda: len(server.requests) > asked)
    write_config(config)
    await deployment.until_bound("next")
    await until_logged(scheduler, "scheduling", times=2)
    assert await asyncio.to_thread(scheduler.stop) == 0
