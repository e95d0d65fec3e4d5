"""Each thing that the judge looks for, in a history that has it."""

import copy

import pytest

from chaos.judge import NODES_LINGER, judge, partial_gangs
from chaos.users import Receipts
from lahar.api.times import format_timestamp
from lahar.client import Placed
from tests.support.objects import job, node, pod, pod_group, queue, task

JOB = job("train", task(replicas=2, run_for="1s"))


class Story:
    def __init__(self):
        self.events, self.now = [], 0.0
        self.receipts = Receipts()
        self.write(node("a", gpus=2), queue("default"), pod_group("train", 2))

    def write(self, *objects, uid=None, type="MODIFIED"):
        for obj in map(copy.deepcopy, objects):
            version = str(len(self.events) + 1)
            obj["metadata"] |= {"uid": uid or obj["metadata"]["name"], "resourceVersion": version}
            obj["metadata"]["creationTimestamp"] = format_timestamp(self.now)
            self.events.append({"type": type, "object": obj})

    def violations(self, one_by_one=False):
        return judge(reversed(self.events), self.receipts, binds_one_by_one=one_by_one).violations


def member(index, phase="Running", **spec):
    made = pod(f"train-{index}", "train", gpus=1, **spec) | {"status": {"phase": phase}}
    made["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "train", "controller": True}]
    return made


def job_in(phase):
    return JOB | {"status": {"state": {"phase": phase}}}


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def running(story):
    story.receipts.jobs["train"] = JOB
    story.receipts.found.add("train")
    story.write(job_in("Pending"), member(0), member(1))
    story.write(member(0, nodeName="a"), member(1, nodeName="a"), job_in("Running"))
    return story


@pytest.fixture
def finished(running):
    running.write(*(member(n, "Succeeded", nodeName="a") for n in range(2)), job_in("Completed"))
    return running


def test_a_job_that_runs_to_its_end_breaks_nothing(finished):
    assert finished.violations() == []


def test_an_acknowledged_job_that_was_never_stored(story):
    story.receipts.jobs["train"] = JOB
    assert story.violations() == ["job train was acknowledged, and never stored"]


def test_an_acknowledged_job_that_never_ends(running):
    assert running.violations() == ["job train was acknowledged, and was last seen Running"]


def test_a_job_that_vanishes_though_nobody_deleted_it(story):
    story.receipts.jobs["train"] = endless = job("train", task())
    story.write(endless)
    assert story.violations() == ["job train was acknowledged, and vanished"]


def test_a_job_that_is_called_completed_too_soon(running):
    running.write(member(0, "Succeeded", nodeName="a"), job_in("Completed"))
    assert running.violations() == ["job train is Completed, though only 1 of its pods succeeded"]


def test_a_job_that_is_stored_twice(finished):
    finished.write(job_in("Completed"), uid="another")
    assert finished.violations() == ["job train was stored 2 times"]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_pod_that_is_created_on_a_full_node(story, one_by_one):
    story.write(pod("x", gpus=2, nodeName="a"), queue("other"))
    story.write(pod("y", gpus=1, nodeName="a"), type="ADDED")
    assert story.violations(one_by_one) == ["Node a has nvidia.com/gpu 3 of 2, with default/y"]


@pytest.mark.parametrize("comes_back", [False, True])
def test_only_a_late_binding_may_land_on_a_node_that_has_gone(story, comes_back):
    story.write(node("a", gpus=2), type="DELETED")
    story.write(pod("late", gpus=1, nodeName="a"), node("a", gpus=2) if comes_back else queue("q"))
    assert story.violations(one_by_one=True) == []
    story.now += NODES_LINGER + 1
    story.write(pod("too-late", gpus=1, nodeName="a"))
    overbooked = "Node a has nvidia.com/gpu 2 of 0, with default/too-late"
    assert (overbooked in story.violations(one_by_one=True)) != comes_back


def test_a_gang_that_is_bound_in_two_steps_is_partial_unless_that_is_the_only_way(story):
    story.write(member(0), member(1), member(0, nodeName="a"), queue("other"))
    story.write(member(1, nodeName="a"))
    assert story.violations() == ["gang default/train has 1 of its minimum of 2"]
    assert story.violations(one_by_one=True) == []


def test_a_gang_that_is_left_partial(story):
    story.write(member(0, nodeName="a"), member(1))
    standing = [event["object"] for event in story.events]
    assert partial_gangs(standing) == ["gang default/train has 1 of its minimum of 2"]


def test_an_agent_pod_that_is_not_where_its_caller_was_told(story):
    story.receipts.placed.append(Placed("default", "x", "x", "a", True, ()))
    story.write(pod("x"))
    assert story.violations() == ["pod x was said to be on a, and was on no node"]


def test_an_agent_pod_that_runs_though_it_was_withdrawn(story):
    story.receipts.withdrawn.append("x")
    story.write(pod("x", nodeName="a"))
    assert story.violations() == ["pod x was said to be withdrawn, and got a node"]
