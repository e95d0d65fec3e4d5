"""The shared scenarios of topology, through the real command. Line 1 states each outcome."""

from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.story import Story

EXAMPLE = Path(__file__).parents[2] / "examples" / "prefill-decode.yaml"


@pytest.fixture
def run(shared, result_of):
    def run(name, config="scenarios/topology.conf"):
        options = ("--config", shared / config) if config else ()
        return Story(result_of("-f", shared / f"scenarios/topology/{name}.yaml", *options))

    return run


def racks_of(story, job):
    """By pod, in order. Each rack has four nodes."""
    pods = sorted((each["name"], each["node"]) for each in story.pods if each["job"] == job)
    return [int(node[1:]) // 4 for _, node in pods if node]


@pytest.mark.parametrize("config", ["scenarios/topology.conf", None])
def test_the_partitions_take_the_two_racks_of_the_free_spine(run, config):
    assert racks_of(run("partitions", config), "llm") == [2] * 4 + [3] * 4


def test_volcanos_own_config_has_no_plugin_for_it_and_breaks_no_promise(run):
    story = run("partitions", "upstream/volcano/volcano-scheduler.conf")
    assert story.running["llm"] == 8 and len(set(racks_of(story, "llm"))) > 2


def test_one_pod_is_evicted_and_the_gang_lands_in_its_rack(run):
    story = run("preempt-one-domain")
    (victim,) = (each for each in story.pods if each["outcome"] == "evicted")
    nodes = sorted(each["node"] for each in story.pods if each["job"] == "claim")
    assert nodes in (["n0", "n1"], ["n2", "n3"]) and victim["node"] in nodes


@pytest.mark.parametrize("config", ["scenarios/topology.conf", None])
def test_two_cards_take_one_pod_each_and_the_third_waits(run, config):
    story = run("shared-card", config)
    assert Counter(each["outcome"] for each in story.pods) == {"running": 2, "pending": 1}


def test_in_the_example_prefill_has_one_leaf_and_decode_the_rest_of_the_spine(result_of):
    pods = Story(result_of("-f", EXAMPLE)).pods
    leaves = Counter((each["name"].rpartition("-")[0], each["node"][4]) for each in pods)
    assert leaves == {("", "a"): 1, ("serve-prefill", "c"): 2, ("serve-decode", "d"): 4}
