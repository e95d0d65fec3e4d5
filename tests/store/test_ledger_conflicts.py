"""What a plan must pass. `assert_refused` also holds that nothing at all was written."""

from dataclasses import replace

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.store.leases import Lease
from lahar.store.ledger import Ledger
from tests.support.objects import node, pod, pod_group, queue

TAINT = {"key": "broken", "effect": "NoSchedule"}


@pytest.fixture(autouse=True)
async def two_nodes_and_a_gang(site):
    members = [pod(name, group="g") for name in "pq"]
    await site.create(node("a", cpu=2), node("b", cpu=2), pod_group("g", 2), *members, pod("lone"))


@pytest.fixture
async def gang(site, two_nodes_and_a_gang):
    return await site.plan(group="g", p="a", q="b")


async def test_a_gang_is_bound_in_one_entry_of_the_log(site, gang):
    view = await site.view()
    verdicts, revision = await site.ledger.commit(site.fence, view, [gang])

    (entry,) = await site.snapshot.read_log(view, ["Pod"], wait=0)
    assert [each.decode()["spec"]["nodeName"] for each in entry.records] == ["a", "b"]
    assert (verdicts, revision) == ([Verdict()], entry.revision)
    await site.assert_balanced()


async def test_a_proposer_whose_lease_has_passed_on_is_fenced(site, gang):
    lease = Lease(site.store, "proposer", "successor")
    await lease.release(site.fence)
    await lease.acquire()
    await site.assert_refused(gang, Conflict.FENCED, "proposer")


@pytest.mark.parametrize("forged", [{"epoch": "earlier"}, {"lease": "", "token": 0}])
async def test_a_proposer_of_another_epoch_or_without_a_lease_is_fenced(site, gang, forged):
    site.fence = replace(site.fence, **forged)
    await site.assert_refused(gang, Conflict.FENCED, site.fence.lease)


async def test_a_group_with_a_new_spec_refuses(site, gang):
    await site.replace(pod_group("g", 3))
    await site.assert_refused(gang, Conflict.GROUP_CHANGED, "default/g")


async def test_a_group_with_only_a_new_status_commits(site, gang):
    await site.replace(pod_group("g", 2) | {"status": {"phase": "Inqueue"}})
    await site.commit(gang)


@pytest.mark.parametrize(
    ("obj", "conflict"),
    [(pod_group("g", 2), Conflict.GROUP_CHANGED), (pod("q", group="g"), Conflict.POD_GONE)],
    ids=["group", "pod"],
)
async def test_what_was_deleted_refuses_and_so_does_its_namesake(site, gang, obj, conflict):
    name = obj["metadata"]["name"]
    await site.delete(obj["kind"], name)
    await site.assert_refused(gang, conflict, f"default/{name}")
    await site.create(obj)
    await site.assert_refused(gang, conflict, f"default/{name}")


async def test_a_pod_that_ended_unplaced_is_gone(site, gang):
    await site.end("q", "Failed")
    await site.assert_refused(gang, Conflict.POD_GONE, "default/q")


async def test_a_pod_is_never_placed_twice(site, gang):
    await site.place(q="a")
    await site.assert_refused(gang, Conflict.POD_PLACED, "default/q")


async def test_nor_twice_in_one_plan(site, gang):
    gang.placements.append(replace(gang.placements[0], node="b"))
    await site.assert_refused(gang, Conflict.POD_PLACED, "default/p")


async def test_a_closed_or_deleted_queue_refuses(site, gang):
    await site.replace(queue("default", state="Closed"))
    await site.assert_refused(gang, Conflict.QUEUE_CLOSED, "default")
    await site.replace(queue("default"))
    await site.place(lone="a")
    await site.delete("Queue", "default")
    await site.assert_refused(gang, Conflict.QUEUE_CLOSED, "default")


async def test_a_queue_with_room_for_half_of_a_gang_takes_none_of_it(site, gang):
    await site.replace(queue("default", capability={"cpu": "1999m"}))
    await site.assert_refused(gang, Conflict.QUEUE_FULL, "default")


async def test_one_full_node_refuses_the_whole_gang(site, gang):
    view = await site.view()
    await site.create(pod("squatter", cpu="1001m", nodeName="b"))
    await site.assert_refused(gang, Conflict.NODE_FULL, "b", view)


async def test_the_pods_of_one_plan_count_against_each_other(site):
    await site.assert_refused(await site.plan(p="a", q="a", lone="a"), Conflict.NODE_FULL, "a")


@pytest.mark.parametrize("lacking", [node("c", pods=0, gpus=1), node("c")], ids=["slot", "gpu"])
async def test_a_node_without_a_slot_or_a_resource_is_full(site, lacking):
    await site.create(lacking, pod("trainer", gpus=1))
    await site.assert_refused(await site.plan(trainer="c"), Conflict.NODE_FULL, "c")


