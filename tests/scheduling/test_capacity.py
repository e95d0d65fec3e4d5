"""The plugin capacity and the queue tree, with no eviction."""

import pytest

from lahar.api.changes import Create, Replace
from lahar.api.objects import version_of
from tests.support.objects import agent_pod, job, node, queue, task
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin

FLAT = default_but(plugin("capacity"), without=["proportion"])
TREE = default_but(plugin("capacity", enableHierarchy=True), without=["proportion"])
UNDER_EVERY_CONFIG = pytest.mark.parametrize(
    "config", [None, FLAT, TREE], ids=["default", "flat", "tree"]
)
GPU, FPGA = "nvidia.com/gpu", "example.com/fpga"


def team(name, parent="root", priority=0, **amounts):
    """A bare number is of CPUs."""
    spec = {
        field: {
            k: str(v) for k, v in (given if isinstance(given, dict) else {"cpu": given}).items()
        }
        for field, given in amounts.items()
    }
    if "guarantee" in spec:
        spec["guarantee"] = {"resource": spec["guarantee"]}
    return queue(name, parent=parent, priority=priority, **spec)


def greedy(name, size=24, **request):
    return elastic(name, size, name, **request)


def shared_out(cpus, *queues, wanting, config=TREE):
    """All wait before the room comes."""
    cluster = Scenario(*queues, *map(greedy, wanting), config=config)
    cluster.apply(node("n", cpus))
    return cluster.placed()


def overwrite(cluster, obj):
    cluster.write(Replace(obj, version_of(cluster.get("Queue", obj["metadata"]["name"]))))


def allocated(cluster, name):
    return cluster.get("Queue", name)["status"].get("allocated", {}).get("cpu")


def test_a_queue_borrows_idle_room_up_to_its_capability():
    queues = team("a", deserved=2, capability=9), team("idle", deserved=10)
    assert shared_out(12, *queues, wanting="a", config=FLAT) == {"a": 9}


def test_room_goes_by_deserved_shares_and_so_does_what_is_left_over():
    queues = team("a", deserved=6), team("b", deserved=2)
    assert shared_out(8, *queues, wanting="ab", config=FLAT) == {"a": 6, "b": 2}
    assert shared_out(16, *queues, wanting="ab", config=FLAT) == {"a": 12, "b": 4}


def test_what_a_borrower_frees_goes_to_the_queue_that_is_owed_it():
    borrowers = [gang(f"a{n}", 2, "a", run_for=f"{n + 1}m") for n in range(6)]
    queues = team("a", deserved=4), team("b", deserved=4)
    cluster = Scenario(*queues, node("n", 8), *borrowers, config=FLAT)
    cluster.apply(greedy("b"))
    assert "b" not in cluster.placed()

    cluster.advance(121)

    assert cluster.placed() == {"a2": 2, "a3": 2, "b": 4}


def test_a_branch_shares_as_one_however_many_queues_it_has():
    queues = [team("x", deserved=6), team("y", deserved=6), team("d", "y", deserved=6)]
    queues += [team(name, "x", deserved=1) for name in "abc"]
    assert shared_out(12, *queues, wanting="abcd") == {"a": 2, "b": 2, "c": 2, "d": 6}
    assert shared_out(9, *queues, wanting="abcd", config=FLAT) == {"a": 1, "b": 1, "c": 1, "d": 6}


def test_a_queue_gets_its_idle_siblings_share_before_another_branch_does():
    queues = team("x", deserved=8), team("a", "x", deserved=2), team("idle", "x", deserved=6)
    assert shared_out(12, *queues, team("b", deserved=4), wanting="ab") == {"a": 8, "b": 4}


def test_priority_goes_before_shares_across_the_whole_tree():
    queues = team("x", deserved=2), team("a", "x", priority=5, deserved=1, capability=7)
    others = team("y", deserved=6), team("b", "y", deserved=6)
    assert shared_out(8, *queues, *others, wanting="ab") == {"a": 7, "b": 1}


