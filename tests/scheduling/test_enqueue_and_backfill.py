import pytest

from tests.support.objects import job, manifest, node, pod, queue, task
from tests.support.scenario import Scenario, default_but, elastic, gang, plugin


def with_pods(cluster):
    return [name for name in cluster.names("Job") if cluster.pods(name)]


def test_a_job_beyond_its_queues_capability_gets_no_pods_until_that_is_raised():
    cluster = Scenario(node("a"), queue("q", capability={"cpu": "3"}), gang("train", 4, queue="q"))
    assert (cluster.group("train")["status"]["phase"], cluster.pods()) == ("Pending", [])
    cluster.apply(queue("q", capability={"cpu": "4"}))
    assert cluster.placed() == {"train": 4}


def test_only_a_jobs_own_minimum_must_be_within_the_capability():
    capped = queue("q", capability={"cpu": "3"})
    cluster = Scenario(node("a"), capped, elastic("wide", 9, queue="q"))
    cluster.apply(gang("next", 3, queue="q"))
    assert (cluster.placed(), with_pods(cluster)) == ({"wide": 3}, ["next", "wide"])


def test_a_job_gets_no_pods_while_its_queue_is_closed():
    cluster = Scenario(node("a"), queue("q"))
    cluster.write(*cluster.admit(gang("train", queue="q")), *cluster.admit(queue("q", "Closed")))
    assert cluster.pods() == []
    cluster.apply(queue("q", "Open"))
    assert cluster.placed() == {"train": 1}


def test_an_enqueued_job_that_cannot_start_is_charged_nothing():
    stuck = gang("stuck", 4, queue="q", nodeSelector={"pool": "none"})
    cluster = Scenario(node("a", 4), queue("q", capability={"cpu": "4"}), stuck)
    assert cluster.group("stuck")["status"]["phase"] == "Inqueue"
    cluster.apply(gang("next", 4, queue="q"))
    assert cluster.placed() == {"next": 4}


def backlog(*others, count=6, **options):
    """A full node of 10 CPUs, and jobs that wait for one each."""
    cluster = Scenario(node("a", 10, gpus=1), gang("running", 10, run_for="1m"), *others, **options)
    cluster.apply(*(gang(f"j{index}", run_for="1m") for index in range(count)))
    return cluster


@pytest.mark.parametrize(("arguments", "waiting"), [({}, 2), ({"overcommit-factor": 1.5}, 5)])
def test_overcommit_bounds_the_pods_that_are_created_only_to_wait(arguments, waiting):
    cluster = backlog(config=default_but(plugin("overcommit", arguments)))
    assert with_pods(cluster) == [*(f"j{index}" for index in range(waiting)), "running"]


def test_with_overcommit_switched_off_every_job_gets_its_pods():
    cluster = backlog(config=default_but(plugin("overcommit", enableJobEnqueued=False)))
    assert len(with_pods(cluster)) == 7


def test_the_jobs_that_were_kept_back_start_at_once_when_there_is_room():
    cluster = backlog(count=25)
    for expected in (range(10), range(10, 20), range(20, 25)):
        cluster.advance(60)
        assert set(cluster.placed()) == {f"j{index}" for index in expected}


def test_overcommit_keeps_back_no_job_that_could_start():
    cluster = Scenario(node("a", 10), gang("running", 6), *(gang(name, 5) for name in "xyz"))
    cluster.apply(gang("small", 4))
    assert cluster.placed() == {"running": 6, "small": 4}


def test_overcommit_keeps_back_no_job_that_would_be_served_first():
    cluster = backlog(manifest("PriorityClass", "high", value=1), queue("other"))
    cluster.apply(job("urgent", priorityClassName="high"), gang("elsewhere", queue="other"))
    assert {"urgent", "elsewhere"} <= set(with_pods(cluster))


def test_a_gang_that_is_larger_than_the_cluster_gets_its_pods_so_that_nodes_are_added():
    cluster = backlog()
    cluster.apply(gang("huge", 11))
    assert len(cluster.pods("huge")) == 11


def test_without_enqueue_every_job_gets_its_pods():
    assert len(with_pods(backlog(config=default_but(actions="allocate, backfill")))) == 7


def test_pods_that_ask_for_nothing_start_on_a_full_node_and_in_a_full_queue():
    full = node("a", 2), queue("q", capability={"cpu": "2"}), elastic("hog", 3, queue="q")
    cluster = Scenario(*full)
    cluster.apply(gang("light", 3, queue="q", cpu=None), pod("lone", cpu=None))
    assert cluster.placed() == {"hog": 2, "light": 3, "lone": 1}


def test_backfill_keeps_to_pod_slots_and_to_whole_gangs():
    first, second = gang("first", 2, cpu=None, run_for="1m"), gang("next", 2, cpu=None)
    cluster = Scenario(node("a", pods=3), first, second)
    assert cluster.placed() == {"first": 2}
    cluster.advance(60)
    assert cluster.placed() == {"next": 2}


def test_backfill_keeps_to_predicates():
    light = gang("light", cpu=None, nodeSelector={"pool": "b"})
    assert Scenario(node("a"), node("b", labels={"pool": "b"}), light).nodes_of("light") == ["b"]


def test_allocate_comes_before_backfill_for_the_last_pod_slot():
    cluster = Scenario(node("a", pods=1), pod("light", cpu=None), pod("sized"))
    assert cluster.placed() == {"sized": 1}


def test_a_gangs_surplus_that_asks_for_nothing_starts_though_its_other_surplus_cannot():
    train = job("train", task("a", 3, minimum=1), task("z", 3, minimum=0, cpu=None))
    assert Scenario(node("n", 1), train).placed() == {"train": 4}


@pytest.mark.parametrize(
    ("actions", "starts"), [("enqueue, allocate", "sized"), ("enqueue, backfill", "light")]
)
def test_each_action_places_only_its_own_kind_of_pod(actions, starts):
    work = gang("sized"), gang("light", cpu=None)
    assert Scenario(node("a"), *work, config=default_but(actions=actions)).placed() == {starts: 1}
