"""Sub-groups and partitions: gangs within a gang."""

from lahar.api.objects import labels_of
from lahar.api.pods import node_of
from tests.scheduling.topology.network import (
    SOFT,
    by_label,
    hard,
    in_partitions,
    lose,
    members,
    network,
    racks_by_partition,
    racks_of,
    squatter,
)
from tests.support.hypernodes import leaf
from tests.support.objects import job, node, pod, pod_group, task
from tests.support.scenario import Scenario, default_but, plugin


def teams_placed(cluster):
    return sorted(labels_of(each)["team"] for each in cluster.pods("g") if node_of(each))


def test_each_partition_has_a_rack_and_all_share_a_spine():
    cluster = Scenario(*network(), squatter("n000"), squatter("n001"))
    cluster.apply(job("llm", in_partitions("w", 2, 3, hard(1)), networkTopology=hard(2)))
    assert racks_by_partition(cluster, "llm") == {0: ["r10"] * 3, 1: ["r11"] * 3}


def test_enough_nodes_in_a_spine_are_not_enough_if_its_racks_split_them_badly():
    cluster = Scenario(*network(spines=1), squatter("n000"), squatter("n001"))
    cluster.apply(job("llm", in_partitions("w", 2, 3, hard(1)), networkTopology=hard(2)))
    assert cluster.why("llm").message == (
        "it needs 2 sub-groups of 3 pods (w), each in one HyperNode of tier 1 or lower, and all in "
        "one HyperNode of tier 2 or lower, and now the roomiest, s0, has room for 1 of them"
    )
    cluster.delete("Job", "on-n000")
    assert racks_of(cluster, "llm") == {"r00": 3, "r01": 3}


def test_partitions_of_a_job_with_no_limit_of_its_own_still_stay_close():
    cluster = Scenario(*network(), squatter("n000"))
    cluster.apply(job("llm", in_partitions("w", 2, 4, hard(1))))
    assert racks_of(cluster, "llm") == {"r10": 4, "r11": 4}


def test_a_soft_partition_spans_racks_only_when_it_must():
    cluster = Scenario(*network(spines=1), job("llm", in_partitions("w", 2, 3, SOFT)))
    cluster.apply(job("last", in_partitions("w", 1, 2, SOFT)))
    assert racks_by_partition(cluster, "llm") == {0: ["r00"] * 3, 1: ["r01"] * 3}
    assert racks_of(cluster, "last") == {"r00": 1, "r01": 1}


def test_prefill_keeps_to_one_leaf_while_decode_spans_the_spine():
    prefill = task("prefill", 3, gpus=8) | {"networkTopology": hard(1)}
    cluster = Scenario(*network(), squatter("n000"))
    cluster.apply(job("serve", task("decode", 8, gpus=4), prefill, networkTopology=hard(2)))
    racks = {"prefill": set(), "decode": set()}
    for each in cluster.pods("serve"):
        racks[labels_of(each)["volcano.sh/task-spec"]].add(node_of(each)[1:3])
    assert len(racks["prefill"]) == 1 and racks["prefill"] | racks["decode"] == {"00", "01"}


def test_parts_of_unlike_sizes_are_packed_where_the_first_choice_fails():
    """The 3 fits the rack of 4 most tightly, which leaves room for only two of the 2s."""
    sizes = {"a": 4, "b": 5}
    nodes = {rack: [f"{rack}{n}" for n in range(size)] for rack, size in sizes.items()}
    cluster = Scenario(
        *(node(name, gpus=8) for names in nodes.values() for name in names),
        *(leaf(rack, *names) for rack, names in nodes.items()),
        job("llm", in_partitions("x", 1, 3, hard(1)), in_partitions("y", 3, 2, hard(1))),
    )
    assert cluster.placed() == {"llm": 9}


def test_a_part_may_keep_to_a_domain_of_another_network():
    cliques = [leaf(f"nv{n}", f"n{n}03", f"n{n}10", tierName="nv") for n in (0, 1)]
    cluster = Scenario(*network(), *cliques, squatter("n003"))
    cluster.apply(job("llm", in_partitions("w", 1, 2, hard("nv")), networkTopology=hard("spine")))
    assert cluster.nodes_of("llm") == ["n103", "n110"]


def test_partitions_beyond_the_minimum_start_whole_or_not_at_all():
    cluster = Scenario(*(node(f"n{index:03}", gpus=8) for index in range(8)))
    cluster.apply(job("llm", in_partitions("w", 4, 3, least=1)))
    assert {key: len(racks) for key, racks in racks_by_partition(cluster, "llm").items()} == {
        0: 3,
        1: 3,
    }
    cluster.apply(node("n008", gpus=8))
    assert cluster.placed() == {"llm": 9}


