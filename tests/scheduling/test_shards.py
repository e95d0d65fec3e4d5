"""A scheduler's side of node shards: the three modes, and the hand-over."""

import pytest

from lahar.api.changes import SetStatus
from lahar.api.objects import version_of
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.shards import Sharding, ShardingMode
from tests.scheduling.replica_set import replicated
from tests.support.objects import agent_pod, node, node_shard, pod
from tests.support.scenario import Scenario, gang

NODES = [node(name, cpu=1) for name in "abc"]


def batch(mode, *objects):
    """Three replicas, of which one speaks for the shard."""
    return replicated(*NODES, *objects, sharding=Sharding(ShardingMode(mode), "own"))[0], pod


def agents(mode, *objects):
    cluster = Scenario()
    sharding = Sharding(ShardingMode(mode), "own")
    cluster.world.agents = AgentScheduler(load_agent_config(), sharding=sharding)
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(*NODES, *objects)
    return cluster, agent_pod


both = pytest.mark.parametrize("scheduler", [batch, agents])


def lists_of(cluster, name="own"):
    status = cluster.get("NodeShard", name).get("status", {})
    return status.get("nodesInUse", []), status.get("nodesToAdd", [])


def set_in_use(cluster, name, *nodes):
    version = version_of(cluster.get("NodeShard", name))
    cluster.write(SetStatus("NodeShard", name, {"nodesInUse": list(nodes)}, version))


def place(cluster, make, count):
    for number in range(count):
        cluster.apply(make(f"p{number}"))
    return [cluster.nodes_of(f"p{number}") for number in range(count)]


@both
@pytest.mark.parametrize(
    ("mode", "nodes"),
    [("none", [["a"], ["b"]]), ("soft", [["c"], ["a"]]), ("hard", [["c"], []])],
)
def test_the_modes(scheduler, mode, nodes):
    cluster, make = scheduler(mode, node_shard("own", "c"))
    assert place(cluster, make, 2) == nodes
    assert lists_of(cluster) == ([] if mode == "none" else ["c"], [])


@both
def test_a_node_is_used_only_once_its_old_owner_has_let_go(scheduler):
    cluster, make = scheduler("hard", node_shard("other"))
    set_in_use(cluster, "other", "a")
    cluster.apply(node_shard("own", "a"))
    assert (place(cluster, make, 1), lists_of(cluster)) == ([[]], ([], ["a"]))

    set_in_use(cluster, "other")
    assert (cluster.nodes_of("p0"), lists_of(cluster)) == (["a"], (["a"], []))


@both
def test_a_node_that_is_no_longer_desired_is_let_go_and_its_pods_stay(scheduler):
    cluster, make = scheduler("hard", node_shard("own", "a", "b"))
    cluster.apply(make("stays"))
    cluster.apply(node_shard("own", "c"))
    assert (place(cluster, make, 2), lists_of(cluster)) == ([["c"], []], (["c"], []))
    assert cluster.nodes_of("stays") == ["a"]


@pytest.mark.parametrize(("other", "kept"), [("earlier", []), ("younger", ["a"])])
def test_of_two_shards_that_took_a_node_at_once_the_first_by_name_keeps_it(other, kept):
    cluster, _ = batch("hard", node_shard("own", "a"), node_shard(other, "a"))
    set_in_use(cluster, other, "a")
    assert lists_of(cluster)[0] == kept


@both
def test_a_scheduler_that_no_longer_shards_holds_up_no_hand_over(scheduler):
    cluster, _ = scheduler("none", node_shard("own", "a"))
    set_in_use(cluster, "own", "a")
    assert lists_of(cluster) == ([], [])


def test_the_reason_names_the_shard_and_says_if_there_is_none():
    cluster, _ = batch("hard", gang("job", 2))
    told = cluster.conditions("job")["Unschedulable"]["message"]
    assert "3 nodes: outside the shard own, which does not exist" in told

    cluster.apply(node_shard("own", "a"))
    assert (
        "(2 nodes: outside the shard own)" in cluster.conditions("job")["Unschedulable"]["message"]
    )
    cluster.apply(node_shard("own", "a", "b"))
    assert cluster.placed() == {"job": 2}
