"""proportion, and the capability that holds under any config."""

from tests.support.objects import job, node, pod, pod_group, queue, required, task, term
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin


def hungry(name, size=24, **spec):
    """A queue, and a job of the same name that wants more than it can get."""
    return [queue(name, **spec), elastic(name, size, queue=name)]


def guaranteed(cpu):
    return {"resource": {"cpu": str(cpu)}}


def test_queues_share_the_cluster_by_weight():
    cluster = Scenario(node("n", 12), *hungry("a", weight=1), *hungry("b", weight=3))
    assert cluster.placed() == {"a": 3, "b": 9}


def test_a_queue_alone_may_take_the_whole_cluster():
    assert Scenario(node("n", 12), queue("idle", weight=9), *hungry("a")).placed() == {"a": 12}


def test_what_a_queue_does_not_ask_for_is_shared_among_the_others():
    queues = *hungry("a", size=3, weight=9), *hungry("b", weight=1), *hungry("c", weight=2)
    assert Scenario(node("n", 12), *queues).placed() == {"a": 3, "b": 3, "c": 6}


def test_what_a_capability_holds_back_is_shared_among_the_others():
    cluster = Scenario(node("n", 12), *hungry("a", capability={"cpu": "2"}), *hungry("b"))
    assert cluster.placed() == {"a": 2, "b": 10}


def test_each_resource_is_shared_on_its_own():
    cluster = Scenario(
        node("n", cpu=12, gpus=4),
        queue("gpu"),
        elastic("gpu", 8, queue="gpu", cpu=None, gpus=1),
        *hungry("cpu"),
    )
    assert cluster.placed() == {"gpu": 4, "cpu": 12}


def test_a_newcomer_gets_the_room_that_a_queue_above_its_share_frees():
    cluster = Scenario(node("n", 8), queue("a"), gang("short", 4, queue="a", run_for="1m"))
    cluster.apply(elastic("a", 8, queue="a"))
    cluster.apply(*hungry("b"))
    assert cluster.placed() == {"short": 4, "a": 4}
    cluster.advance(60)
    assert cluster.placed() == {"a": 4, "b": 4}


def test_a_queue_grows_into_the_share_of_one_whose_work_has_gone():
    cluster = Scenario(node("n", 12), *hungry("a"), *hungry("b"))
    cluster.delete("Job", "b")
    assert cluster.placed() == {"a": 12}


def test_a_guarantee_is_kept_free_while_its_queue_is_idle():
    cluster = Scenario(node("n", 12), queue("vip", guarantee=guaranteed(5)), *hungry("a"))
    assert cluster.placed() == {"a": 7}
    cluster.apply(gang("vip", 5, queue="vip"))
    assert cluster.placed() == {"a": 7, "vip": 5}


def test_a_guarantee_raises_a_share_above_its_weight():
    cluster = Scenario(node("n", 12), *hungry("a", weight=9), *hungry("b", guarantee=guaranteed(5)))
    assert cluster.placed() == {"a": 7, "b": 5}


def test_others_get_a_guarantees_room_when_its_queue_is_deleted():
    cluster = Scenario(node("n", 12), queue("vip", guarantee=guaranteed(5)), *hungry("a"))
    cluster.delete("Queue", "vip")
    assert cluster.placed() == {"a": 12}


def test_a_gang_waits_for_capability_until_the_queues_other_work_ends():
    first, second = gang("first", 3, queue="q", run_for="1m"), gang("next", 2, queue="q")
    cluster = Scenario(node("n"), queue("q", capability={"cpu": "4"}), first, second)
    assert cluster.placed() == {"first": 3}
    cluster.advance(60)
    assert cluster.placed() == {"next": 2}


def test_raising_a_capability_starts_pods_and_cutting_it_evicts_none():
    cluster = Scenario(node("n", 12), *hungry("q", capability={"cpu": "2"}))
    cluster.apply(queue("q", capability={"cpu": "5"}))
    cluster.apply(queue("q", capability={"cpu": "1"}))
    cluster.advance(3600)
    assert cluster.placed() == {"q": 5}


def test_a_full_capability_stops_only_the_pods_that_ask_for_that_resource():
    capped = queue("q", capability={"nvidia.com/gpu": "1"})
    cluster = Scenario(node("n", gpus=8), capped, elastic("gpu", 2, queue="q", gpus=1))
    cluster.apply(gang("cpu", 4, queue="q"))
    assert cluster.placed() == {"gpu": 1, "cpu": 4}


def test_a_lone_pod_is_charged_to_the_queue_that_it_names():
    in_q = {"scheduling.volcano.sh/queue-name": "q"}
    pods = (pod(name, annotations=in_q) for name in ("first", "next"))
    assert Scenario(node("n"), queue("q", capability={"cpu": "1"}), *pods).placed() == {"first": 1}


def test_two_gangs_that_each_need_more_than_a_fair_share_take_turns():
    gangs = (gang(name, 6, queue=name, run_for="1m") for name in "ab")
    cluster = Scenario(node("n", 8), queue("a"), queue("b"), *gangs)
    assert cluster.placed() == {"a": 6}
    cluster.advance(60)
    assert cluster.placed() == {"b": 6}


