"""numa-aware: policies, scores, reasons and bad input. A `Machine` has two cells of 8 CPUs."""

import pytest

from lahar.api.changes import Replace
from lahar.api.cpusets import parse_cpuset
from lahar.api.names import NUMA_POLICY
from lahar.api.objects import version_of
from lahar.scheduling.placer import Placer
from tests.scheduling.numa_machines import SINGLE, Machine, guaranteed, numa_config, pinned
from tests.support.objects import job, node, pod, pod_group, task
from tests.support.scenario import Scenario, default_but, gang, only, plugin

NO_CELL = "too few CPUs sure to be free within the NUMA nodes that its kubelet would allow"
TOO_SMALL = "NUMA nodes too small for its containers"
FOUR_AND_FOUR = [0, 1, 2, 3, 8, 9, 10, 11]


def cluster_of(*objects, **options):
    return Scenario(*objects, config=numa_config(**options))


def messages(cluster):
    return [each["message"] for each in cluster.world.cluster.objects["Event"].values()]


def numa_job(name, size, cpu, policy=SINGLE):
    return job(name, task(replicas=size, container=guaranteed(cpu)) | {"topologyPolicy": policy})


@pytest.mark.parametrize(
    ("policy", "cpus", "busy", "starts"),
    [
        (SINGLE, [4], FOUR_AND_FOUR, True),
        (SINGLE, [5], FOUR_AND_FOUR, False),
        (SINGLE, [4, 4], FOUR_AND_FOUR, True),
        (SINGLE, [3, 3, 2], FOUR_AND_FOUR, False),
        (SINGLE, [9], [], False),
        (SINGLE, ["5500m"], FOUR_AND_FOUR, True),
        ("restricted", [9], [], True),
        ("restricted", [12, 4], [], True),
        ("restricted", [5], FOUR_AND_FOUR, False),
        ("best-effort", [8], FOUR_AND_FOUR, True),
        ("best-effort", [9], FOUR_AND_FOUR, False),
        ("none", [8], FOUR_AND_FOUR, True),
    ],
)
@pytest.mark.parametrize("is_stated", [True, False])
def test_the_nodes_policy_decides_whether_or_not_the_pod_states_it(
    policy, cpus, busy, starts, is_stated
):
    stated = policy if is_stated else None
    cluster = cluster_of(*Machine("a", policy, busy=busy), pinned("p", *cpus, policy=stated))
    assert bool(cluster.placed()) == starts


@pytest.mark.parametrize(
    ("first", "cpu", "starts"),
    [
        ([(8, "init")], 8, False),
        ([(6, "init")], 7, True),
        ([(2, "init")], 4, False),  # It must follow its init container into the first cell.
        ([(2, "sidecar")], 7, True),
        ([(3, "sidecar")], 5, False),
    ],
)
def test_init_containers_pass_their_cpus_on_and_sidecars_keep_theirs(first, cpu, starts):
    machine = Machine("a", busy=[0, 1, 2, 3, 4, 5, 8])
    assert bool(cluster_of(*machine, pinned("p", cpu, first=first)).placed()) == starts


def test_reserved_cpus_are_in_the_shared_pool_but_not_to_be_had():
    cluster = cluster_of(*Machine("a", reserved=2), pinned("p", 7), pinned("q", 7), pinned("r", 6))
    assert cluster.placed() == {"p": 1, "r": 1}


def test_a_stated_policy_needs_a_static_manager_and_the_same_policy():
    dynamic = Machine("b").report(policies={"TopologyManagerPolicy": SINGLE})
    others = node("a"), node("b"), dynamic, *Machine("c", "restricted"), *Machine("d", size=4)
    cluster = cluster_of(*others, numa_job("train", 1, 5))
    assert cluster.why("train").reason == "DoesNotFitCluster"
    assert cluster.why("train").rejected_nodes == {
        "no Numatopology": 1,
        "a CPU manager that is not static": 1,
        "a topology policy other than single-numa-node": 1,
        TOO_SMALL: 1,
    }
    cluster.apply(Machine("c").report())
    assert cluster.nodes_of("train") == ["c"]


def test_a_misspelt_policy_is_named():
    cluster = cluster_of(*Machine("a"), pinned("p", 1, policy="single-numa"))
    assert "the nearest valid one is 'single-numa-node'" in cluster.why("p").message


def test_a_waiting_pod_whose_policy_is_corrected_starts():
    cluster = cluster_of(*Machine("a"), pinned("p", 4, policy="restricted"))
    assert cluster.placed() == {}
    corrected = cluster.get("Pod", "p")
    corrected["metadata"]["annotations"][NUMA_POLICY] = SINGLE
    cluster.write(Replace(corrected, version_of(corrected)))
    assert cluster.placed() == {"p": 1}


def test_a_policy_that_can_align_nothing_is_warned_of_once():
    burstable = task(replicas=2, cpu=2) | {"topologyPolicy": SINGLE}
    cluster = cluster_of(node("a"), job("train", burstable))
    assert cluster.placed() == {"train": 2}
    assert cluster.events() == [("Job", "train", "NumaPolicyIgnored")]


