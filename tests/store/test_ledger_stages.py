"""A plan too large for one script, with something happening between any two of its steps."""

from dataclasses import replace
from functools import partial

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.store.errors import StoreReplacedError
from lahar.store.leases import Lease
from lahar.store.ledger import Ledger
from tests.store.interruptions import CHUNK, Interrupted, commit_around, die_before
from tests.support.objects import host_port, node, pod, pod_group, queue, required, term

WHERE = {"p0": "a", "p1": "b", "p2": "a", "p3": "b", "p4": "a"}
STEPS = ["open", "add", "add", "add", "commit", "settle", "settle", "settle"]
UNDECIDED = range(STEPS.index("commit") + 1)
DECIDED = range(len(UNDECIDED), len(STEPS))
WEB = {"app": "web"}
AVOIDS_WEB = required("podAntiAffinity", term(**WEB))


@pytest.fixture
async def plan(site):
    """It fills the node `a`, and leaves one CPU of `b`."""
    site.ledger = Ledger(site.store, CHUNK)
    await site.create(node("a", cpu=3), node("b", cpu=3), node("c"), pod_group("g", 5))
    await site.create(pod("rival"), *(pod(name, group="g", labels=WEB) for name in WHERE))
    return await site.plan(group="g", **WHERE)


async def assert_bound(site, expected):
    assert await site.bound() == expected
    await site.assert_balanced()


async def test_a_large_plan_is_bound_whole(site, plan):
    store = Interrupted(site.store, None, None)
    answer = await Ledger(store, CHUNK).commit(site.fence, await site.view(), [plan])
    assert answer == ([Verdict()], await site.view())
    assert store.steps == STEPS
    await assert_bound(site, WHERE)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (node("a", cpu=2), Verdict(Conflict.NODE_FULL, "a")),
        (node("b", cpu=3, unschedulable=True), Verdict(Conflict.NODE_CHANGED, "b")),
        (queue("default", capability={"cpu": "4"}), Verdict(Conflict.QUEUE_FULL, "default")),
        (queue("default", state="Closed"), Verdict(Conflict.QUEUE_CLOSED, "default")),
        (pod_group("g", 6), Verdict(Conflict.GROUP_CHANGED, "default/g")),
    ],
    ids=lambda value: getattr(value, "conflict", ""),
)
async def test_any_change_before_the_commit_refuses_it_all(site, plan, change, verdict):
    original = await site.get(change["kind"], change["metadata"]["name"])
    for step in UNDECIDED:
        plan = await site.plan(group="g", **WHERE)
        assert await commit_around(site, plan, step, partial(site.replace, change)) == verdict
        await assert_bound(site, {})
        await site.replace(original)


@pytest.mark.parametrize("step", UNDECIDED)
async def test_a_proposer_fenced_before_the_commit_binds_nothing(site, plan, step):
    verdict = await commit_around(site, plan, step, Lease(site.store, "proposer", "test").acquire)
    assert verdict == Verdict(Conflict.FENCED, "proposer")
    await assert_bound(site, {})


async def test_a_pod_or_a_port_may_not_come_again_in_a_later_chunk(site, plan):
    twice = replace(plan, placements=[*plan.placements, replace(plan.placements[0], node="c")])
    await site.assert_refused(twice, Conflict.POD_PLACED, "default/p0")
    await site.create(*(pod(name, container=host_port(80)) for name in ("first", "last")))
    clashing = await site.plan(first="c", **WHERE, last="c")
    await site.assert_refused(clashing, Conflict.PORT_TAKEN, "c")
    await site.place(first="c", **WHERE, last="b")
    await site.assert_balanced()


@pytest.mark.parametrize("name", ["p0", "p4"])
@pytest.mark.parametrize("step", UNDECIDED)
async def test_a_pod_deleted_before_the_commit_refuses_it_all(site, plan, step, name):
    verdict = await commit_around(site, plan, step, partial(site.delete, "Pod", name))
    assert verdict == Verdict(Conflict.POD_GONE, f"default/{name}")
    await assert_bound(site, {})


@pytest.mark.parametrize("step", DECIDED)
async def test_a_pod_replaced_after_the_commit_only_gives_its_room_back(site, plan, step):
    async def replace_it():
        await site.delete("Pod", "p4")
        await site.create(pod("p4", group="g"))

    assert await commit_around(site, plan, step, replace_it) == Verdict()
    await assert_bound(site, {name: WHERE[name] for name in WHERE if name != "p4"})


@pytest.mark.parametrize("names", [["p0"], ["p4"], list(WHERE)], ids=["first", "last", "all"])
@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_of_two_plans_for_one_pod_the_first_to_commit_wins(site, plan, step, names):
    rivals, verdicts = dict.fromkeys(names, "c"), []

    async def propose_rival():
        verdicts.extend(await site.propose(await site.plan(**rivals)))

    verdicts.append(await commit_around(site, plan, step, propose_rival))
    conflicts = [Conflict.POD_PLACED, None] if step in DECIDED else [None, Conflict.POD_PLACED]
    assert [each.conflict for each in verdicts] == conflicts
    await assert_bound(site, WHERE if step in DECIDED else rivals)


