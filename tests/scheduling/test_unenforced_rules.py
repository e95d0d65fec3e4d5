"""A config that disables a constraint's plugin gives the job a warning event."""

import pytest

from tests.support.objects import node, pod, required, term
from tests.support.scenario import Scenario, bare_gang, default_but, gang, plugin

WEB = {"app": "web"}
SPREAD = term("zone", **WEB) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
# No node here meets any of these.
CONSTRAINTS = {
    "predicate.NodeAffinityEnable": ({"nodeSelector": {"pool": "none"}}, "node selector"),
    "predicate.PodAffinityEnable": ({"affinity": required("podAffinity", term(**WEB))}, "pod aff"),
    "predicate.PodTopologySpreadEnable": ({"topologySpreadConstraints": [SPREAD]}, "spread"),
}


def messages(cluster):
    return [cluster.get("Event", name)["message"] for name in cluster.names("Event")]


@pytest.mark.parametrize("argument", CONSTRAINTS)
def test_a_job_is_warned_once_however_its_constraint_was_disabled(argument):
    spec, words = CONSTRAINTS[argument]
    for config in (
        default_but(plugin("predicates", {argument: False})),
        default_but(plugin("predicates", enablePredicate=False)),
        default_but(without=["predicates"]),
    ):
        cluster = Scenario(node("a"), gang("train", 2, **spec), gang("plain"), config=config)
        cluster.restart_scheduler()
        cluster.delete("Pod", "train-w-0")
        assert cluster.placed() == {"train": 2, "plain": 1}
        assert cluster.events() == [("Job", "train", "NotEnforced")]
        assert words in messages(cluster)[0]


def test_disabling_one_predicate_leaves_the_others_on():
    config = default_but(plugin("predicates", {"predicate.NodeAffinityEnable": False}))
    jobs = (gang(f"j{index}", **spec) for index, (spec, _) in enumerate(CONSTRAINTS.values()))
    assert Scenario(node("a"), *jobs, config=config).placed() == {"j0": 1}


def test_taints_can_be_disabled_but_cordons_cannot():
    config = default_but(plugin("predicates", {"predicate.TaintTolerationEnable": False}))
    tainted = node("b", taints=[{"key": "spot", "effect": "NoSchedule"}])
    cluster = Scenario(node("a", unschedulable=True), tainted, pod("p"), config=config)
    assert cluster.nodes_of("p") == ["b"]


@pytest.mark.parametrize(
    "config", [default_but(without=["gang"]), default_but(plugin("gang", enableJobReady=False))]
)
def test_without_the_gang_plugin_a_gang_starts_in_part_and_is_warned(config):
    cluster = Scenario(node("a", 2), config=config)
    cluster.world.write(cluster.admit(gang("train", 3)))
    cluster.world.settle()
    assert cluster.placed() == {"train": 2}
    assert messages(cluster) == [
        "the scheduler's config has nothing that enforces its gang minimum"
    ]
    assert "gang default/train" in cluster.checker.violations[0]


def test_work_that_is_no_job_is_warned_on_its_pod_group_or_pod():
    picky = {"nodeSelector": {"pool": "none"}}
    work = *bare_gang("group", 2, **picky), pod("lone", **picky)
    cluster = Scenario(node("a"), *work, config=default_but(without=["predicates"]))
    assert sorted(cluster.events()) == [
        ("Pod", "lone", "NotEnforced"),
        ("PodGroup", "group", "NotEnforced"),
    ]


def test_the_default_config_warns_of_nothing():
    cluster = Scenario(
        node("a", labels={"pool": "a"}), gang("train", 2, nodeSelector={"pool": "a"})
    )
    assert (cluster.placed(), cluster.events()) == ({"train": 2}, [])