def test_the_minimum_of_sub_groups_holds_though_min_member_is_met():
    cluster = Scenario(node("n"), pod_group("g", 1, subGroupPolicy=by_label(2, minimum=2)))
    cluster.apply(*members("a", 2), *members("b", 1), *members("c", 1))
    assert cluster.placed() == {}
    assert cluster.why("g").message.startswith("its sub-group team/")

    cluster.apply(*members("c", 1, start=1))
    assert teams_placed(cluster) == ["a", "a", "c", "c"]
    wait = cluster.why("g")
    assert wait.message == "its sub-group team/b needs 2 pods to place together, and has 1"


def test_a_pod_that_matches_no_policy_is_placed_by_itself():
    cluster = Scenario(node("n"), pod_group("g", 1, subGroupPolicy=by_label(2)), *members("a", 1))
    cluster.apply(pod("loner", "g"))
    assert [each["metadata"]["name"] for each in cluster.pods() if node_of(each)] == ["loner"]


def test_a_sub_group_that_fits_is_not_kept_back_by_one_that_does_not():
    cluster = Scenario(node("n"), pod_group("g", 1, subGroupPolicy=by_label(2, minimum=1)))
    cluster.apply(*members("a", 2, cpu=5), *members("b", 2, cpu=3))
    assert teams_placed(cluster) == ["b", "b"]


def test_with_sub_job_readiness_off_pods_are_placed_one_by_one():
    config = default_but(plugin("gang", enabledSubJobReady=False))
    group = pod_group("g", 1, subGroupPolicy=by_label(2, minimum=2))
    assert Scenario(node("n"), group, *members("a", 1), config=config).placed() == {"g": 1}


def test_a_replacement_rejoins_its_partition_and_not_a_tighter_rack():
    cluster = Scenario(*network(), squatter("n100"), squatter("n101"), squatter("n102"))
    cluster.apply(job("llm", in_partitions("w", 2, 3, hard(1))))
    before = racks_by_partition(cluster, "llm")
    lose(cluster, "llm-w-4")
    assert racks_by_partition(cluster, "llm") == before


def test_a_broken_partition_is_released_alone_if_the_job_can_do_without_it():
    cluster = Scenario(*network(), job("llm", in_partitions("w", 2, 4, hard(1), least=1)))
    kept = cluster.get("Pod", "llm-w-0")["metadata"]["uid"]
    lose(cluster, "llm-w-4")
    cluster.advance(200)
    cluster.restart_scheduler()
    assert racks_of(cluster, "llm") == {"r00": 4, "r01": 3}
    assert "with its sub-group w/1" in cluster.why("llm").message
    assert "Broken" in cluster.conditions("llm")

    cluster.advance(140)
    assert racks_by_partition(cluster, "llm") == {0: ["r00"] * 4, 1: ["r10"] * 4}
    assert cluster.get("Pod", "llm-w-0")["metadata"]["uid"] == kept
    assert "Broken" not in cluster.conditions("llm")


def test_a_broken_partition_heals_though_another_cannot():
    cluster = Scenario(*network(), job("llm", in_partitions("w", 3, 4, hard(1), least=1)))
    lose(cluster, "llm-w-0")
    cluster.delete("Pod", "llm-w-4")
    sizes = {key: len(racks) for key, racks in racks_by_partition(cluster, "llm").items()}
    assert sizes == {0: 3, 1: 4, 2: 4}


def test_a_gang_that_loses_a_sub_group_that_it_needs_is_released_whole():
    cluster = Scenario(node("n"), pod_group("g", 1, subGroupPolicy=by_label(2, minimum=2)))
    cluster.apply(*members("a", 2), *members("b", 2))
    cluster.delete("Pod", "b-0")
    cluster.advance(299)
    assert cluster.placed() == {"g": 3}
    cluster.advance(2)
    assert cluster.placed() == {}


def test_tidying_a_finished_pod_away_breaks_no_sub_group():
    cluster = Scenario(node("n"), pod_group("g", 1, subGroupPolicy=by_label(2, minimum=1)))
    cluster.apply(*members("a", 1), *members("a", 1, 1, annotations={"lahar/run-for": "1s"}))
    cluster.advance(2)
    cluster.delete("Pod", "a-1")
    cluster.advance(600)
    assert cluster.placed() == {"g": 1}


def test_scaling_down_by_a_partition_leaves_the_others_running():
    cluster = Scenario(*network(), job("llm", in_partitions("w", 3, 2, hard(1), least=1)))
    before = racks_by_partition(cluster, "llm")
    cluster.apply(job("llm", in_partitions("w", 2, 2, hard(1), least=1)))
    cluster.advance(600)
    assert racks_by_partition(cluster, "llm") == {0: before[0], 1: before[1]}
    assert cluster.events() == []
