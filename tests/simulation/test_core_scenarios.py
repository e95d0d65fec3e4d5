"""The shared scenarios, through the real command. Each states its right outcome on line 1."""

from collections import Counter

import pytest


@pytest.fixture
def run(shared, result_of):
    def run(name):
        result = result_of("-f", shared / f"scenarios/core/{name}.yaml")
        lives = [(pod["job"], pod["started"], pod["ended"]) for pod in result["pods"]]
        return Counter(lives), {each["job"]: each for each in result["waiting"]}

    return run


def test_one_gang_starts_whole_at_once_and_the_other_when_it_ends(run):
    assert run("two-gangs") == ({("a", 0, 60): 6, ("b", 60, 120): 6}, {})


def test_a_job_waits_when_its_queue_would_pass_its_capability(run):
    lives, waiting = run("capability")
    assert lives == {("a", 0, None): 1, ("b", None, None): 1}
    assert "would reach cpu 19, and its capability is 10" in waiting["b"]["message"]


def test_an_init_container_counts_so_that_the_second_job_waits(run):
    lives, waiting = run("init-container")
    assert lives == {("a", 0, None): 1, ("b", None, None): 1}
    assert waiting["b"]["reason"] == "NotEnoughResources"
