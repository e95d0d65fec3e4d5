"""Nothing is evicted for a claimant that would not fit, or beside evictions that were not seen."""

import asyncio
from dataclasses import replace
from functools import partial

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.store.leases import Lease
from lahar.store.ledger import Ledger
from tests.store.interruptions import commit_around
from tests.store.site import Site, cpus, hold, holding
from tests.support.objects import node, pod, queue


@pytest.fixture(autouse=True, params=[1, 512], ids=["in-stages", "at-once"])
async def full_nodes(site, request):
    """Two CPUs a node, all in use. `org` has one more to give."""
    site.ledger = Ledger(site.store, request.param)
    await site.replace(queue("default", parent="org"))
    await site.create(
        queue("org", capability={"cpu": "5"}),
        queue("urgent", parent="org"),
        *(node(name, cpu=2) for name in "ab"),
        *(pod(f"{name}{index}", nodeName=name) for name in "ab" for index in (1, 2)),
    )


async def claiming(site, name, where, victims=(1, 2), **fields):
    """The plan that claims a whole node for the queue `urgent`."""
    freed = cpus(len(victims))
    claim = replace(
        hold(name, "urgent", **{where: 2}),
        is_claim=True,
        freed_on={where: freed},
        freed_in={"org": freed},
    )
    evictions = (await site.plan(evict=[f"{where}{index}" for index in victims])).evictions
    return holding(replace(claim, **fields), evictions=evictions)


async def test_the_freed_room_goes_to_the_claimant(site):
    await site.commit(plan := await claiming(site, "c", "a"))
    assert await site.holds() == {"default/c": plan.hold}
    assert set(await site.evictions()) == {"default/a1", "default/a2"}
    await site.assert_balanced()

    for name in ("a1", "a2"):
        await site.delete("Pod", name)
    in_urgent = {"scheduling.volcano.sh/queue-name": "urgent"}
    await site.create(pod("a1"), pod("c", cpu=2, annotations=in_urgent))
    await site.assert_refused(await site.plan(a1="a"), Conflict.NODE_HELD, "a")
    await site.commit(replace(await site.plan("urgent", c="a"), holder="default/c"))
    assert await site.holds() == {}
    await site.assert_balanced()


async def test_too_few_victims_are_not_evicted(site):
    await site.assert_refused(await claiming(site, "c", "a", [1]), Conflict.NODE_FULL, "a")
    await site.assert_refused(
        await claiming(site, "c", "a", freed_in={}), Conflict.QUEUE_FULL, "org"
    )


@pytest.mark.parametrize(
    ("change", "conflict", "subject"),
    [
        (node("a", cpu=1), Conflict.NODE_FULL, "a"),
        (node("a", cpu=2, unschedulable=True), Conflict.NODE_CHANGED, "a"),
        (queue("org", capability={"cpu": "3"}), Conflict.QUEUE_FULL, "org"),
        (queue("urgent", parent="org", capability={"cpu": "1"}), Conflict.QUEUE_FULL, "urgent"),
        (queue("urgent", "Closed", parent="org"), Conflict.QUEUE_CLOSED, "urgent"),
    ],
)
async def test_a_change_that_keeps_the_claimant_out_spares_its_victims(
    site, change, conflict, subject
):
    view, plan = await site.view(), await claiming(site, "c", "a")
    await site.replace(change)
    await site.assert_refused(plan, conflict, subject, view=view)


@pytest.mark.parametrize(
    ("other", "conflict", "subject"),
    [(hold("h", a=1), Conflict.NODE_FULL, "a"), (hold("h", b=2), Conflict.QUEUE_FULL, "org")],
)
async def test_others_holds_count_against_a_claim_unless_it_passes(site, other, conflict, subject):
    await site.propose(holding(other), holding(hold("c", "urgent", a=2)))
    plan = await claiming(site, "c", "a")
    await site.assert_refused(plan, conflict, subject)
    await site.commit(replace(plan, passes=[other.key]))
    await site.assert_balanced()


async def test_what_a_plan_places_counts_against_its_claim(site):
    await site.delete("Pod", "a2")
    await site.create(pod("p"))
    plan = replace(
        await claiming(site, "c", "a", [1]), placements=(await site.plan(p="a")).placements
    )
    await site.assert_refused(plan, Conflict.NODE_FULL, "a")


async def test_a_staged_claim_fails_if_a_victim_goes_before_it_is_decided(site):
    async def another_takes_its_place():
        await site.delete("Pod", "a1")
        await site.create(pod("squatter", nodeName="a"))

    plan = await claiming(site, "c", "a")
    plan.evictions += (await site.plan(evict=["b1"])).evictions
    verdict = await commit_around(site, plan, 3, another_takes_its_place)
    assert verdict == Verdict(Conflict.POD_GONE, "default/a1")
    assert (await site.evictions(), await site.holds()) == ({}, {})
    await site.assert_balanced()


async def test_a_stage_notices_evictions_up_to_the_step_that_decides(site):
    plan = await site.plan(evict=["a1", "a2", "b1"])
    other = partial(site.commit, await claiming(site, "c", "b"))
    assert await commit_around(site, plan, 3, other) == Verdict(Conflict.EVICTIONS_UNSEEN)
    await site.assert_balanced()


async def test_evictions_wait_until_anothers_claim_has_been_seen(site):
    await site.replace(queue("org"))
    await site.create(node("c"), pod("p"))
    view = await site.view()
    first, second = await claiming(site, "c", "a"), await claiming(site, "d", "b")
    assert await site.propose(first, second, view=view) == [Verdict()] * 2

    unseen = await site.plan(evict=["a1", "b1"])
    await site.assert_refused(unseen, Conflict.EVICTIONS_UNSEEN, view=view)
    await site.commit(await site.plan(p="c"), view=view)
    await site.commit(unseen)


async def test_a_waiting_hold_or_a_plain_eviction_holds_up_no_claim(site):
    view = await site.view()
    await site.propose(holding(hold("h", b=1)), await site.plan(evict=["b1"]))
    await site.commit(await claiming(site, "c", "a"), view=view)


async def test_of_two_proposers_with_one_view_one_evicts(site):
    await site.replace(queue("org"))
    rival = Site(site.store, await Lease(site.store, "rival", "test").acquire())
    rival.ledger = site.ledger
    view, plans = await site.view(), [await claiming(site, f"c{where}", where) for where in "ab"]
    (one,), (other,) = await asyncio.gather(
        site.propose(plans[0], view=view), rival.propose(plans[1], view=view)
    )
    assert {one.conflict, other.conflict} == {None, Conflict.EVICTIONS_UNSEEN}
    winner = plans[bool(one.conflict)]
    assert set(await site.evictions()) == {each.pod for each in winner.evictions}
    assert list(await site.holds()) == [winner.holder]
    await site.assert_balanced()