@UNDER_EVERY_CONFIG
def test_a_capability_binds_all_that_is_below_it(config):
    queues = team("org", capability=6), team("dept", "org"), team("a", "dept"), team("b", "org")
    cluster = Scenario(*queues, node("n", 16), gang("first", 4, "a"), config=config)
    cluster.apply(gang("second", 3, "b"), gang("huge", 7, "a"))

    assert cluster.placed() == {"first": 4}
    assert [allocated(cluster, name) for name in ("org", "dept", "a")] == ["4"] * 3
    message = cluster.why("second").message
    assert "the queue org, which is above b, would reach cpu 7, and its capability is 6" in message
    assert cluster.why("huge").reason == "ExceedsCapability"
    cluster.delete("Job", "first")
    assert cluster.placed() == {"second": 3}
    cluster.apply(team("org", capability=10))
    assert cluster.placed() == {"second": 3, "huge": 7}


@UNDER_EVERY_CONFIG
def test_agent_pods_and_gangs_share_an_ancestors_capability(config):
    queues = team("org", capability=3), team("a", "org"), team("b", "org")
    cluster = Scenario(*queues, node("n", 16), gang("train", 2, "a"), config=config)
    for name in ("one", "two"):
        cluster.apply(agent_pod(name, annotations={"volcano.sh/queue-name": "b"}))

    assert cluster.placed() == {"train": 2, "one": 1}
    assert "the queue org" in cluster.why("two").message
    cluster.delete("Job", "train")
    cluster.apply(gang("next", 2, "a"))
    cluster.advance(10)
    assert cluster.placed() == {"one": 1, "two": 1}


@UNDER_EVERY_CONFIG
def test_a_parents_guarantee_is_kept_free_of_outsiders_and_open_to_its_children(config):
    queues = team("org", guarantee=6), team("a", "org", guarantee=2), team("b", "org"), team("c")
    cluster = Scenario(*queues, node("n", 10), config=config)

    cluster.apply(greedy("c"))
    assert cluster.placed() == {"c": 4}
    cluster.apply(greedy("b"))
    assert cluster.placed() == {"c": 4, "b": 4}
    cluster.apply(greedy("a"))
    assert cluster.placed() == {"c": 4, "b": 4, "a": 2}


def test_a_guarantee_holds_under_a_parent_that_names_none():
    queues = team("org"), team("a", "org", guarantee=3), team("c")
    assert shared_out(10, *queues, wanting="c") == {"c": 7}


def test_a_capability_of_zero_allows_none_and_one_left_out_allows_any():
    queues = team("org", capability={GPU: 0}), team("a", "org"), team("b", capability={"cpu": 4})
    work = gang("denied", 1, "a", gpus=1), gang("cpus", 2, "a"), gang("allowed", 1, "b", gpus=8)
    cluster = Scenario(*queues, node("n", gpus=16), *work, config=TREE)
    assert cluster.placed() == {"cpus": 2, "allowed": 1}
    assert cluster.why("denied").reason == "ExceedsCapability"


@pytest.mark.parametrize("nothing", [{"deserved": 0}, {}], ids=["zero", "unset"])
def test_a_queue_that_deserves_nothing_only_borrows(nothing):
    queues = team("a", **nothing), team("b", deserved=8)
    assert shared_out(8, *queues, wanting="ab") == {"b": 8}
    assert shared_out(8, *queues, wanting="a") == {"a": 8}


def test_a_resource_that_a_queue_does_not_name_is_no_part_of_its_share():
    queues = team("a", deserved={GPU: 4}), team("b", deserved={GPU: 4})
    cluster = Scenario(*queues, node("n", 32), gang("cpus", 16, "a"), config=TREE)
    cluster.apply(*(greedy(name, cpu=None, gpus=1) for name in "ab"))
    cluster.apply(node("m", gpus=8))
    assert cluster.placed() == {"cpus": 16, "a": 4, "b": 4}


def test_any_resource_can_be_shared_limited_and_guaranteed():
    asking = {"container": {"resources": {"limits": {FPGA: "1"}}}}
    cluster = Scenario(
        team("org", capability={FPGA: 8}, deserved={FPGA: 8}),
        team("a", "org", deserved={FPGA: 6}),
        team("b", "org", deserved={FPGA: 2}),
        team("c"),
        team("idle", guarantee={FPGA: 3}),
        *(job(name, task("w", 12, 1, **asking), queue=name) for name in "abc"),
        config=TREE,
    )
    cluster.apply(node("n", extra={FPGA: 12}))
    assert cluster.placed() == {"a": 6, "b": 2, "c": 1}


