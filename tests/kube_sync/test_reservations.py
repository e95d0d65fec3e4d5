"""The room that the ledger keeps for an agent pod until the API server has it."""

import pytest

from lahar.api.names import PLACED_AHEAD, POD_QUEUE_NAME
from lahar.api.plans import Conflict, Verdict
from lahar.store.ledger import Ledger
from tests.store.site import new_pods
from tests.support.objects import agent_pod, host_port, node, pod, queue


def ahead(name, annotations=None, **spec):
    return agent_pod(name, annotations={PLACED_AHEAD: "true"} | (annotations or {}), **spec)


async def reserve(site, name, on="a", **spec):
    """Returns the reservation's UID."""
    pods = new_pods(ahead("", **spec), **{name: on})
    assert await site.admit(pods) == [Verdict(None, "", on)]
    return pods.placements[0].uid


async def reserve_and_lapse(site, name, **spec):
    lasting, site.ledger = site.ledger, Ledger(site.store, reservation_seconds=0)
    await reserve(site, name, **spec)
    site.ledger = lasting
    await site.ledger.lapse_reservations()
    assert await site.holders() == set()


async def test_a_reservation_holds_room_and_its_name_and_is_no_pod(site):
    await site.see(pod("rival"), node("b"))
    await reserve(site, "p")
    await site.ledger.lapse_reservations()
    await site.assert_refused(await site.plan(rival="a"), Conflict.NODE_FULL, "a")
    (verdict,) = await site.admit(new_pods(ahead(""), p="b"))
    assert verdict.conflict is Conflict.POD_EXISTS
    assert await site.get("Pod", "p") is None


async def test_it_becomes_the_pods_charge_which_nothing_meant_for_it_can_end(site):
    site.ledger = Ledger(site.store, reservation_seconds=0)
    uid = await reserve(site, "p")
    await site.see(ahead("p", nodeName="a"))
    await site.ledger.release("default/p", uid)
    await site.ledger.lapse_reservations()
    assert (await site.holders(), await site.evictions()) == ({"default/p"}, {})
    assert await site.all("Reservation") == []
    await site.assert_balanced()


async def test_it_ends_when_its_pod_is_stored_with_no_node(site):
    await reserve(site, "p")
    await site.see(agent_pod("p"))
    assert await site.holders() == set()
    await site.place(p="a")


async def test_only_its_own_request_releases_it_and_no_trace_is_left(site):
    before = await site.ledger_keys()
    uid = await reserve(site, "p")
    await site.ledger.release("default/p", "another")
    assert await site.holders() == {"default/p"}
    await site.ledger.release("default/p", uid)
    assert await site.ledger_keys() == before
    await site.assert_balanced()


async def test_it_lapses_but_not_while_the_mirror_may_lag(site):
    site.ledger = Ledger(site.store, pods_per_script=1, reservation_seconds=0)
    for name in "pq":
        await reserve(site, name, cpu=0.5)
    await site.mirror.vouch(0)
    await site.ledger.lapse_reservations()
    assert await site.holders() == {"default/p", "default/q"}
    await site.mirror.vouch(600)
    await site.ledger.lapse_reservations()
    assert await site.holders() == set()
    await site.assert_balanced()


async def test_a_late_pod_stays_if_its_room_is_still_there(site):
    await reserve_and_lapse(site, "late")
    await site.see(ahead("late", nodeName="a"))
    assert await site.evictions() == {}
    await site.assert_balanced()


@pytest.mark.parametrize(
    ("spec", "rivals_node", "lost"),
    [
        ({"cpu": 1}, "a", "on the node a"),
        ({"cpu": 0.1, "container": host_port(80)}, "a", "on the node a"),
        ({"cpu": 0.1, "memory": "1Gi"}, "b", "in the queue default"),
    ],
)
async def test_a_late_pod_whose_room_was_given_away_is_evicted(site, spec, rivals_node, lost):
    await site.see(queue("default", capability={"memory": "1Gi"}), generation=2)
    await site.see(node("b"), pod("rival", **spec))
    await reserve_and_lapse(site, "late", **spec)
    await site.place(rival=rivals_node)
    await site.see(ahead("late", nodeName="a", **spec))
    cause = f"it was created so late that its room {lost} had been given away"
    assert await site.evictions() == {"default/late": cause}


@pytest.mark.parametrize(
    ("change", "lacking"),
    [
        ({"cpu": 2}, "on the node a"),
        ({"annotations": {POD_QUEUE_NAME: "small"}}, "in the queue small"),
    ],
)
async def test_a_pod_that_takes_more_than_was_reserved_is_evicted_with_no_worker(
    site, change, lacking
):
    await site.see(queue("small", capability={"cpu": "500m"}))
    await reserve(site, "p")
    await site.see(ahead("p", nodeName="a", **change))
    cause = f"admission changed it after it was placed, and it has no room {lacking}"
    assert await site.evictions() == {"default/p": cause}


async def test_a_pod_that_came_in_time_stays_though_another_scheduler_overbooks_its_node(site):
    await reserve(site, "p")
    await site.see(pod("foreign", schedulerName="default-scheduler", nodeName="a"))
    await site.see(ahead("p", nodeName="a"))
    assert await site.evictions() == {}


async def test_listing_a_lost_mirror_again_evicts_nobody(site):
    await site.mirror.vouch(0)
    await site.see(ahead("p", nodeName="a"), ahead("q", nodeName="a"))
    assert await site.evictions() == {}
