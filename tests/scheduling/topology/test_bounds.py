"""A job's own `networkTopology`."""

import pytest

from lahar.api.changes import Create
from tests.scheduling.topology.network import (
    SOFT,
    hard,
    network,
    racks_of,
    squatter,
    training,
)
from tests.support.hypernodes import hypernode, labelled, leaf, matching, parent
from tests.support.objects import host_port, job, node, task
from tests.support.scenario import Scenario, default_but, plugin

PLUGIN = "network-topology-aware"


def one_in_each_rack():
    return [squatter(f"n{rack}0") for rack in ("00", "01", "10", "11")]


@pytest.mark.parametrize("limit", [1, "rack"])
def test_a_hard_limit_waits_for_one_rack_though_the_cluster_has_room(limit):
    cluster = Scenario(*network(), *one_in_each_rack())
    cluster.apply(training("llm", 4, hard(limit)))
    wait = cluster.why("llm")
    assert wait.reason == "NotEnoughResources"
    assert f"in one HyperNode of tier {limit} or lower, and now the roomiest, r00," in wait.message
    assert wait.message.endswith("has room for 3")

    cluster.delete("Job", "on-n100")
    assert racks_of(cluster, "llm") == {"r10": 4}


@pytest.mark.parametrize("topology", [hard(3), hard("core"), SOFT, {"mode": "hard"}])
def test_the_lowest_tier_with_room_wins(topology):
    cluster = Scenario(*network(), *one_in_each_rack()[:3])
    cluster.apply(training("small", 4, topology))
    cluster.apply(training("large", 5, topology))
    assert racks_of(cluster, "small") == {"r11": 4}
    assert racks_of(cluster, "large") == {"r00": 3, "r01": 2}


def test_a_job_that_must_span_racks_spans_few():
    cluster = Scenario(*network(spines=1, racks=4), squatter("n000"), squatter("n010"))
    cluster.apply(squatter("n011"), training("llm", 10, hard(2)))
    assert racks_of(cluster, "llm") == {"r02": 4, "r03": 4, "r01": 2}


def test_a_soft_limit_is_crossed_when_it_must_be():
    outside = node("x999", gpus=8)
    cluster = Scenario(*network(), outside, training("llm", 17, SOFT | {"highestTierAllowed": 1}))
    assert cluster.placed() == {"llm": 17}


def test_small_jobs_fill_the_racks_in_use_so_that_a_large_one_finds_a_whole_spine():
    cluster = Scenario(*network(), squatter("n110"))
    for index, size in enumerate([2, 1, 3]):
        cluster.apply(training(f"small{index}", size, hard(1)))
    cluster.apply(training("large", 8, hard(2)))
    assert racks_of(cluster, "large") == {"r00": 4, "r01": 4}


@pytest.mark.parametrize(("is_on", "racks"), [(True, {"r11"}), (False, {"r00"})])
def test_pods_without_topology_go_to_the_racks_in_use(is_on, racks):
    arguments = {"hypernode.binpack.normal-pod.enable": is_on}
    cluster = Scenario(*network(), squatter("n110"), config=default_but(plugin(PLUGIN, arguments)))
    cluster.apply(training("plain", 3))
    assert racks_of(cluster, "plain").keys() == racks


def test_pods_without_topology_use_the_nodes_outside_the_network_first():
    cluster = Scenario(*network(), squatter("n110"), node("x999", cpu=64, gpus=8))
    cluster.apply(training("plain", 1))
    assert cluster.nodes_of("plain") == ["x999"]


@pytest.mark.parametrize(("cpu", "memory", "rack"), [(9, 1, "r00"), (1, 9, "r01")])
def test_the_binpack_weights_choose_between_racks_with_equal_room(cpu, memory, rack):
    weights = {"hypernode.binpack.cpu": cpu, "hypernode.binpack.memory": memory}
    cluster = Scenario(*network(spines=1), config=default_but(plugin(PLUGIN, weights)))
    cluster.apply(squatter("n000", cpu=60), squatter("n010", memory="60Gi"))
    cluster.apply(training("llm", 2, hard(1), memory="1Gi"))
    assert racks_of(cluster, "llm") == {rack: 2}


def test_an_elastic_job_starts_where_all_of_it_fits_and_never_grows_past_its_limit():
    cluster = Scenario(*network(), squatter("n000"), squatter("n001"))
    cluster.apply(training("fits", 4, hard(1), minimum=1))
    cluster.apply(training("too-large", 6, hard(1), minimum=1))
    assert list(racks_of(cluster, "fits").values()) == [4]
    assert list(racks_of(cluster, "too-large").values()) == [4]
    assert "with its placed pods" in cluster.why("too-large").message


def test_a_replacement_waits_for_its_own_rack():
    cluster = Scenario(*network(), training("llm", 4, hard(1)))
    lost = cluster.pods("llm")[0]
    name = lost["spec"]["nodeName"]
    cluster.apply(node(name, cpu=64, gpus=8, unschedulable=True))
    cluster.delete("Pod", lost["metadata"]["name"])
    cluster.restart_scheduler()
    assert racks_of(cluster, "llm") == {"r00": 3}

    cluster.apply(node(name, cpu=64, gpus=8))
    assert racks_of(cluster, "llm") == {"r00": 4}


def test_a_gang_that_cannot_heal_in_its_rack_moves_whole():
    cluster = Scenario(*network(), training("llm", 4, hard(1)))
    cluster.apply(node("n000", cpu=64, gpus=8, unschedulable=True))
    lost = next(each for each in cluster.pods("llm") if each["spec"]["nodeName"] == "n000")
    cluster.delete("Pod", lost["metadata"]["name"])
    cluster.advance(400)
    assert racks_of(cluster, "llm") == {"r01": 4}


