"""The shared scenarios of fair sharing, through the real command. Line 1 states each outcome."""

import pytest

from tests.simulation.story import Story


@pytest.fixture
def run(shared, result_of):
    def run(name):
        file, config = shared / f"scenarios/sharing/{name}.yaml", shared / "scenarios/sharing.conf"
        return Story(result_of("-f", file, "--config", config))

    return run


def test_room_is_held_for_a_big_gang_once_it_has_waited_its_time(run):
    story = run("big-gang-is-not-starved")
    started = story.start("big")
    assert started <= 215 and story.starts("big") == {started: 2}
    small = [story.start(f"small{index}") for index in range(20)]
    assert small[:5] == [0, 25, 50, 75, 100]
    assert min(small[5:]) == started + 60
    assert story.evicted == story.waiting == {}


def test_jobs_that_fit_no_node_keep_no_quota_from_one_that_does(run):
    story = run("impossible-jobs-hold-no-quota")
    assert (story.start("fits"), story.running) == (5, {"fits": 1})
    reasons = {job: each["reason"] for job, each in story.waiting.items()}
    assert reasons == {"x": "DoesNotFitCluster", "z": "DoesNotFitCluster"}


def test_nothing_is_evicted_for_a_gang_that_could_not_start_anyway(run):
    story = run("no-useless-eviction")
    assert (story.evicted, story.running) == ({}, {"kept": 2, "loose": 2})
    assert list(story.waiting) == ["claim"]


def test_exactly_one_pod_is_evicted_for_a_claimant_of_one(run):
    story = run("one-victim")
    assert (story.evicted, story.running) == ({"elastic": 1}, {"elastic": 10, "claim": 1})
    assert story.start("claim") == 10


def test_only_a_job_that_ends_in_time_uses_held_room(run):
    story = run("timed-backfill")
    assert [story.start(job) for job in ("first", "short", "whole", "long")] == [0, 2, 100, 150]
    assert story.evicted == {}


def test_one_gang_goes_whole_and_the_other_stays_whole(run):
    story = run("whole-gang-victim")
    (victim,) = story.evicted
    (spared,) = {"x", "z"} - {victim}
    assert (story.evicted, story.running) == ({victim: 2}, {spared: 2, "claim": 2})
    assert story.start("claim") == 10
