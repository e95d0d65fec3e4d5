"""Shared cards are accounted one by one, and plans that missed a change of topology go back."""

from dataclasses import replace
from random import Random

import pytest

from lahar.api.changes import Annotate, SetStatus
from lahar.api.devices.cards import Card, Grant, Inventory, Share, deck_of, overbooked
from lahar.api.devices.families import shares_of
from lahar.api.devices.gpu_share import GPU_SHARE
from lahar.api.errors import LaharError
from lahar.api.holds import Hold
from lahar.api.objects import annotations_of, version_of
from lahar.api.plans import Conflict, Verdict
from lahar.runtime.plan_messages import decode_plan, encode_plan
from lahar.store.ledger import Ledger
from lahar.v1 import binder_pb2
from tests.store.granting import cards_in, grant, granting, share
from tests.store.interruptions import commit_around
from tests.store.site import holding, new_pods
from tests.support.devices import GIVEN, MEMORY, annotated, vgpu, vgpu_node
from tests.support.hypernodes import leaf
from tests.support.objects import pod, pod_group, queue

LARGE = share("a-0", 600)
either_way = pytest.mark.parametrize("chunk", [1, 512], ids=["in-stages", "at-once"])


@pytest.fixture(autouse=True)
async def cards(site):
    """The node `a` has two cards of 1000 MB. Three pods wait for 600 each."""
    await site.create(vgpu_node("a", 1000, 1000), *(pod(name, **vgpu(600)) for name in "pqr"))


def on_card(name, given):
    return annotated(pod(name, nodeName="a", **vgpu(600)), grant("a", given).annotations)


def card_hold(name, given, **fields):
    key = f"default/{name}"
    seat = {"room": {"a": {"pods": 1}}, "seats": {key: "a"}, "shares": {key: (given,)}}
    return Hold(key, f"uid-{name}", "default", 1.0, {}, **seat, **fields)


@either_way
async def test_a_plan_that_overfills_one_card_is_refused_though_the_node_has_room(site, chunk):
    site.ledger = Ledger(site.store, chunk)
    await site.assert_refused(await granting(site, p=LARGE, q=LARGE), Conflict.CARD_FULL, "a")
    await site.commit(await granting(site, p=LARGE, q=LARGE.on("a-1")))
    assert shares_of(await site.get("Pod", "q")) == (LARGE.on("a-1"),)
    assert GIVEN not in annotations_of(await site.get("Pod", "r"))
    await site.assert_balanced()


async def test_a_card_that_is_taken_just_before_a_staged_plan_commits_refuses_it(site):
    plan = await granting(site, p=LARGE, q=LARGE.on("a-1"), r=share("a-1", 1))
    verdict = await commit_around(site, plan, 3, lambda: site.create(on_card("x", LARGE)))
    assert verdict == Verdict(Conflict.CARD_FULL, "a")
    await site.assert_balanced()


@pytest.mark.parametrize("leave", [lambda s: s.end("p"), lambda s: s.delete("Pod", "p")])
async def test_a_share_outlasts_other_writes_and_ends_with_its_pod(site, leave):
    await site.commit(await granting(site, p=LARGE))
    for kind, *parts in (SetStatus, {"phase": "Running"}), (Annotate, {"note": "b"}):
        version = version_of(await site.get("Pod", "p"))
        await site.cluster.write([kind("Pod", "default/p", *parts, version)])
        assert shares_of(await site.get("Pod", "p")) == (LARGE,)
        await site.assert_refused(await granting(site, q=LARGE), Conflict.CARD_FULL, "a")
    await leave(site)
    await site.assert_balanced()
    await site.commit(await granting(site, q=LARGE))


async def test_readers_are_told_that_more_than_the_node_is_new(site):
    plan, view = await granting(site, p=LARGE), await site.view()
    await site.commit(plan)
    ((record,),) = (each.records for each in await site.snapshot.read_log(view, ["Pod"], 0))
    assert record.as_change().update is None and shares_of(record.decode()) == (LARGE,)


async def test_a_pod_that_came_bound_counts_on_its_card_or_else_on_all(site):
    await site.create(on_card("foreign", LARGE))
    await site.assert_refused(await granting(site, p=LARGE), Conflict.CARD_FULL, "a")
    await site.create(pod("untold", nodeName="a", **vgpu(1)))
    elsewhere = await granting(site, p=LARGE.on("a-1"))
    await site.assert_refused(elsewhere, Conflict.CARD_FULL, "a")
    await site.end("untold")
    await site.commit(elsewhere)
    await site.assert_balanced()


async def test_a_queue_is_charged_what_a_percentage_comes_to(site):
    await site.replace(queue("default", capability={MEMORY: "700"}))
    await site.create(*(pod(name, **vgpu(percent=40)) for name in "xy"))
    await site.commit(await granting(site, x=share("a-0", 400)))
    second = await granting(site, y=share("a-1", 400))
    await site.assert_refused(second, Conflict.QUEUE_FULL, "default")
    await site.assert_balanced()


async def test_a_change_of_the_cards_outdates_a_view_and_a_lock_does_not(site):
    first, second = await granting(site, p=LARGE), await granting(site, q=LARGE.on("a-1"))
    view = await site.view()
    await site.replace(annotated(vgpu_node("a", 1000, 1000), {"hamivgpu": "2030-01-01T00:00:00Z"}))
    await site.commit(first, view)
    await site.replace(vgpu_node("a", 1000, 1000, sick=[1]))
    await site.assert_refused(second, Conflict.NODE_CHANGED, "a", view)


