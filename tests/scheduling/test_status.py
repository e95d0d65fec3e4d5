from tests.support.objects import node, pod, pod_group, queue
from tests.support.scenario import Scenario, bare_gang, elastic, gang


def counters(status):
    return {name: value for name, value in status.items() if name != "conditions"}


def allocated(cluster, name="default"):
    return cluster.get("Queue", name)["status"].get("allocated", {})


def test_a_pod_group_goes_from_inqueue_through_running_to_completed():
    good = pod("good", "train", annotations={"lahar/run-for": "10s"})
    bad = pod("bad", "train", annotations={"lahar/run-for": "20s", "lahar/exit-code": "1"})
    cluster = Scenario(pod_group("train", 2), good, bad)
    assert counters(cluster.group("train")["status"]) == {"phase": "Inqueue"}
    cluster.apply(node("a"))
    for expected in (
        {"phase": "Running", "running": 2},
        {"phase": "Running", "running": 1, "succeeded": 1},
        {"phase": "Completed", "succeeded": 1, "failed": 1},
    ):
        assert counters(cluster.group("train")["status"]) == expected
        cluster.advance(10)


def test_a_waiting_group_is_unschedulable_and_then_scheduled_in_volcanos_words():
    cluster = Scenario(node("a", 4), gang("running", 2, run_for="1m"), gang("train", 3))
    condition = cluster.conditions("train")["Unschedulable"]
    assert (condition["status"], condition["reason"]) == ("True", "NotEnoughResources")
    assert condition["message"].startswith("3/3 tasks in gang unschedulable: ")
    cluster.advance(60)
    ((kind, condition),) = cluster.conditions("train").items()
    assert (kind, condition["reason"]) == ("Scheduled", "tasks in gang are ready to be scheduled")
    assert condition["lastTransitionTime"] == "1970-01-01T00:01:00Z"


def test_a_job_that_starts_at_once_is_never_called_unschedulable():
    cluster = Scenario(node("a"), gang("train", 4))
    assert cluster.placed() == {"train": 4}
    assert not [change for change in cluster.history if "Unschedulable" in str(change.object)]


def test_a_group_whose_pods_never_come_says_so():
    cluster = Scenario(node("a"), pod_group("train", 2))
    cluster.advance(10)
    assert cluster.conditions("train")["Unschedulable"]["reason"] == "NotEnoughTasks"


def test_the_condition_follows_the_cause():
    cluster = Scenario(node("a", 4), queue("q"), gang("running", 4))
    cluster.apply(gang("train", queue="q"))
    cluster.apply(queue("q", "Closed"))
    assert cluster.conditions("train")["Unschedulable"]["reason"] == "QueueClosed"


def test_a_queue_shows_what_its_placed_pods_hold_and_not_what_waits():
    train = elastic("train", 5, cpu="1500m", memory="1Gi", gpus=1, run_for="1m")
    cluster = Scenario(node("a", gpus=3), train)
    assert allocated(cluster) == {
        "cpu": "4500m",
        "memory": "3Gi",
        "nvidia.com/gpu": "3",
        "pods": "3",
    }
    cluster.advance(120)
    assert allocated(cluster) == {}
    assert cluster.get("Queue", "default")["status"]["state"] == "Open"


def test_a_group_that_has_no_pods_left_is_charged_nothing():
    cluster = Scenario(node("a", 2), *bare_gang("web", 2))
    cluster.apply(gang("next", 2))
    cluster.write(*(cluster.deletion("Pod", f"web-{index}", force=True) for index in range(2)))
    assert cluster.placed() == {"next": 2}
    assert allocated(cluster) == {"cpu": "2", "pods": "2"}


def test_a_restart_of_the_scheduler_writes_nothing():
    cluster = Scenario(node("a", 4), gang("running", 3))
    cluster.apply(gang("waiting", 4))
    cluster.apply(gang("kept-back", 4), gang("huge", 9))
    cluster.advance(60)
    cluster.history.clear()
    cluster.restart_scheduler()
    assert cluster.history == []