@pytest.mark.parametrize("count", [1, 3], ids=["small", "large"])
@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_of_two_plans_for_one_room_the_first_to_commit_wins(site, plan, step, count):
    rivals, verdicts = {f"r{index}": "a" for index in range(count)}, []
    await site.create(*map(pod, rivals))

    async def propose_rival():
        verdicts.extend(await site.propose(await site.plan(**rivals)))

    verdicts.append(await commit_around(site, plan, step, propose_rival))
    conflicts = [Conflict.NODE_FULL, None] if step in DECIDED else [None, Conflict.NODE_FULL]
    assert [each.conflict for each in verdicts] == conflicts
    await assert_bound(site, WHERE if step in DECIDED else rivals)


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_usage_that_rises_and_still_fits_is_kept(site, plan, step):
    assert await commit_around(site, plan, step, partial(site.place, rival="b")) == Verdict()
    await assert_bound(site, WHERE | {"rival": "b"})


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_usage_that_falls_is_kept(site, plan, step):
    await site.place(rival="b")
    assert await commit_around(site, plan, step, partial(site.delete, "Pod", "rival")) == Verdict()
    await assert_bound(site, WHERE)


@pytest.mark.parametrize("shy_one", ["rival", "p4"])
@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_anti_affinity_holds_in_both_directions(site, plan, step, shy_one):
    await site.replace(pod("rival", labels=WEB))
    await site.replace(pod(shy_one, affinity=AVOIDS_WEB))
    verdicts = []

    async def propose_rival():
        verdicts.extend(await site.propose(await site.plan(rival="b")))

    verdicts.append(await commit_around(site, plan, step, propose_rival))
    conflicts = [None, Conflict.NEIGHBOURS_CHANGED]
    assert [each.conflict for each in verdicts] == conflicts[:: -1 if step in DECIDED else 1]
    await site.assert_balanced()


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_anti_affinity_that_is_about_other_pods_refuses_neither_side(site, plan, step):
    avoids_db = required("podAntiAffinity", term(app="db"))
    await site.replace(pod("rival", labels={"app": "api"}, affinity=avoids_db))
    await site.replace(pod("p0", group="g", labels=WEB, affinity=avoids_db))
    assert await commit_around(site, plan, step, partial(site.place, rival="c")) == Verdict()
    await assert_bound(site, WHERE | {"rival": "c"})


async def test_nor_does_that_of_a_stage_that_is_committed_but_not_bound(site, plan):
    shy = {f"shy{index}": "c" for index in range(5)}
    avoids_db = required("podAntiAffinity", term(app="db"))
    await site.create(*(pod(name, affinity=avoids_db) for name in shy))
    commit_unseen = partial(die_before, site, await site.plan(**shy), DECIDED[0])

    assert await commit_around(site, plan, STEPS.index("commit"), commit_unseen) == Verdict()
    await site.ledger.settle_stages()
    await assert_bound(site, WHERE | shy)


async def test_anti_affinity_holds_against_a_stage_that_is_committed_but_not_bound(site, plan):
    shy = {f"shy{index}": "c" for index in range(5)}
    await site.create(*(pod(name, affinity=AVOIDS_WEB) for name in shy))
    commit_unseen = partial(die_before, site, await site.plan(**shy), DECIDED[0])

    verdict = await commit_around(site, plan, STEPS.index("commit"), commit_unseen)
    assert verdict.conflict is Conflict.NEIGHBOURS_CHANGED
    await site.ledger.settle_stages()
    await assert_bound(site, shy)


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_another_binder_settles_what_a_dead_one_left(site, plan, step):
    await die_before(site, plan, step)
    await site.ledger.settle_stages(abandoned_after=0)
    await assert_bound(site, WHERE if step in DECIDED else {})


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_a_plan_sent_again_after_its_binder_died_is_bound_once(site, plan, step):
    view = await site.view()
    await die_before(site, plan, step)
    await site.commit(plan, view)
    assert await site.bound() == WHERE
    assert await site.view() == view + len(WHERE)
    await site.ledger.settle_stages(abandoned_after=0)
    await site.assert_balanced()


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_a_repeat_that_overtakes_the_first_attempt_answers_for_both(site, plan, step):
    assert await commit_around(site, plan, step, partial(site.commit, plan)) == Verdict()
    await assert_bound(site, WHERE)


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_a_sweep_spares_a_stage_that_is_being_worked_on(site, plan, step):
    assert await commit_around(site, plan, step, site.ledger.settle_stages) == Verdict()
    await assert_bound(site, WHERE)


@pytest.mark.parametrize("step", UNDECIDED[1:])
async def test_a_binder_that_was_taken_for_dead_commits_nothing(site, plan, step):
    sweep = partial(site.ledger.settle_stages, abandoned_after=0)
    assert (await commit_around(site, plan, step, sweep)).conflict
    await assert_bound(site, {})


async def test_an_abandoned_stage_holds_neither_room_nor_pods(site, plan):
    await die_before(site, plan, STEPS.index("commit"))
    await site.place(rival="a", p0="c")
    await site.ledger.settle_stages()
    await assert_bound(site, {"rival": "a", "p0": "c"})


@pytest.mark.parametrize("step", range(len(STEPS)))
async def test_a_dead_binders_evictions_stand_or_fall_with_its_placements(site, plan, step):
    victims = ["v0", "v1", "v2"]
    await site.create(*(pod(name, nodeName="c") for name in victims))
    plan = await site.plan(rival="a", evict=victims, cause="why")
    await die_before(site, plan, step)
    await site.delete("Pod", "v2")
    await site.ledger.settle_stages(abandoned_after=0)

    left = ["default/v0", "default/v1"] if step in DECIDED else []
    assert ("rival" in await site.bound()) == (step in DECIDED)
    assert await site.evictions() == dict.fromkeys(left, "why")
    await site.assert_balanced()


async def test_a_binder_of_an_earlier_epoch_is_told_that_it_can_settle_nothing(site, plan):
    site.store.epoch = "earlier"
    with pytest.raises(StoreReplacedError):
        await site.ledger.settle_stages()
