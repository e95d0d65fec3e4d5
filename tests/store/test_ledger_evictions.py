"""An eviction is a durable intent, which any binder carries out."""

import asyncio

import pytest

from lahar.api.evictions import eviction_cause, next_eviction_write
from lahar.api.plans import Conflict
from lahar.api.pods import is_terminating
from lahar.store.ledger import Ledger
from lahar_binder.intents import Intents
from tests.support.objects import node, pod, queue


@pytest.fixture(autouse=True)
async def two_victims(site):
    await site.create(node("a", cpu=2), pod("v"), pod("w"), pod("claimant"))
    await site.place(v="a", w="a")


def binder_at(site):
    return Intents(site.ledger, site.snapshot, site.cluster)


async def history(site, name, since):
    """Each version of a pod, as its eviction's cause and whether it is being deleted."""
    entries = await site.snapshot.read_log(since, ["Pod"], wait=0)
    pods = [r.decode() for entry in entries for r in entry.records if r.key == f"default/{name}"]
    return [(eviction_cause(each), is_terminating(each)) for each in pods]


async def test_the_cause_goes_on_the_pod_and_then_it_is_deleted_once(site):
    cause, start = 'for "train"\tof 𝄞, at 50% / \\', await site.view()
    await site.place(evict=["v"], cause=cause)
    assert await binder_at(site).evict() == await site.view()
    await binder_at(site).evict()

    assert await history(site, "v", start) == [(cause, False), (cause, True)]
    assert await history(site, "w", start) == []


async def test_a_binder_that_died_after_the_cause_is_followed_by_another(site):
    start, plan = await site.view(), await site.plan(evict=["v"], cause="why")
    await site.commit(plan)
    first_write = next_eviction_write(plan.evictions[0], await site.get("Pod", "v"), now=0)
    await site.cluster.write([first_write])

    await binder_at(site).evict()
    assert await history(site, "v", start) == [("why", False), ("why", True)]


async def test_two_binders_at_once_record_one_cause(site):
    await site.place(evict=["v"], cause="first")
    await site.place(evict=["v"], cause="second")
    await asyncio.gather(binder_at(site).evict(), binder_at(site).evict())

    victim = await site.get("Pod", "v")
    assert [each["message"] for each in victim["status"]["conditions"]] == ["first"]
    assert is_terminating(victim)


async def test_a_victim_holds_its_room_and_its_intent_until_it_is_gone(site):
    await site.place(evict=["v"], cause="why")
    await binder_at(site).evict()
    await site.assert_refused(await site.plan(claimant="a"), Conflict.NODE_FULL, "a")
    assert await site.evictions() == {"default/v": "why"}

    await site.delete("Pod", "v")
    await site.place(claimant="a")
    assert await site.evictions() == {}


async def test_a_victim_that_ended_by_itself_and_a_namesake_are_left_alone(site):
    await site.place(evict=["v", "w"])
    await site.end("v")
    await site.delete("Pod", "w")
    await site.create(pod("w", nodeName="a"))

    before = await site.contents()
    await binder_at(site).evict()
    assert await site.contents() == before


async def test_a_victim_that_holds_no_room_refuses_the_whole_plan(site):
    plan = await site.plan(evict=["v", "w"])
    await site.end("w")
    await site.assert_refused(plan, Conflict.POD_GONE, "default/w")
    unplaced = await site.plan(evict=["claimant"])
    await site.assert_refused(unplaced, Conflict.POD_GONE, "default/claimant")


async def test_nothing_is_evicted_by_a_plan_whose_placement_fails(site):
    plan = await site.plan(claimant="gone", evict=["v"])
    await site.assert_refused(plan, Conflict.NODE_CHANGED, "gone")


@pytest.mark.parametrize("pods_per_script", [1, 512], ids=["in-stages", "at-once"])
async def test_a_closed_queue_still_lets_its_pods_be_evicted(site, pods_per_script):
    site.ledger = Ledger(site.store, pods_per_script)
    await site.replace(queue("default", state="Closed"))
    await site.place(evict=["v", "w"])
    await binder_at(site).evict()
    assert [is_terminating(await site.get("Pod", name)) for name in "vw"] == [True, True]


async def test_a_proposal_carries_out_its_own_evictions_with_the_cause_that_came_first(site):
    start = await site.view()
    await site.place(evict=["v", "w"], cause="first")
    await site.place(evict=["w"], cause="second")
    assert await binder_at(site).evict(["default/w", "default/claimant"]) == await site.view()
    assert await history(site, "w", start) == [("first", False), ("first", True)]
    assert await history(site, "v", start) == await history(site, "claimant", start) == []


async def test_very_many_evictions_are_all_carried_out(site):
    names = [f"p{index}" for index in range(1200)]
    await site.create(*(pod(name, nodeName="elsewhere") for name in names))
    await site.place(evict=names)
    await binder_at(site).evict()
    leaving = {each["metadata"]["name"] for each in await site.all("Pod") if is_terminating(each)}
    assert leaving == set(names)
