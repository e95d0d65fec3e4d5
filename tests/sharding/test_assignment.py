"""Which shard gets which node."""

import pytest

from tests.sharding.world import AGENT, BATCH, WARM, World, configs, node
from tests.support.objects import pod

DOWN = [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]


def test_nodes_go_by_their_cpu_requests():
    world = World(*"abcde", loads={"b": 60, "c": 70, "d": 100, "e": 250})
    assert world.shards == {BATCH: "a b", AGENT: "c d e"}
    assert world.summary.warnings == {}


def test_only_placed_pods_that_have_not_ended_count():
    world = World("a", pod("waiting", cpu=90), configs=configs())
    world.apply(pod("one", cpu=40, nodeName="a"), pod("two", cpu=40, nodeName="a"))
    world.set_status("Pod", "default/one", phase="Running")
    world.sync()
    assert world.shards[AGENT] == "a"
    world.set_status("Pod", "default/one", phase="Succeeded")
    world.delete("Pod", "default/one")
    world.apply(pod("three", cpu=25, nodeName="a"))
    world.sync()
    assert world.shards[AGENT] == "a"
    world.delete("Pod", "default/two")
    world.sync()
    assert world.shards[BATCH] == "a"


def test_a_node_between_the_ranges_goes_to_the_nearest_or_stays_where_it_is():
    world = World(*"ab", loads={"a": 62, "b": 68}, configs=configs())
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.sync(a=69, b=61)
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.sync(a=70, b=60)
    assert world.shards == {BATCH: "b", AGENT: "a"}


def test_a_node_near_a_common_threshold_does_not_flap():
    world = World("a", loads={"a": 59}, configs=configs(agent="0.6:1:true:0:100"))
    for load, owner in (
        (61, BATCH),
        (65, BATCH),
        (66, AGENT),
        (59, AGENT),
        (55, AGENT),
        (54, BATCH),
    ):
        world.sync(a=load)
        assert world.shards[owner] == "a", load


def test_max_nodes_holds_over_the_whole_cluster_and_the_rest_are_warned_of():
    world = World(*(f"n{index:03}" for index in range(260)))
    assert world.summary.desired == {BATCH: 100, AGENT: 2}
    assert world.summary.unassigned == 158
    assert world.warnings(BATCH) == {
        "NodesUnassigned": "no shard has 158 nodes (n102, n103, n104, ...), "
        "as this one is at max_nodes, 100; raise it"
    }
    assert world.events() == {(BATCH, "NodesUnassigned")}

    world.start(configs(batch="0:0.6:false:2:1000"))
    assert (world.summary.unassigned, world.warnings(BATCH)) == (0, {})


def test_the_busiest_get_in_and_no_load_moves_the_cut_off():
    world = World(*"abc", loads={"b": 20, "c": 10}, configs=configs(batch="0:0.6:false:0:2"))
    assert world.shards[BATCH] == "b c"
    world.sync(a=55, c=0)
    assert world.shards[BATCH] == "b c"


def test_a_node_stays_in_its_shard_while_the_one_that_wants_it_is_full():
    limits = configs("0:0.6:false:0:1", "0.7:1:true:0:1")
    world = World(*"abc", loads={"b": 90}, configs=limits)
    world.sync(b=0)
    assert world.shards == {BATCH: "a", AGENT: "b"}
    world.sync(c=90)
    assert world.shards == {BATCH: "a", AGENT: "c"}


def test_warm_up_nodes_come_first_where_preferred_and_else_last():
    nodes = node("a", labels=WARM), "b", "c", node("d", labels=WARM)
    limits = configs("0:0.6:false:0:1", "0.7:1:true:0:1")
    world = World(*nodes, loads={"a": 50, "c": 99, "d": 70}, configs=limits)
    assert world.shards == {BATCH: "b", AGENT: "d"}


def test_min_nodes_takes_the_nearest_nodes_that_another_shard_can_spare():
    world = World(*"abcde", loads={"b": 30, "d": 50, "e": 10})
    assert world.shards == {BATCH: "a c e", AGENT: "b d"}


def test_min_nodes_takes_unassigned_nodes_first():
    limits = configs("0:0.6:false:0:2", "0.7:1:true:1:9")
    world = World(*"abcd", loads={"a": 50, "b": 40, "d": 10}, configs=limits)
    assert world.shards == {BATCH: "a b", AGENT: "d"}


def test_nodes_taken_for_min_nodes_stay_until_others_are_in_range():
    world = World(*"abcde")
    assert world.shards[AGENT] == "a b"
    world.sync(d=55, e=60)
    assert world.shards[AGENT] == "a b"
    world.sync(e=80)
    assert world.shards[AGENT] == "a e"
    world.sync(e=0)
    assert world.shards[AGENT] == "a e"


def test_agents_borrow_warm_up_nodes_first_and_gpu_or_tainted_nodes_last():
    tainted = node("b", taints=[{"key": "control-plane", "effect": "NoSchedule"}])
    world = World(node("a", gpus=8), tainted, *"cde", loads={"a": 50, "b": 50})
    assert world.shards[AGENT] == "c d"
    world.apply(node("e", labels=WARM))
    world.run(1)
    assert world.shards[AGENT] == "c e"


def test_a_full_batch_shard_keeps_its_room_for_gpu_nodes():
    world = World("a", node("b", gpus=8), configs=configs(batch="0:0.6:false:0:1"))
    assert world.shards[BATCH] == "b"


@pytest.mark.parametrize("fault", [{"unschedulable": True}, {"taints": DOWN}, {"cpu": None}])
def test_a_node_that_takes_no_pods_has_a_shard_but_counts_for_no_minimum(fault):
    world = World(*"abcde")
    world.apply(node("a", **fault))
    world.run(1)
    assert world.shards == {BATCH: "a d e", AGENT: "b c"}


def test_a_cluster_that_is_too_small_is_warned_of_and_its_load_moves_nothing():
    world = World(*"abc")
    assert world.shards == {BATCH: "b c", AGENT: "a"}
    assert (
        "has 1 node that can take pods, and min_nodes is 2"
        in world.warnings(AGENT)["BelowMinNodes"]
    )
    world.sync(b=90, c=90)
    assert world.shards == {BATCH: "b c", AGENT: "a"}
    world.apply(node("d"))
    world.run(1)
    assert world.summary.warnings == {}


@pytest.mark.parametrize("policy", ["nodes:c,d", "selector:pool in (x,y),!spot"])
def test_a_fixed_set_is_kept_whatever_the_load_and_lends_nothing(policy):
    fixed = node("c", labels={"pool": "x"}), node("d", labels={"pool": "y"})
    limits = configs("0:0.6:false:3:9", "0.7:1:true:0:9")
    world = World(*"ab", *fixed, loads={"a": 99}, configs=limits, policies=[f"{AGENT}:{policy}"])
    assert world.shards == {BATCH: "a b", AGENT: "c d"}
    assert list(world.warnings(BATCH)) == ["BelowMinNodes"]


def test_nodes_outside_all_fixed_sets_and_names_of_no_node_are_warned_of():
    world = World(*"abc", configs=configs(), policies=[f"{BATCH}:nodes:a,{AGENT}:nodes:b,typo"])
    assert world.shards == {BATCH: "a", AGENT: "b"}
    assert "1 node (c), which no policy takes" in world.warnings(BATCH)["NodesUnassigned"]
    assert "1 node (typo)" in world.warnings(AGENT)["NodesNotFound"]
