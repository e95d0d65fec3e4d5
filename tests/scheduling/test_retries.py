"""When a gang is tried again: after a refused plan, and after a change that could help it."""

from collections import Counter
from itertools import pairwise

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.scheduling.trial import Trials
from tests.support.objects import manifest, node, pod, pod_group, queue, required, term
from tests.support.scenario import Scenario, bare_gang, default_but, gang


def refuse_a_cycle(cluster, conflict=Conflict.NODE_CHANGED):
    """Play a binder that refuses every plan. Returns the pods that were proposed."""
    world = cluster.world
    plans = world.scheduler.schedule(world.now)
    world.scheduler.settle([Verdict(conflict, "a")] * len(plans), world.now)
    world.write(world.scheduler.report(world.now))
    return [placement.pod for plan in plans for placement in plan.placements]


def about_to_start(*objects):
    cluster = Scenario(node("a", 2))
    cluster.world.write(cluster.admit(*objects))
    return cluster


@pytest.mark.parametrize("conflict", [Conflict.NODE_FULL, Conflict.GROUP_CHANGED])
def test_a_refused_plan_is_taken_back_whole_and_tried_again_at_once(conflict):
    cluster = about_to_start(*bare_gang("train", 2))
    assert refuse_a_cycle(cluster, conflict) == ["default/train-0", "default/train-1"]
    cluster.advance(0)
    assert cluster.placed() == {"train": 2}
    assert cluster.get("Queue", "default")["status"]["allocated"] == {"cpu": "2", "pods": "2"}


def test_a_gang_that_is_refused_again_backs_off_and_lets_the_next_one_start():
    cluster = about_to_start(*bare_gang("oldest", 2), *bare_gang("next", 2))
    assert refuse_a_cycle(cluster) == refuse_a_cycle(cluster) != []
    cluster.advance(0)
    assert cluster.placed() == {"next": 2}


def test_a_gang_that_backs_off_shows_the_refusal():
    cluster = about_to_start(*bare_gang("train", 2))
    refuse_a_cycle(cluster)
    refuse_a_cycle(cluster)
    cluster.advance(0)
    assert cluster.why("train").reason == "CommitRefused"
    assert "node-changed a" in cluster.conditions("train")["Unschedulable"]["message"]


def test_the_pause_grows_with_each_refusal_up_to_a_bound():
    cluster = about_to_start(pod("p"))
    world, times = cluster.world, []
    while len(times) < 12:
        world.now = max(world.now, world.scheduler.next_due())
        times += [world.now] if refuse_a_cycle(cluster) else []
    pauses = [round(later - earlier, 6) for earlier, later in pairwise(times)]
    assert pauses == sorted(pauses) and pauses[1] < pauses[-2] == pauses[-1] <= 10
    cluster.advance(10)
    assert cluster.placed() == {"p": 1}


@pytest.fixture
def trials(monkeypatch):
    """Counts trials by the name of the job or pod."""
    counts, run = Counter(), Trials.run

    def counting(self, gang, *arguments, **options):
        counts[gang.key.removeprefix("default/").partition("-")[0]] += 1
        return run(self, gang, *arguments, **options)

    monkeypatch.setattr(Trials, "run", counting)
    return counts


@pytest.fixture
def waiting(trials):
    """`train` waits for the GPUs of the pool, which the pods `x` and `y` hold."""
    cluster = Scenario(
        node("pool", cpu=64, gpus=8, labels={"pool": "a"}),
        node("other", gpus=8),
        *(pod(name, gpus=4, nodeName="pool") for name in "xy"),
        gang("train", 2, gpus=4, nodeSelector={"pool": "a"}),
        config=default_but(hold={"enable": False}),
    )
    assert trials.pop("train") == 1
    return cluster


def test_time_alone_brings_no_trial(waiting, trials):
    waiting.advance(86_400)
    assert not trials and waiting.world.next_due() is None


def test_work_that_comes_and_goes_on_nodes_that_it_cannot_use_brings_no_trial(waiting, trials):
    waiting.apply(gang("short", 2, gpus=4, run_for="1s"))
    waiting.advance(1)
    assert (waiting.phase("short"), trials["train"]) == ("Completed", 0)


