"""priority and drf: who is served when there is not room for all."""

from tests.support.objects import job, manifest, node, pod, pod_group, task
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin

HIGH = manifest("PriorityClass", "high", value=100)
LOW = manifest("PriorityClass", "low", value=-100)


def of_class(name, priority_class):
    return job(name, priorityClassName=priority_class)


def test_equal_jobs_start_in_the_order_of_their_arrival():
    cluster = Scenario(node("a", 1))
    for name in ("zebra", "mole", "ant"):
        cluster.apply(gang(name, run_for="1m"))
    for name in ("zebra", "mole", "ant"):
        assert cluster.placed() == {name: 1}
        cluster.advance(60)


def test_a_later_job_of_higher_priority_is_next_but_evicts_nothing():
    cluster = Scenario(node("a", 1), HIGH, gang("running", run_for="1m"), gang("plain"))
    cluster.advance(10)
    cluster.apply(of_class("urgent", "high"))
    assert cluster.placed() == {"running": 1}
    cluster.advance(50)
    assert cluster.placed() == {"urgent": 1}


def test_a_negative_priority_comes_after_none():
    cluster = Scenario(node("a", 1), LOW, of_class("spot", "low"), gang("plain"))
    assert cluster.placed() == {"plain": 1}


def test_a_job_with_no_class_has_the_global_default():
    default = manifest("PriorityClass", "usual", value=500, globalDefault=True)
    cluster = Scenario(node("a", 1), HIGH, default, of_class("named", "high"), gang("plain"))
    assert cluster.placed() == {"plain": 1}


def test_a_lone_pod_is_ordered_among_jobs_by_its_own_class():
    cluster = Scenario(HIGH, gang("plain"), pod("urgent", priorityClassName="high"))
    cluster.apply(node("a", 1))
    assert cluster.placed() == {"urgent": 1}


def test_raising_a_waiting_jobs_priority_moves_it_to_the_front():
    cluster = Scenario(node("a", 1), HIGH, *(gang(name) for name in ("running", "next", "last")))
    cluster.apply(of_class("last", "high"))
    cluster.delete("Job", "running")
    assert cluster.placed() == {"last": 1}


def test_a_higher_prioritys_surplus_comes_before_a_lower_ones_minimum():
    greedy = job("greedy", task(replicas=4, minimum=1), priorityClassName="high")
    assert Scenario(node("a", 4), HIGH, gang("plain"), greedy).placed() == {"greedy": 4}


def test_with_job_order_switched_off_priority_does_not_count():
    config = default_but(plugin("priority", enableJobOrder=False))
    cluster = Scenario(HIGH, gang("plain"), of_class("urgent", "high"), config=config)
    cluster.apply(node("a", 1))
    assert cluster.placed() == {"plain": 1}


def started(cluster):
    return sorted(each["metadata"]["name"] for each in cluster.pods() if "nodeName" in each["spec"])


def test_a_gangs_pods_start_in_the_order_of_their_index():
    cluster = Scenario(node("a", 3), elastic("train", 12))
    assert started(cluster) == ["train-w-0", "train-w-1", "train-w-2"]


def test_a_gangs_pods_of_higher_priority_start_first_unless_task_order_is_off():
    train = job("train", task("a", 2), task("z", 2, priorityClassName="high"), minAvailable=1)
    assert started(Scenario(node("n", 2), HIGH, train)) == ["train-z-0", "train-z-1"]
    config = default_but(plugin("priority", enableTaskOrder=False))
    assert started(Scenario(node("n", 2), HIGH, train, config=config)) == ["train-a-0", "train-z-0"]


def test_the_task_priority_annotation_overrides_a_pods_class():
    marked = pod("p1", "train", annotations={"volcano.sh/task-priority": "101"})
    classed = pod("p0", "train", priorityClassName="high")
    assert started(Scenario(node("a", 1), HIGH, pod_group("train", 1), classed, marked)) == ["p1"]


def the_drf_papers_example(**options):
    """Ghodsi et al., NSDI 2011, section 4.1."""
    return Scenario(
        node("n", cpu=9, memory="18Gi"),
        elastic("a", 9, cpu=1, memory="4Gi"),
        elastic("b", 9, cpu=3, memory="1Gi"),
        **options,
    )


def test_drf_evens_out_the_jobs_dominant_shares():
    assert the_drf_papers_example().placed() == {"a": 3, "b": 2}


def test_with_drf_switched_off_the_older_job_takes_all_that_it_can():
    config = default_but(plugin("drf", enableJobOrder=False))
    assert the_drf_papers_example(config=config).placed() == {"a": 4, "b": 1}


def test_drf_gives_freed_room_to_the_job_with_the_smaller_share():
    cluster = Scenario(node("a", 8), gang("short", 3, run_for="1m"), elastic("rich", 4))
    cluster.apply(elastic("poor", 8))
    cluster.apply(elastic("rich", 8))
    assert cluster.placed() == {"short": 3, "rich": 4, "poor": 1}
    cluster.advance(60)
    assert cluster.placed() == {"rich": 4, "poor": 4}
