from tests.support.objects import job, node, pod, pod_group, task
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin


def tasks_placed(cluster, work):
    placed = (each for each in cluster.pods(work) if "nodeName" in each["spec"])
    return sorted(each["metadata"]["labels"]["volcano.sh/task-spec"] for each in placed)


def test_two_gangs_that_each_need_most_of_the_cluster_run_one_after_the_other():
    cluster = Scenario(node("a", 4), node("b", 4), gang("first", 6, run_for="1m"), gang("next", 6))
    assert cluster.placed() == {"first": 6}
    cluster.advance(60)
    assert cluster.placed() == {"next": 6}


def test_a_gang_that_does_not_fit_holds_no_room():
    cluster = Scenario(node("a", 8), gang("first", 4), gang("large", 6), gang("small", 4))
    assert cluster.placed() == {"first": 4, "small": 4}


def test_pods_beyond_the_minimum_start_as_room_appears():
    cluster = Scenario(node("a", 5), job("train", task(replicas=8, minimum=4)))
    assert cluster.placed() == {"train": 5}
    cluster.apply(node("b", 2))
    assert cluster.placed() == {"train": 7}


def test_every_gangs_minimum_comes_before_any_gangs_surplus():
    config = default_but(without=["drf"])
    cluster = Scenario(node("a", 8), elastic("greedy", 8), gang("next", 4), config=config)
    assert cluster.placed() == {"greedy": 4, "next": 4}


def test_a_gang_waits_for_its_last_pod_to_be_created():
    cluster = Scenario(node("a"), pod_group("train", 3), pod("p0", "train"), pod("p1", "train"))
    assert cluster.placed() == {}
    cluster.apply(pod("p2", "train"))
    assert cluster.placed() == {"train": 3}


def test_pods_wait_for_a_pod_group_that_comes_after_them():
    cluster = Scenario(node("a"), pod("p0", "train"), pod("p1", "train"))
    assert cluster.placed() == {}
    cluster.apply(pod_group("train", 2))
    assert cluster.placed() == {"train": 2}


def test_a_gang_starts_when_its_minimum_is_lowered_to_what_fits():
    cluster = Scenario(node("a", 3), gang("train", 4))
    cluster.apply(job("train", task(replicas=4, minimum=3)))
    assert cluster.placed() == {"train": 3}


def test_surplus_workers_do_not_stand_in_for_a_task_that_does_not_fit():
    train = job("train", task("w", 4, minimum=2), task("ps", 1, gpus=1))
    cluster = Scenario(node("a"), train)
    assert cluster.placed() == {}
    cluster.apply(node("b", gpus=1))
    assert tasks_placed(cluster, "train") == ["ps", "w", "w", "w", "w"]


def test_each_tasks_minimum_is_placed_before_any_tasks_surplus():
    train = job("train", task("a", 4, minimum=1), task("z", 3, minimum=3))
    assert tasks_placed(Scenario(node("n", 4), train), "train") == ["a", "z", "z", "z"]


def test_task_minimums_that_add_up_to_more_than_the_jobs_do_not_count():
    train = job("train", task("big", 2, gpus=1), task("small", 2), minAvailable=2)
    assert tasks_placed(Scenario(node("a"), train), "train") == ["small", "small"]


def test_unlike_members_are_placed_largest_first():
    train = job("train", task("a", 2, cpu=1), task("z", 1, cpu=4))
    cluster = Scenario(node("large", 4), node("small", 2), train)
    assert cluster.nodes_of("train") == ["large", "small", "small"]


def test_a_member_that_asks_for_nothing_waits_with_its_gang():
    train = job("train", task("launcher", cpu=None), task("w", 2, cpu=8))
    cluster = Scenario(node("a"), train)
    assert cluster.placed() == {}
    cluster.apply(node("b"))
    assert cluster.placed() == {"train": 3}


def test_a_growing_gang_gets_no_new_pod_until_its_new_minimum_fits():
    cluster = Scenario(node("a", 7), gang("train", 4))
    cluster.apply(gang("train", 8))
    assert (cluster.placed(), len(cluster.pods())) == ({"train": 4}, 8)
    cluster.apply(node("b", 1))
    assert cluster.placed() == {"train": 8}


def test_a_growing_jobs_pods_never_come_before_its_new_minimum():
    cluster = Scenario(node("a", 7), gang("train", 4))
    cluster.history.clear()
    cluster.apply(gang("train", 8))
    first = next(change for change in cluster.history if change.kind in ("Pod", "PodGroup"))
    assert (first.kind, first.object["spec"].get("minMember")) == ("PodGroup", 8)


def test_with_job_order_switched_off_an_older_gangs_surplus_comes_first():
    config = default_but(plugin("gang", enableJobOrder=False), without=["drf"])
    cluster = Scenario(node("a", 8), elastic("greedy", 8), gang("next", 4), config=config)
    assert cluster.placed() == {"greedy": 8}


def test_a_large_member_leaves_the_only_node_that_a_smaller_one_may_use():
    train = job("train", task("ps", cpu=4, nodeSelector={"disk": "ssd"}), task("w", cpu=8))
    cluster = Scenario(node("a", labels={"disk": "ssd"}), node("b"), train)
    assert cluster.nodes_of("train") == ["a", "b"]


def test_a_job_that_names_its_node_still_waits_for_room_there():
    cluster = Scenario(node("a"), node("b", 2), gang("large", 3, nodeName="b"))
    cluster.apply(gang("small", 2, nodeName="b"))
    assert cluster.placed() == {"small": 2}
    assert set(cluster.nodes_of("small")) == {"b"}


def test_a_gang_that_the_greedy_search_cannot_pack_is_told_so():
    train = job("train", task("x", cpu=5), task("y", cpu=5))
    why = Scenario(node("n", 8), node("m", 4), train).why("train")
    assert why.reason == "DoesNotFitCluster"
    assert "finds no way to pack them together" in why.message
