"""A node with a hold on it is the batch scheduler's."""

import pytest

from tests.sharding.world import AGENT, BATCH, World, configs, shard


def test_it_stays_whatever_its_load_until_its_last_hold_ends():
    world = World(*"ab", configs=configs())
    world.hold("one", "a")
    world.hold("two", "a", "gone")
    world.sync(a=90, b=90)
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.hold("one")
    world.start(configs())
    world.sync()
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.hold("two")
    world.sync()
    assert world.shards == {BATCH: "", AGENT: "a b"}


@pytest.mark.parametrize("syncs_early", [True, False])
@pytest.mark.parametrize("policies", [[], [f"{AGENT}:nodes:a,b"]])
def test_it_moves_within_a_second(syncs_early, policies):
    loads = {"a": 90, "b": 90}
    world = World(*"ab", loads=loads, configs=configs(), policies=policies, syncs_early=syncs_early)
    world.hold("gang", "a")
    world.run(1)
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.hold("gang", "b")
    world.run(1)
    assert world.shards == {BATCH: "b", AGENT: "a"}


def test_it_is_not_lent_to_a_shard_that_is_short():
    world = World(*"ab", configs=configs(agent="0.7:1:true:2:9"), settle=False)
    world.hold("gang", "a")
    world.run(0)
    assert world.shards == {BATCH: "a", AGENT: "b"}
    assert "BelowMinNodes" in world.warnings(AGENT)


def test_it_comes_first_in_a_full_shard_and_only_held_nodes_overfill_one():
    world = World(*"abc", loads={"b": 90, "c": 90}, configs=configs(batch="0:0.6:false:0:1"))
    world.hold("gang", "b")
    world.run(1)
    assert world.shards[BATCH] == "b"
    world.hold("gang", "b", "c")
    world.run(1)
    assert world.shards[BATCH] == "b c"


def test_a_hold_on_the_batch_shards_own_nodes_costs_no_sync():
    world = World(*"ab", configs=[*configs(), "second:volcano:0:1:false:1:9"])
    before, due = world.shards, world.controller.next_due()
    assert before[BATCH] and before["second"]
    world.hold("gang", "a", "b")
    assert world.controller.next_due() == due
    world.sync()
    assert world.shards == before


def test_it_stays_in_a_shard_made_by_hand_or_where_there_is_no_batch_shard():
    world = World(*"ab", shard("mine", "a"), configs=configs()[1:])
    world.hold("gang", "a", "b")
    world.sync()
    assert world.shards == {"mine": "a", AGENT: "b"}
