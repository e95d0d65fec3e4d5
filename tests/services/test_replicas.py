"""Three replicas of the batch scheduler, as processes that the tests share."""

import itertools
import signal

import pytest

from lahar.api.names import SPREAD_BY_JOB
from lahar.api.objects import condition_of
from lahar.runtime.settings import BATCH_SCHEDULER, BINDER, GATEWAY
from lahar.store.connection import Store
from lahar.v1 import gateway_pb2, scheduler_pb2_grpc
from tests.services.deployment import (
    assert_promises_kept,
    call,
    gang,
    health,
    is_running,
    kill,
    logged,
    metric,
    queue_owned_by,
    replicas_of,
    start,
    until_bound,
    until_sharing,
)
from tests.store.site import Site
from tests.support.objects import node, queue
from tests.support.services import ServiceProcess
from tests.support.waiting import eventually_async

PREFIX = "three-replicas"
NODES, CPUS = 6, 4


@pytest.fixture(scope="module")
def processes(tmp_path_factory, redis_url):
    place = (tmp_path_factory.mktemp("home"), redis_url, PREFIX)
    binder = ServiceProcess(BINDER, *place)
    flags = ("--binder-address", binder.address)
    processes = [binder, *(ServiceProcess(BATCH_SCHEDULER, *place, *flags) for _ in range(3))]
    try:
        start(*processes)
        yield processes
    finally:
        kill(*processes)


@pytest.fixture
async def site(redis_url, replicas):
    """Empty nodes. Afterwards, the whole history so far is checked."""
    site = Site(await Store.open(redis_url, PREFIX), fence=None)
    await site.create(*(node(f"n{index}", cpu=CPUS) for index in range(NODES)))
    yield site
    try:
        await assert_promises_kept(site)
    finally:
        for kind in ("PodGroup", "Pod", "Node"):
            for each in await site.all(kind):
                await site.delete(kind, each["metadata"]["name"])
        await site.store.close()


def proposed(*replicas):
    return [metric(each, "lahar_pods_proposed_total") for each in replicas]


def plans(binder, *outcomes):
    return [metric(binder, "lahar_plans_total", outcome=each) for each in outcomes]


def rise(before, after):
    return [new - old for old, new in zip(before, after, strict=True)]


async def run_gang(site, name, size, queue_name):
    await site.create(*gang(name, size, queue_name))
    return await until_bound(site, *(f"{name}-{index}" for index in range(size)))


async def new_queue(site, owner, replicas, stem, **spec):
    name = queue_owned_by(owner, replicas, stem)
    await site.create(queue(name, **spec))
    return name


async def until_waiting(site, name):
    async def says_why():
        status = (await site.get("PodGroup", name)).get("status", {})
        return (condition_of(status, "Unschedulable") or {}).get("status") == "True"

    await eventually_async(says_why)


async def test_each_places_the_gangs_of_its_own_queues_and_no_others(site, replicas):
    for index, owner in enumerate(replicas):
        before = proposed(*replicas)
        await run_gang(site, f"own{index}", 2, await new_queue(site, owner, replicas, "own"))
        assert rise(before, proposed(*replicas)) == [2 * (each is owner) for each in replicas]
    assert logged(replicas[0], "scheduling")[-1]["replicas"] == 3


async def test_a_gang_as_large_as_the_cluster_is_placed(site, replicas):
    name = await new_queue(site, replicas[0], replicas, "whole")
    assert len(set(await run_gang(site, "whole", NODES * CPUS, name))) == NODES


async def test_a_spread_queues_capability_holds_across_them(site, replicas):
    spread = queue("spread", capability={"cpu": "8"})
    spread["metadata"]["annotations"] = {SPREAD_BY_JOB: "true"}
    await site.create(spread)
    # Any two replicas alone would pass the capability, and no one of them can fill it.
    names, owner_of = [], replicas_of(*replicas).owner_of
    for replica in replicas:
        numbered = (f"s{number}" for number in itertools.count())
        names += itertools.islice(
            filter(lambda name, r=replica: owner_of(f"default/{name}") == r.member, numbered), 3
        )
    before = proposed(*replicas)
    await site.create(*(each for name in names for each in gang(name, 2, "spread")))

    async def running():
        return [name for name in await site.bound() if name not in ended]

    async def is_full():
        return len(await running()) >= min(8, 2 * len(names) - len(ended))

    ended = []
    while len(ended) < 2 * len(names):
        await eventually_async(is_full)
        for name in await running():
            await site.end(name)
            ended.append(name)
    assert min(rise(before, proposed(*replicas))) >= 6


async def test_any_of_them_explains_a_wait(site, replicas):
    owner = replicas[0]
    name = await new_queue(site, owner, replicas, "explained", capability={"cpu": "3"})
    await run_gang(site, "first", 2, name)
    await site.create(*gang("second", 2, name))
    await until_waiting(site, "second")

    def explain(channel, **options):
        request = gateway_pb2.ExplainRequest(kind="PodGroup", namespace="default", name="second")
        return scheduler_pb2_grpc.SchedulerStub(channel).Explain(request, **options)

    def answer_of(replica):
        answer = call(replica, explain, replica.credentials(GATEWAY))
        answer.ClearField("at")
        return answer

    answer = answer_of(owner)
    assert answer.waiting and f"the queue {name}" in answer.message
    for other in replicas[1:]:
        # One that has yet to read the owner's report may not know that the gang is enqueued.
        await eventually_async(lambda o=other: answer_of(o) == answer)


async def test_one_that_wakes_after_losing_its_place_commits_nothing_and_joins_again(
    site, binder, replicas
):
    """It is paused with a plan in hand, which nothing but its lost place would refuse."""
    sleeper, *others = replicas
    name = await new_queue(site, sleeper, replicas, "paused")
    await run_gang(site, "before", 2, name)
    await eventually_async(lambda: is_running(site, "before"))
    before, outcomes = proposed(*replicas), plans(binder, "fenced", "committed", "pod-placed")

    # A paused binder leaves the plans waiting in its sockets.
    with binder.paused():
        await site.create(*gang("late", 2, name))
        await eventually_async(lambda: proposed(sleeper)[0] == before[0] + 2)
        call(sleeper, health, sleeper.credentials())  # Its loop has gone on, so the plan is sent.
        with sleeper.paused():
            await eventually_async(lambda: sum(rise(before[1:], proposed(*others))) == 2)
            binder.process.send_signal(signal.SIGCONT)
            await until_bound(site, "late-0", "late-1")
            await eventually_async(lambda: plans(binder, "fenced")[0] > outcomes[0])

    await until_sharing(*others, sleeper)
    assert rise(outcomes[1:], plans(binder, "committed", "pod-placed")) == [1, 0]
    before = proposed(*replicas)
    await run_gang(site, "after", 2, name)
    assert rise(before, proposed(*replicas))[1:] == [0, 0]


async def test_the_others_serve_the_queues_of_one_that_is_killed(site, replicas):
    victim, *others = replicas
    its = await new_queue(site, victim, replicas, "orphaned", capability={"cpu": "2"})
    anothers = await new_queue(site, others[0], replicas, "spared")
    await run_gang(site, "running", 2, its)
    await site.create(*gang("waiting", 2, its))
    await until_waiting(site, "waiting")

    victim.kill()
    await run_gang(site, "unharmed", 2, anothers)
    await site.end("running-0")
    await site.end("running-1")
    await until_bound(site, "waiting-0", "waiting-1")
    await until_sharing(*others)