def test_other_rules_may_rule_out_the_tightest_rack():
    port = host_port(8000)
    cluster = Scenario(*network(), squatter("n000", gpus=1, container=port))
    cluster.apply(training("llm", 4, hard(1), gpus=1, container=port))
    assert racks_of(cluster, "llm") == {"r01": 4}


def test_unlike_tasks_that_fit_no_rack_together_are_owed_nothing():
    tasks = task("a", 3, gpus=8), task("b", 2, cpu=2, gpus=8)
    cluster = Scenario(*network(), job("llm", *tasks, networkTopology=hard(1)))
    wait = cluster.why("llm")
    assert (wait.reason, wait.stalled) == ("DoesNotFitCluster", True)
    assert wait.message.endswith(
        "nvidia.com/gpu 40, and even if the nodes were empty the roomiest, r00, has 32"
    )


def test_a_job_too_large_for_any_rack_starts_when_one_grows():
    cluster = Scenario(*network(), node("n004", gpus=8), training("llm", 5, hard(1)))
    assert cluster.why("llm").reason == "DoesNotFitCluster"
    cluster.apply(leaf("r00", *[f"n00{n}" for n in range(5)]))
    assert racks_of(cluster, "llm") == {"r00": 5}


def test_a_node_joins_a_rack_by_its_label_or_its_name():
    rack = hypernode("a", 1, labelled(matchLabels={"rack": "a"}), matching("^gpu-"))
    cluster = Scenario(rack, node("late", gpus=8), training("llm", 2, hard(1)))
    cluster.apply(node("gpu-1", gpus=8))
    assert cluster.placed() == {}
    cluster.apply(node("late", gpus=8, labels={"rack": "a"}))
    assert cluster.nodes_of("llm") == ["gpu-1", "late"]


def test_an_unknown_tier_name_is_a_reason_and_not_a_free_hand():
    cluster = Scenario(*network(), training("llm", 1, hard("pod")))
    wait = cluster.why("llm")
    assert (wait.reason, wait.stalled) == ("NetworkTopology", True)
    assert wait.message == "no HyperNode has the tierName pod (they have core, rack, spine)"

    cluster.apply(leaf("r00", "n000", tierName="pod"))
    assert cluster.nodes_of("llm") == ["n000"]


def test_an_unknown_tier_name_in_a_soft_limit_is_a_warning():
    cluster = Scenario(*network(), training("llm", 4, SOFT | {"highestTierName": "pod"}))
    assert racks_of(cluster, "llm") == {"r00": 4}
    assert cluster.events() == [("Job", "llm", "NetworkTopology")]


def test_without_hypernodes_a_hard_limit_waits_and_a_soft_one_runs():
    cluster = Scenario(node("n", gpus=16), training("a", 1, hard(1)), training("b", 1, SOFT))
    assert cluster.placed() == {"b": 1}
    assert cluster.why("a").message == "no HyperNode is of tier 1 or lower"


def test_a_tier_name_tells_two_networks_apart():
    clique = leaf("nv", "n003", "n010", tierName="nvlink")
    cluster = Scenario(*network(), clique, training("llm", 2, hard("nvlink")))
    assert cluster.nodes_of("llm") == ["n003", "n010"]


@pytest.mark.parametrize(
    ("children", "fault"),
    [(["r00", "rogue"], "rogue is in a cycle"), (["r00"], "r00 has two parents")],
)
def test_a_fault_that_got_past_admission_stops_only_the_jobs_that_need_that_subtree(
    children, fault
):
    cluster = Scenario(*network())
    cluster.write(Create(parent("rogue", 2, *children)))
    cluster.apply(training("first", 8, hard(2)))
    cluster.apply(training("second", 8, hard(2)))
    assert racks_of(cluster, "first") == {"r10": 4, "r11": 4}
    assert "cannot be trusted" in (message := cluster.why("second").message)
    assert fault in message or "r00 has two parents" in message

    cluster.apply(training("in-a-rack", 4, hard(1), run_for="1s"))
    assert cluster.placed()["in-a-rack"] == 4
    cluster.delete("HyperNode", "rogue")
    cluster.advance(2)
    assert racks_of(cluster, "second") == {"r00": 4, "r01": 4}


def test_a_job_whose_racks_were_redrawn_under_it_says_so():
    cluster = Scenario(*network(), training("llm", 5, hard(1), minimum=1))
    cluster.apply(leaf("r00", "n000", "n001"))
    assert "the pods that it has placed are not in one HyperNode" in cluster.why("llm").message


@pytest.mark.parametrize(
    "config",
    [default_but(without=[PLUGIN]), default_but(plugin(PLUGIN, enabledHyperNodeGradient=False))],
)
def test_a_config_without_the_plugin_warns_the_job(config):
    cluster = Scenario(*network(), config=config)
    cluster.apply(training("llm", 5, hard(1)))
    assert cluster.placed() == {"llm": 5}
    assert cluster.events() == [("Job", "llm", "NotEnforced")]


def test_a_job_is_not_refused_for_another_limits_sake():
    cluster = Scenario(*network(), *one_in_each_rack())
    cluster.apply(training("tight", 4, hard(1)), training("loose", 4, hard(2)))
    assert {"tight", "loose"} & cluster.placed().keys() == {"loose"}