@UNDER_EVERY_CONFIG
def test_a_queue_takes_what_it_runs_to_its_new_parent(config):
    parents = team("x", capability=4), team("y", capability=5)
    queues = team("mover", "x"), team("a", "x"), team("b", "y")
    cluster = Scenario(*parents, *queues, node("n", 16), gang("mover", 4, "mover"), config=config)
    cluster.apply(greedy("a"))
    assert cluster.placed() == {"mover": 4}

    cluster.apply(team("mover", "y"))
    cluster.apply(greedy("b"))

    assert cluster.placed() == {"mover": 4, "a": 4, "b": 1}
    assert (allocated(cluster, "x"), allocated(cluster, "y")) == ("4", "5")
    cluster.delete("Job", "mover")
    assert cluster.placed() == {"a": 4, "b": 5}


def test_a_parent_that_loses_its_last_child_is_charged_nothing():
    cluster = Scenario(team("x"), team("a", "x"), node("n"), gang("a", 4, "a"), config=TREE)
    cluster.apply(team("a"))
    assert (allocated(cluster, "x"), allocated(cluster, "a")) == (None, "4")


def test_a_move_past_a_capability_stops_nothing_that_runs_and_starts_nothing_more():
    queues = team("small", capability=2), team("b", "small"), team("a")
    cluster = Scenario(*queues, node("n"), gang("a", 4, "a"), config=TREE)
    cluster.apply(team("a", "small"))
    cluster.apply(gang("b", 1, "b"))
    assert cluster.placed() == {"a": 4}
    assert "4 in use" in cluster.why("b").message


@UNDER_EVERY_CONFIG
@pytest.mark.parametrize(
    ("spoilt", "cause"),
    [
        (team("dept", "org", guarantee=1), "adds up to cpu 2, and its own guarantee is 1"),
        (team("dept", "org", deserved=1), "adds up to cpu 2, and its own deserved is 1"),
        (team("dept", "gone"), "the parent of the queue dept, gone, does not exist"),
        (team("dept", "a"), "make a cycle"),
    ],
    ids=["guarantee", "deserved", "orphan", "cycle"],
)
def test_only_a_spoilt_subtree_waits_and_it_says_why_until_it_is_mended(config, spoilt, cause):
    sound = team("dept", "org")
    queues = team("org"), sound, team("a", "dept", guarantee=2, deserved=2), team("b", "org")
    cluster = Scenario(*queues, node("n", 16), gang("early", 1, "a"), config=config)
    late = cluster.admit(gang("inside", 1, "a"), gang("beside", 1, "b"), gang("outside"))

    overwrite(cluster, spoilt)
    cluster.write(*late)

    assert cluster.placed() == {"early": 1, "beside": 1, "outside": 1}
    assert cause in cluster.why("inside").message
    assert cause in cluster.conditions("inside")["Unschedulable"]["message"]
    cluster.apply(sound)
    assert "inside" in cluster.placed()


@UNDER_EVERY_CONFIG
def test_a_spoilt_subtrees_guarantees_keep_nobody_else_waiting(config):
    queues = team("org", guarantee=2), team("a", "org", guarantee=2)
    cluster = Scenario(*queues, node("n", 8), config=config)
    overwrite(cluster, team("a", "org", guarantee=200))
    cluster.apply(gang("outside", 6))
    assert cluster.placed() == {"outside": 6}


def test_an_agent_pod_waits_in_a_spoilt_subtree():
    cluster = Scenario(node("n"), config=TREE)
    cluster.write(Create(team("a", "gone")))
    cluster.apply(agent_pod("p", annotations={"volcano.sh/queue-name": "a"}))
    assert "gone, does not exist" in cluster.why("p").message
    cluster.apply(team("gone"))
    cluster.advance(10)
    assert cluster.placed() == {"p": 1}


def test_a_chain_far_too_deep_does_not_stop_the_scheduler():
    cluster = Scenario(node("n"), config=TREE)
    cluster.write(*(Create(team(f"q{n}", f"q{n - 1}" if n else "root")) for n in range(400)))
    cluster.apply(gang("outside"))
    assert cluster.placed() == {"outside": 1}
