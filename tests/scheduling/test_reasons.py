"""Every wait has a reason, with the amounts, and with what would end it."""

from tests.support.objects import job, manifest, node, pod, pod_group, queue, task
from tests.support.scenario import Scenario, default_but, elastic, gang


def says(wait, reason, *phrases):
    assert wait.reason == reason
    for phrase in phrases:
        assert phrase in f"{wait.message} | {wait.remedy}"


def test_a_job_that_has_all_of_its_pods_placed_waits_for_nothing():
    assert Scenario(node("a"), gang("train", 2)).why("train") is None


def test_not_enough_resources_counts_the_pods_that_fit_and_the_nodes_by_cause():
    cluster = Scenario(
        *(node(name, gpus=8) for name in "abc"),
        node("d", gpus=8, unschedulable=True),
        gang("running", 2, gpus=8),
        gang("train", 3, memory="4Gi", gpus=8),
    )
    wait = cluster.why("train")
    says(wait, "NotEnoughResources", "3 pods", "cpu 1, memory 4Gi, nvidia.com/gpu 8 each")
    says(wait, "NotEnoughResources", "can take 1 now", "room for 2 more")
    assert wait.rejected_nodes == {"cordoned": 1, "too little nvidia.com/gpu": 2}


def test_the_amounts_are_those_of_now():
    cluster = Scenario(node("a", 4), pod("x", cpu=2), pod("y", cpu=2), gang("train", 4))
    says(cluster.why("train"), "NotEnoughResources", "can take 0 now")
    cluster.delete("Pod", "x")
    says(cluster.why("train"), "NotEnoughResources", "can take 2 now")


def test_asking_why_changes_nothing():
    cluster = Scenario(node("a", 4), gang("running", 2), gang("train", 3))
    due = cluster.world.next_due()
    cluster.why("train")
    assert cluster.world.next_due() == due > cluster.world.now
    cluster.apply(gang("small", 2))
    assert cluster.placed() == {"running": 2, "small": 2}


def test_a_gang_that_does_not_fit_an_empty_cluster_is_told_to_add_nodes():
    cluster = Scenario(node("a", 8), node("b", 2), gang("train", 3, cpu=4))
    says(cluster.why("train"), "DoesNotFitCluster", "3 pods", "room for 2", "add nodes for 1")


def test_tasks_that_fit_only_one_at_a_time_are_told_their_sum():
    cluster = Scenario(node("a", 8), job("train", task("ps", cpu=5), task("w", cpu=5)))
    says(cluster.why("train"), "DoesNotFitCluster", "cpu 10", "have 8")


def test_a_cluster_with_no_nodes_says_so():
    says(Scenario(gang("train")).why("train"), "DoesNotFitCluster", "0 nodes")


def test_the_waiting_pods_of_a_running_job_are_told_the_limit_that_binds():
    capped = queue("q", capability={"cpu": "23", "memory": "1Ti"})
    cluster = Scenario(node("a", 200), capped, elastic("train", 100, queue="q", cpu=2))
    assert (cluster.phase("train"), cluster.placed()) == ("Running", {"train": 11})
    wait = cluster.why("train")
    says(wait, "QueueLimit", "capability is 23", "22 in use", "2 asked for", "frees cpu 1")
    assert cluster.conditions("train")["Unschedulable"]["message"].startswith("89/100 tasks")


def test_a_job_held_by_anothers_guarantee_is_told_so():
    vip = queue("vip", guarantee={"resource": {"cpu": "5"}})
    cluster = Scenario(node("a", 8), vip, gang("train", 4))
    says(cluster.why("train"), "QueueLimit", "guarantees is 3", "4 asked for")


def test_a_job_held_by_its_fair_share_is_told_so():
    queues = queue("a"), queue("b")
    cluster = Scenario(node("n", 8), *queues, *(elastic(q, 4, queue=q, cpu=3) for q in "ab"))
    cluster.apply(gang("small", queue="a", cpu=2))
    says(cluster.why("small"), "QueueLimit", "fair share is 4", "3 in use", "2 asked for")