async def test_usage_that_moved_but_still_fits_commits(site, gang):
    view = await site.view()
    await site.place(lone="b")
    await site.commit(gang, view)
    assert await site.bound() == {"p": "a", "q": "b", "lone": "b"}
    await site.assert_balanced()


async def test_a_node_that_shrank_is_judged_by_its_sums(site, gang):
    view = await site.view()
    await site.replace(node("b", cpu="999m"))
    await site.assert_refused(gang, Conflict.NODE_FULL, "b", view)
    await site.replace(node("b", cpu=1))
    await site.commit(gang, view)


@pytest.mark.parametrize(
    "change", [{"labels": {"zone": "z"}}, {"taints": [TAINT]}, {"unschedulable": True}], ids=str
)
async def test_a_change_of_constraints_refuses_a_view_from_before_it(site, gang, change):
    view = await site.view()
    await site.replace(node("b", cpu=2, **change))
    await site.assert_refused(gang, Conflict.NODE_CHANGED, "b", view)
    await site.commit(gang, view + 1)


async def test_a_node_that_was_deleted_refuses_and_so_does_its_namesake(site, gang):
    view = await site.view()
    await site.delete("Node", "b")
    await site.assert_refused(gang, Conflict.NODE_CHANGED, "b")
    await site.create(node("b", cpu=2))
    await site.assert_refused(gang, Conflict.NODE_CHANGED, "b", view)


async def test_a_refused_plan_does_not_hold_up_the_rest_of_its_proposal(site):
    plans = [await site.plan(p="a"), await site.plan(q="gone"), await site.plan(lone="a")]
    verdicts = await site.propose(*plans)
    assert [each.conflict for each in verdicts] == [None, Conflict.NODE_CHANGED, None]
    assert await site.bound() == {"p": "a", "lone": "a"}
    await site.assert_balanced()


@pytest.mark.parametrize("pods_per_script", [1, 2, 512])
@pytest.mark.parametrize("extras", [{"r": "a"}, {"r": "a", "s": "a"}], ids=["one", "two"])
async def test_a_gangs_extra_pods_fall_with_its_minimum(site, pods_per_script, extras):
    site.ledger = Ledger(site.store, pods_per_script)
    await site.create(*(pod(name, group="g") for name in extras))
    minimum = await site.plan(group="g", p="a", q="gone")
    plans = [minimum, await site.plan(lone="b"), await site.plan(group="g", **extras)]

    verdicts = await site.propose(*plans)
    assert verdicts[2] == Verdict(Conflict.GROUP_CHANGED, "default/g")
    assert await site.bound() == {"lone": "b"}


async def test_a_lone_pod_takes_the_first_fallback_that_fits(site):
    await site.create(node("c"), node("d"), pod("squatter", cpu=2, nodeName="a"))
    assert await site.place(lone=["a", "gone", "c", "d"]) == Verdict(node="c")
    assert (await site.bound())["lone"] == "c"
    await site.assert_balanced()


async def test_with_no_fallback_left_the_first_choice_gives_the_reason(site):
    await site.create(pod("squatter", cpu=2, nodeName="a"))
    await site.assert_refused(await site.plan(lone=["a", "gone"]), Conflict.NODE_FULL, "a")


async def test_a_gang_has_no_fallbacks(site):
    await site.create(pod("squatter", cpu=2, nodeName="a"))
    await site.assert_refused(await site.plan(p=["a", "b"], q="b"), Conflict.NODE_FULL, "a")


async def test_a_repeat_gets_the_same_answer_and_writes_nothing(site, gang):
    moved = await site.plan(lone=["gone", "b"])
    first = await site.propose(gang, moved)
    await site.end("p")
    await Lease(site.store, "proposer", "test").acquire()

    before = await site.contents()
    assert await site.propose(gang, moved) == first == [Verdict(), Verdict(node="b")]
    assert await site.contents() == before


async def test_a_refused_plan_may_be_sent_again(site, gang):
    await site.create(pod("squatter", cpu=2, nodeName="a"))
    await site.assert_refused(gang, Conflict.NODE_FULL, "a")
    await site.end("squatter")
    await site.commit(gang)


async def test_an_error_in_one_plans_check_spares_the_plans_around_it(site, gang):
    too_many_for_lua = {f"example.com/r{index}": "1" for index in range(4100)}
    await site.create(pod("odd", container={"resources": {"limits": too_many_for_lua}}))
    plans = [gang, await site.plan(odd="a"), await site.plan(lone="b")]
    view = await site.view()
    verdicts, _ = await site.ledger.commit(site.fence, view, plans)

    assert [verdict.conflict for verdict in verdicts] == [None, Conflict.CHECK_FAILED, None]
    (entry,) = await site.snapshot.read_log(view, ["Pod"], wait=0)
    assert [record.key for record in entry.records] == ["default/p", "default/q", "default/lone"]
    await site.assert_balanced()