def test_freeing_a_resource_that_it_does_not_lack_brings_no_trial(waiting, trials):
    waiting.apply(gang("short", cpu=32, run_for="1s"))
    waiting.advance(1)
    assert (waiting.phase("short"), trials["train"]) == ("Completed", 0)


def test_a_node_that_it_cannot_use_and_a_nodes_heartbeat_bring_no_trial(waiting, trials):
    beating = waiting.get("Node", "pool")
    beating["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    waiting.apply(node("new", gpus=8), beating, queue("new"), manifest("Namespace", "new"))
    assert trials["train"] == 0


def test_it_is_tried_only_once_enough_has_been_freed(waiting, trials):
    waiting.delete("Pod", "x")
    assert trials["train"] == 0
    waiting.delete("Pod", "y")
    assert (trials["train"], waiting.placed()) == (1, {"train": 2})


def test_a_gang_that_no_node_could_hold_is_not_tried_when_work_ends(trials):
    cluster = Scenario(node("a"), gang("short", 8, run_for="1s"), gang("huge", cpu=9))
    cluster.advance(1)
    cluster.apply(node("b"))
    assert trials["huge"] == 1


def test_a_gang_held_by_its_capability_is_not_tried_when_another_queues_work_ends(trials):
    capped = queue("q", capability={"cpu": "2"}), gang("first", 2, "q"), gang("next", 2, "q")
    cluster = Scenario(node("a"), *capped, gang("short", 4, run_for="1s"))
    trials.clear()
    cluster.advance(1)
    assert (cluster.phase("short"), trials["next"]) == ("Completed", 0)


def test_a_gang_that_waits_for_a_neighbour_is_not_tried_when_other_pods_arrive(trials):
    cluster = Scenario(node("a"), gang("web", affinity=required("podAffinity", term(app="db"))))
    cluster.apply(pod("cache", labels={"app": "cache"}))
    assert trials["web"] == 1


def test_of_many_like_jobs_only_one_more_is_tried_than_can_start(trials):
    jobs = [gang(f"j{index}") for index in range(50)]
    config = default_but(without=["overcommit"])
    cluster = Scenario(node("a", 2), gang("short", 2, run_for="1s"), *jobs, config=config)
    trials.clear()
    cluster.advance(1)
    assert cluster.placed() == {"j0": 1, "j1": 1}
    assert trials == {"j0": 1, "j1": 1, "j2": 1}


def test_a_gang_whose_plan_was_refused_is_not_reported_as_running():
    cluster = about_to_start(*bare_gang("train", 2))
    refuse_a_cycle(cluster)
    refuse_a_cycle(cluster)  # After the first it is tried again at once, with nothing reported.
    assert cluster.group("train")["status"]["phase"] == "Inqueue"
    assert "Scheduled" not in cluster.conditions("train")


def test_a_refused_plan_to_grow_a_gang_does_not_break_it():
    cluster = Scenario(node("a", 3), *bare_gang("train", 2))
    cluster.world.write(cluster.admit(pod_group("train", 3), pod("train-2", "train")))
    assert refuse_a_cycle(cluster) == ["default/train-2"]
    cluster.apply(pod("squatter", nodeName="a"))
    cluster.advance(600)
    assert cluster.placed() == {"train": 2, "squatter": 1}


def test_a_gang_whose_replacement_is_always_refused_is_released_at_the_deadline():
    cluster = Scenario(node("a", 2), *bare_gang("train", 2))
    cluster.delete("Pod", "train-1")
    world = cluster.world
    world.write(cluster.admit(pod("train-1", "train")))
    evictions = []
    while world.now < 400 and not evictions:
        world.now = max(world.now, world.scheduler.next_due())
        plans = world.scheduler.schedule(world.now)
        evictions = [each.pod for plan in plans for each in plan.evictions]
        world.scheduler.settle([Verdict(Conflict.NODE_CHANGED, "a")] * len(plans), world.now)
        world.write(world.scheduler.report(world.now))
    assert evictions == ["default/train-0"]