async def test_no_card_is_granted_that_the_plan_does_not_show_to_be_sound(site):
    await site.replace(vgpu_node("a", 1000, 1000, sick=[1]))
    unlisted = replace(await granting(site, p=LARGE), cards=None)
    for plan in unlisted, *[await granting(site, p=LARGE.on(card)) for card in ("a-1", "a-2")]:
        await site.assert_refused(plan, Conflict.NODE_CHANGED, "a")


async def test_a_grant_does_not_fall_back_on_another_node(site):
    await site.create(vgpu_node("b", 1000), on_card("foreign", LARGE))
    plan = await granting(site, p=LARGE)
    plan.placements[0].fallback_nodes = ["b"]
    await site.assert_refused(plan, Conflict.CARD_FULL, "a")


async def test_pods_that_are_created_with_their_grants_are_judged_each_on_its_own(site):
    like = replace(new_pods(pod("", **vgpu(600)), x="a", y="a"), cards=await cards_in(site))
    for placement in like.placements:
        placement.grant = grant("a", LARGE)
    assert await site.admit(like) == [Verdict(node="a"), Verdict(Conflict.CARD_FULL, "a")]
    assert shares_of(await site.get("Pod", "x")) == (LARGE,)
    await site.assert_balanced()


async def test_a_held_card_goes_only_to_its_holder_or_with_a_pass(site):
    await site.commit(holding(card_hold("p", LARGE)))
    await site.assert_refused(await granting(site, q=LARGE), Conflict.NODE_HELD, "a")
    await site.commit(replace(await granting(site, q=LARGE), passes=["default/p"]))
    await site.end("q")
    await site.commit(await granting(site, r=LARGE.on("a-1")))
    await site.commit(replace(await granting(site, p=LARGE), holder="default/p"))
    await site.assert_balanced()


async def test_a_hold_on_cards_needs_a_seat(site):
    with pytest.raises(LaharError, match="has shares of cards for default/p, which has no seat"):
        await site.propose(holding(replace(card_hold("p", LARGE), seats={})))


async def test_nothing_is_evicted_from_one_card_for_a_claim_on_another(site):
    await site.create(on_card("x", LARGE), on_card("y", other := LARGE.on("a-1")))

    async def claiming(victim, freed):
        claim = card_hold("p", LARGE, is_claim=True, freed_shares={"a": (freed,)})
        evictions = (await site.plan(evict=[victim])).evictions
        return holding(claim, evictions=evictions, cards=await cards_in(site))

    await site.assert_refused(await claiming("y", other), Conflict.CARD_FULL, "a")
    await site.commit(await claiming("x", LARGE))
    await site.delete("Pod", "x")
    await site.assert_refused(await granting(site, q=LARGE), Conflict.NODE_HELD, "a")


async def test_the_ledger_judges_cards_as_the_engine_does(site):
    """The Node lists none of these, as it lists no MindCluster chip."""
    random, live, met = Random(0), {}, set()
    kinds = (Card(GPU_SHARE, 8, 8, 3, 8, follows_node=tied) for tied in (False, True, True))
    inventory, pick = Inventory(("0", "1", "2"), tuple(kinds)), random.choice

    def any_share():
        amounts = (pick([0, 0, 1, 2, 5]) for _ in range(3))
        cut = pick(["", "", "", "x", "y"]), pick(["", "", "1", "2"])
        return Share(GPU_SHARE, pick("012"), 0, *amounts, *cut, is_exclusive=random.random() < 0.1)

    names = [f"s{number}" for number in range(200)]
    await site.create(*map(pod, names))
    for name in names:
        shares = tuple(any_share() for _ in range(pick([1, 1, 2])))
        plan = replace(await site.plan(**{name: "a"}), cards={"a": inventory})
        plan.placements[0].grant = Grant(shares)
        is_over = overbooked(deck_of(inventory, sum(live.values(), shares)))
        (verdict,) = await site.propose(plan)
        assert verdict.conflict is (Conflict.CARD_FULL if is_over else None), (live, shares)
        met.add(verdict.conflict)
        live |= {} if is_over else {name: shares}
        if live and random.random() < 0.35:
            del live[leaver := pick(sorted(live))]
            await site.end(leaver)
    assert len(met) == 2


async def test_a_plan_with_cards_reaches_the_binder_unchanged(site):
    plan = replace(await granting(site, p=LARGE), hold=card_hold("q", LARGE), passes=[])
    encode_plan(plan, message := binder_pb2.Plan())
    assert decode_plan(message) == plan
    message.placements[0].grant = b'{"shares": [{}]}'
    with pytest.raises(LaharError, match=r"the grant of default/p cannot be read: shares\.0"):
        decode_plan(message)


@pytest.mark.parametrize("terms", [{"networkTopology": {"mode": "hard"}}, {"subGroupPolicy": [{}]}])
@pytest.mark.parametrize(
    "change",
    [
        lambda site: site.replace(leaf("rack", "b")),
        lambda site: site.create(leaf("other", "b")),
        lambda site: site.delete("HyperNode", "rack"),
    ],
)
async def test_a_changed_hypernode_outdates_only_the_plans_that_mind_it(site, terms, change):
    groups = pod_group("near", 1, **terms), pod_group("any", 1)
    await site.create(
        leaf("rack", "a"), *groups, pod("x", "near"), pod("y", "near"), pod("z", "any")
    )
    view = await site.view()
    await site.replace(leaf("rack", "a") | {"status": {"nodeCount": 1}})
    await site.commit(await site.plan(group="near", x="a"), view)
    await change(site)
    stale = await site.plan(group="near", y="a")
    await site.assert_refused(stale, Conflict.TOPOLOGY_CHANGED, "default/near", view)
    await site.commit(await site.plan(group="any", z="a"), view)
    await site.commit(stale)