def test_the_queue_of_higher_priority_is_served_first_unless_queue_order_is_off():
    def served(**options):
        work = gang("a", cpu=2, queue="a"), gang("z", cpu=2, queue="z")
        nodes = node("wide", 2), *(node(f"narrow-{index}", 1) for index in range(12))
        cluster = Scenario(queue("a"), queue("z", priority=1), *work, *nodes, **options)
        return cluster.placed()

    assert served() == {"z": 1}
    assert served(config=default_but(plugin("proportion", enableQueueOrder=False))) == {"a": 1}


def test_with_allocatable_switched_off_shares_limit_nobody_and_guarantees_hold():
    config = default_but(plugin("proportion", enabledAllocatable=False))
    rival = queue("b"), gang("b", 7, queue="b")
    cluster = Scenario(node("n", 12), queue("v", guarantee=guaranteed(5)), config=config)
    cluster.apply(*hungry("a", priority=1), *rival)
    assert cluster.placed() == {"a": 7}


def beside_a_hungry_queue(*objects):
    cluster = Scenario(node("n", 12), queue("b"), *objects)
    cluster.apply(*hungry("a"))
    return cluster.placed()


def test_a_gang_that_is_larger_than_the_cluster_is_owed_no_share():
    assert beside_a_hungry_queue(gang("impossible", 13, queue="b")) == {"a": 12}


def test_a_gang_that_selects_no_node_is_owed_no_share():
    impossible = gang("impossible", 6, queue="b", nodeSelector={"pool": "none"})
    assert beside_a_hungry_queue(impossible) == {"a": 12}


def test_a_gated_gang_is_owed_no_share():
    gated = gang("gated", 6, queue="b", schedulingGates=[{"name": "data"}])
    assert beside_a_hungry_queue(gated) == {"a": 12}


def test_a_closed_queue_keeps_its_pods_and_is_owed_no_more():
    cluster = Scenario(node("n", 4), *hungry("a"), *hungry("b"))
    cluster.apply(queue("b", state="Closed"), node("m", 8))
    assert cluster.placed() == {"a": 10, "b": 2}


def test_a_guarantee_is_kept_free_from_several_queues_together():
    cluster = Scenario(node("n", 12), queue("vip", guarantee=guaranteed(6)), *hungry("a"))
    cluster.apply(*hungry("b"))
    cluster.apply(gang("vip", 6, queue="vip"))
    assert cluster.placed().get("vip") == 6


def test_a_gang_that_repels_itself_from_too_few_nodes_is_owed_no_share():
    apart = required("podAntiAffinity", term(app="x"))
    impossible = gang("impossible", 6, queue="b", labels={"app": "x"}, affinity=apart)
    assert beside_a_hungry_queue(impossible) == {"a": 12}


def test_a_gang_that_must_join_a_pod_that_does_not_exist_is_owed_no_share():
    near = required("podAffinity", term(app="absent"))
    assert beside_a_hungry_queue(gang("impossible", 6, queue="b", affinity=near)) == {"a": 12}


def test_a_gang_whose_tasks_fit_no_empty_cluster_together_is_owed_no_share():
    impossible = job("impossible", task("x", cpu=5), task("y", cpu=5), queue="b")
    cluster = Scenario(node("n", 8), node("m", 4), queue("b"), impossible)
    cluster.apply(*hungry("a"))
    assert cluster.placed() == {"a": 12}


def test_a_waiting_pod_follows_its_annotation_to_another_queue():
    key = "scheduling.volcano.sh/queue-name"
    cluster = Scenario(node("n"), queue("good"), pod("p", annotations={key: "typo"}))
    assert cluster.placed() == {}
    cluster.apply(pod("p", annotations={key: "good"}))
    assert cluster.placed() == {"p": 1}


def test_the_devices_that_rounding_leaves_over_are_used():
    names = "abc"
    work = [elastic(name, 8, queue=name, gpus=1) for name in names]
    cluster = Scenario(node("n", 64, gpus=8), *map(queue, names), *work)
    assert sorted(cluster.placed().values()) == [2, 3, 3]


def test_shares_hold_for_pods_that_are_placed_in_the_cycle_that_enqueues_them():
    work = [
        each
        for name in "ab"
        for n in range(8)
        for each in (pod_group(f"{name}{n}", 1, name), pod(f"{name}{n}-0", f"{name}{n}"))
    ]
    cluster = Scenario(node("n", 8), queue("a", weight=3), queue("b"))
    cluster.apply(*work)
    assert sorted(name[0] for name in cluster.placed()) == list("aaaaaabb")


def test_what_other_schedulers_use_is_no_part_of_any_share():
    foreign = pod("foreign", cpu=4, schedulerName="other", nodeName="n")
    cluster = Scenario(node("n", 12), foreign, queue("b"))
    cluster.apply(*hungry("a", priority=1), elastic("b", 24, queue="b"))
    assert cluster.placed() == {"foreign": 1, "a": 4, "b": 4}