def test_a_job_that_exceeds_the_capability_is_told_what_to_raise_it_to():
    capped = queue("q", capability={"memory": "1Gi"})
    cluster = Scenario(node("a"), capped, gang("train", 3, queue="q", memory="512Mi"))
    says(cluster.why("train"), "ExceedsCapability", "memory 1536Mi", "is 1Gi", "raise")


def test_a_job_whose_queue_was_deleted_starts_when_that_is_made_again():
    cluster = Scenario(queue("q"), gang("train", queue="q"))
    cluster.delete("Queue", "q")
    cluster.apply(node("a"))
    says(cluster.why("train"), "QueueNotFound", "the queue q")
    cluster.apply(queue("q"))
    assert cluster.placed() == {"train": 1}


def test_a_closed_queue_is_named():
    cluster = Scenario(queue("q"), gang("train", queue="q"))
    cluster.apply(queue("q", "Closed"), node("a"))
    says(cluster.why("train"), "QueueClosed", "the queue q", "open it")


def test_a_job_that_overcommit_keeps_back_is_told_what_it_lacks():
    cluster = Scenario(node("a", 4), gang("running", 3))
    cluster.apply(gang("next", 4), gang("train", 2))
    says(cluster.why("train"), "KeptBack", "cpu 2", "1 is unclaimed", "the queue default")


def test_a_gang_that_lacks_pods_is_told_how_many():
    cluster = Scenario(node("a"), pod_group("train", 3), pod("p", "train"))
    says(cluster.why("train"), "NotEnoughTasks", "needs 3", "has 1", "2 more pods must be created")


def test_a_gang_that_lacks_pods_of_one_task_is_told_which():
    workers = (pod(name, "train", annotations={"volcano.sh/task-spec": "w"}) for name in "xy")
    cluster = Scenario(node("a"), pod_group("train", 2, minTaskMember={"ps": 1, "w": 1}), *workers)
    says(cluster.why("train"), "NotEnoughTasks", "of the task ps", "has 0")


def test_gates_are_named():
    cluster = Scenario(node("a"), gang("train", schedulingGates=[{"name": "example.com/data"}]))
    says(cluster.why("train"), "SchedulingGated", "example.com/data")


def test_another_scheduler_is_named():
    other = {"schedulerName": "yunikorn"}
    cluster = Scenario(node("a"), gang("train", **other), pod("lone", **other))
    says(cluster.why("train"), "OtherScheduler", "yunikorn")
    says(cluster.why("lone"), "OtherScheduler", "yunikorn")


def test_a_missing_pod_group_is_named():
    cluster = Scenario(node("a"), pod("p", "train"))
    says(cluster.why("train"), "PodGroupNotFound", "default/train")


def test_a_job_whose_priority_class_was_deleted_starts_when_that_is_made_again():
    high = manifest("PriorityClass", "high", value=1)
    cluster = Scenario(high, job("train", priorityClassName="high"))
    cluster.delete("PriorityClass", "high")
    cluster.apply(node("a"))
    says(cluster.why("train"), "PriorityClassNotFound", "high")
    cluster.apply(high)
    assert cluster.placed() == {"train": 1}


def test_an_action_that_the_config_lacks_is_named():
    cluster = Scenario(node("a"), gang("light", cpu=None), config=default_but(actions="allocate"))
    says(cluster.why("light"), "ActionNotConfigured", "add backfill")


def test_a_field_that_cannot_be_honoured_is_named():
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    cluster = Scenario(node("a"), pod_group("train", 1), pod("p", "train", resourceClaims=claims))
    says(cluster.why("train"), "NotSupported", "spec.resourceClaims")
    assert cluster.placed() == {}


def test_a_pod_that_the_next_cycle_will_place_is_in_turn():
    cluster = Scenario(node("a"))
    cluster.world.write(cluster.admit(pod("p")))
    says(cluster.why("p"), "InTurn")
