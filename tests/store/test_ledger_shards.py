"""A node that a shard lets go of takes nothing more from those who have yet to hear of it."""

from functools import partial

import pytest

from lahar.api.changes import SetStatus
from lahar.api.objects import version_of
from lahar.api.plans import Conflict, Verdict
from tests.store.interruptions import commit_around
from tests.store.site import new_pods
from tests.support.objects import agent_pod, node, node_shard, pod

LET_GO = Verdict(Conflict.NODE_CHANGED, "a")


async def use(site, *nodes):
    version = version_of(await site.get("NodeShard", "batch"))
    await site.cluster.write([SetStatus("NodeShard", "batch", {"nodesInUse": nodes}, version)])


@pytest.fixture(autouse=True)
async def a_shard_of_two_nodes(site):
    await site.create(*map(node, "abc"), *map(pod, "pqr"), node_shard("batch", "a", "b"))
    await use(site, "a", "b")


async def test_only_the_node_that_was_let_go_refuses_an_older_view(site):
    view = await site.view()
    await use(site, "b", "c")
    await site.assert_refused(await site.plan(p="a"), Conflict.NODE_CHANGED, "a", view)
    assert await site.admit(new_pods(agent_pod(""), new="a"), view=view) == [LET_GO]
    await site.commit(await site.plan(q="b", r="c"), view)
    await site.place(p="a")


@pytest.mark.parametrize("step", range(4))
async def test_a_staged_plan_is_refused_until_its_commit(site, step):
    plan = await site.plan(p="a", q="b", r="b")
    assert await commit_around(site, plan, step, partial(use, site, "b")) == LET_GO
    await site.assert_balanced()


async def test_a_shard_that_is_deleted_lets_go_of_all_and_leaves_no_key(site):
    view = await site.view()
    await site.delete("Node", "b")
    await site.delete("NodeShard", "batch")
    await site.assert_refused(await site.plan(p="a"), Conflict.NODE_CHANGED, "a", view)
    assert not {"shard:batch", "node:b"} & await site.ledger_keys()