@pytest.mark.parametrize(("weight", "chosen"), [(10, "b"), (0, "a")])
def test_fewer_numa_nodes_score_higher(weight, chosen):
    machines = *Machine("a", "best-effort", size=4), *Machine("b", "best-effort")
    config = only(plugin("numa-aware", {"weight": weight}), plugin("binpack"))
    cluster = Scenario(*machines, pinned("p", 6, policy="best-effort"), config=config)
    assert cluster.nodes_of("p") == [chosen]


def test_a_gangs_own_pods_count_and_a_failed_trial_leaves_no_trace():
    cluster = cluster_of(*Machine("a"), numa_job("three", 3, 5))
    assert cluster.why("three").rejected_nodes == {NO_CELL: 1}
    cluster.apply(numa_job("two", 2, 8))
    assert cluster.placed() == {"two": 2}


def test_pods_come_together_only_if_every_order_of_admission_works():
    def tasks(*cpus):
        return (task(f"t{i}", container=guaranteed(cpu)) for i, cpu in enumerate(cpus))

    cluster = cluster_of(*Machine("a"), job("risky", *tasks(6, 6, 2, 2)))
    cluster.apply(job("safe", *tasks(6, 6, 2)))
    assert cluster.placed() == {"safe": 3}


def test_best_effort_takes_a_gang_with_init_containers_in_however_many_ways_it_could_lie():
    members = (pinned(f"p{n}", 40, first=[(1, "init")], group="g") for n in range(4))
    machine = Machine("a", "best-effort", cells=8, size=24)
    assert cluster_of(*machine, pod_group("g", 4), *members).placed() == {"g": 4}


def test_a_gang_with_too_many_orders_to_try_starts_where_there_is_room_to_spare():
    tasks = (task(f"t{cpu}", 4, container=guaranteed(cpu)) for cpu in range(1, 7))
    assert cluster_of(*Machine("a", size=48), job("mixed", *tasks)).placed() == {"mixed": 24}


@pytest.mark.parametrize("spoil", ["allocatable", "stray", "detail", "reserved", "policy"])
def test_a_malformed_report_takes_the_node_from_pinned_pods_until_it_is_mended(spoil):
    changed, words = {
        "allocatable": ({"numares": {"cpu": {"allocatable": "7-3"}}}, "'7-3' is not a list"),
        "stray": ({"numares": {"cpu": {"allocatable": "0-16"}}}, "CPU 16 is not in"),
        "detail": ({"cpuDetail": {}}, "spec.cpuDetail"),
        "reserved": ({"resReserved": {"cpu": "some"}}, "spec.resReserved.cpu"),
        "policy": ({"policies": {"CPUManagerPolicy": "Static"}}, "nearest valid one is 'static'"),
    }[spoil]
    machine = Machine("a")
    work = pinned("stated", 1, policy=SINGLE), pinned("silent", 1), pod("shared")
    cluster = cluster_of(node("a"), machine.report(**changed), *work)
    assert cluster.placed() == {"shared": 1}
    assert cluster.events() == [("Numatopology", "a", "MalformedNumatopology")]
    assert words in messages(cluster)[0]
    for name in ("stated", "silent"):
        assert cluster.why(name).rejected_nodes == {"a malformed Numatopology": 1}
    cluster.apply(machine.report())
    assert len(cluster.placed()) == 3


def test_lists_of_cpus():
    assert parse_cpuset("0-2, 7,9-9\n") == {0, 1, 2, 7, 9}
    assert parse_cpuset("") == set()
    for bad in ("1,,2", "-1", "0-999999999", "٣"):
        with pytest.raises(ValueError, match="not a list of CPUs"):
            parse_cpuset(bad)


@pytest.mark.parametrize(
    "config",
    [default_but(without=["numa-aware"]), default_but(plugin("numa-aware", enablePredicate=False))],
)
def test_without_the_plugin_a_stated_policy_is_warned_of(config):
    work = numa_job("train", 1, 9), numa_job("loose", 1, 1, "none")
    cluster = Scenario(*Machine("a"), *work, config=config)
    assert cluster.placed() == {"train": 1, "loose": 1}
    assert cluster.events() == [("Job", "train", "NotEnforced")]
    assert "NUMA" in messages(cluster)[0]


def test_pods_that_it_does_not_concern_are_still_placed_in_runs(monkeypatch):
    monkeypatch.delattr(Placer, "_place_one_by_one")
    cluster = cluster_of(*Machine("a", "none"), gang("pinned", 4, container=guaranteed(1)))
    cluster.apply(*Machine("b"), gang("shared", 4))
    cluster.delete("Numatopology", "b")
    cluster.apply(gang("later", 4, container=guaranteed(1)))
    assert cluster.placed() == {"pinned": 4, "shared": 4, "later": 4}
