"""The lease that replicas share."""

import asyncio

import pytest

from lahar.api.plans import Conflict
from lahar.store.errors import StoreReplacedError
from lahar.store.roster import Roster
from tests.support.objects import node, pod
from tests.support.waiting import eventually_async

FOR_EVER, BRIEFLY = 600, 0.05


@pytest.fixture
def join(store):
    async def join(member, ttl=FOR_EVER, name="schedulers"):
        roster = Roster(store, name, member, ttl)
        await roster.renew()
        return roster

    return join


async def members_seen_by(roster):
    await roster.renew()
    return roster.term.replicas.members


async def until_alone(roster):
    async def is_alone():
        return len(await members_seen_by(roster)) == 1

    await eventually_async(is_alone)


async def may_commit(site, roster):
    site.fence = roster.term.fence
    (verdict,) = await site.propose(await site.plan())
    assert verdict.conflict in (None, Conflict.FENCED)
    return not verdict.conflict


async def test_one_that_has_not_joined_owns_nothing_and_commits_nothing(site):
    roster = Roster(site.store, "schedulers", "a")
    assert not roster.term.replicas.owns("any") and not await may_commit(site, roster)


async def test_members_agree_on_the_token_and_on_whose_work_is_whose(join):
    rosters = [await join(name) for name in "cab"]
    await join("stranger", name="others")
    assert {await members_seen_by(each) for each in rosters} == {("a", "b", "c")}
    assert len({each.term.fence for each in rosters}) == 1
    for key in map(str, range(30)):
        assert sum(each.term.replicas.owns(key) for each in rosters) == 1


async def test_a_renewal_that_finds_no_change_starts_no_term(join):
    a, terms = await join("a"), []
    a.on_new_term = lambda: terms.append(a.term.replicas.members)
    await a.renew()
    b = await join("b")
    for roster in (a, b, a):
        await roster.renew()
    assert terms == [("a", "b")]


async def test_each_change_fences_the_others_until_they_have_heard_of_it(site, join):
    a = await join("a")
    b = await join("b")
    assert not await may_commit(site, a) and await may_commit(site, b)
    await a.renew()
    assert await may_commit(site, a)

    await b.leave()
    assert not await may_commit(site, a) and not await may_commit(site, b)
    assert await members_seen_by(a) == ("a",)
    assert await may_commit(site, a) and not await may_commit(site, b)


async def test_one_whose_time_has_run_out_is_expelled_and_may_join_again(site, join):
    await site.create(node("n"), pod("p"))
    a, sleeper = await join("a"), await join("sleeper", ttl=BRIEFLY)
    await until_alone(a)
    site.fence = sleeper.term.fence
    await site.assert_refused(await site.plan(p="n"), Conflict.FENCED, "schedulers")

    assert await members_seen_by(sleeper) == ("a", "sleeper")
    assert await may_commit(site, sleeper) and not await may_commit(site, a)


async def test_a_member_looks_again_when_anothers_time_is_up_and_not_only_when_its_own_is(join):
    await join("dead", ttl=0.5)
    survivor = await join("survivor")
    keeping = asyncio.create_task(survivor.keep())
    await eventually_async(lambda: survivor.term.replicas.members == ("survivor",))
    keeping.cancel()


async def test_one_that_restarts_takes_its_place_at_once_and_fences_its_former_self(site, join):
    await join("other")
    former = await join("a")
    restarted = await join("a")
    assert restarted.term.replicas.members == ("a", "other")
    assert await may_commit(site, restarted) and not await may_commit(site, former)

    await former.leave()
    assert await may_commit(site, restarted)


async def test_the_token_rises_even_after_all_have_left_and_nothing_else_is_kept(site, join):
    first = await join("a")
    await first.leave()
    assert set((await site.contents("lease:"))["schedulers"]) == {"token"}
    assert (await join("a")).term.fence.token > first.term.fence.token


async def test_a_member_of_an_earlier_epoch_is_told_so(store, join):
    roster = await join("a")
    store.epoch = "earlier"
    with pytest.raises(StoreReplacedError):
        await roster.renew()
