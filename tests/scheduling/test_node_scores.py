"""nodeorder and binpack. Ties go to the first node, so in each scenario the second must win."""

import pytest

from lahar.api.affinity import PREFERRED
from tests.support.objects import node, pod, required, term
from tests.support.scenario import Scenario, gang, only, plugin

WEIGHTS = [
    *("leastrequested", "mostrequested", "balancedresource", "nodeaffinity", "podaffinity"),
    *("tainttoleration", "imagelocality", "podtopologyspread"),
]
DB = {"app": "db"}


def nodeorder(switches=None, **weights):
    arguments = {f"{name}.weight": weights.get(name, 0) for name in WEIGHTS}
    return only(plugin("nodeorder", arguments, **switches or {}), plugin("predicates"))


def chosen(config, *objects):
    return Scenario(*objects, config=config).nodes_of("p")


def preferring(field, weight=1, **fields):
    return {field: {PREFERRED: [{"weight": weight, **fields}]}}


def preferring_zone(zone, weight=1):
    wanted = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    return preferring("nodeAffinity", weight, preference=wanted)


def with_image(obj, name):
    return obj | {"status": obj["status"] | {"images": [{"names": [name], "sizeBytes": 2**29}]}}


PLAIN = node("first"), node("second", labels={"zone": "b"})
SOFT_TAINT = {"key": "spot", "effect": "PreferNoSchedule"}
SOFT_SPREAD = term(**DB) | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
SCENARIOS = {
    "leastrequested: the emptier node": (*PLAIN, pod("x", nodeName="first"), pod("p")),
    "mostrequested: the fuller node": (*PLAIN, pod("x", nodeName="second"), pod("p")),
    "balancedresource: cpu and memory filled alike": (
        *PLAIN,
        pod("x", cpu=None, memory="32Gi", nodeName="second"),
        pod("p", cpu=4),
    ),
    "balancedresource: GPUs filled as the rest": (
        node("first", gpus=2),
        node("second", gpus=8),
        pod("p", cpu=2, memory="16Gi", gpus=2),
    ),
    "nodeaffinity: the preferred node": (*PLAIN, pod("p", affinity=preferring_zone("b"))),
    "podaffinity: near a preferred pod": (
        *PLAIN,
        pod("db", labels=DB, nodeName="second"),
        pod("p", affinity=preferring("podAffinity", podAffinityTerm=term(**DB))),
    ),
    "podaffinity: away from a shunned pod": (
        *PLAIN,
        pod("db", labels=DB, nodeName="first"),
        pod("p", affinity=preferring("podAntiAffinity", podAffinityTerm=term(**DB))),
    ),
    "podaffinity: away from a pod that shuns it": (
        *PLAIN,
        pod(
            "x",
            nodeName="first",
            affinity=preferring("podAntiAffinity", podAffinityTerm=term(**DB)),
        ),
        pod("p", labels=DB),
    ),
    "podaffinity: near a pod that requires it": (
        *PLAIN,
        pod("x", nodeName="second", affinity=required("podAffinity", term(**DB))),
        pod("p", labels=DB),
    ),
    "tainttoleration: the untainted node": (node("first", taints=[SOFT_TAINT]), PLAIN[1], pod("p")),
    "imagelocality: the node that has the image": (
        PLAIN[0],
        with_image(PLAIN[1], "busybox:latest"),
        pod("p"),
    ),
    "podtopologyspread: the node with fewer of its kind": (
        *PLAIN,
        pod("db", labels=DB, nodeName="first"),
        pod("p", labels=DB, topologySpreadConstraints=[SOFT_SPREAD]),
    ),
}


@pytest.mark.parametrize("title", SCENARIOS)
def test_each_weight_of_nodeorder_turns_its_score_on(title):
    weight = {title.partition(":")[0]: 1}
    assert chosen(nodeorder(**weight), *SCENARIOS[title]) == ["second"]
    assert chosen(nodeorder(), *SCENARIOS[title]) == ["first"]
    assert chosen(nodeorder({"enableNodeOrder": False}, **weight), *SCENARIOS[title]) == ["first"]


@pytest.mark.parametrize(("preference", "expected"), [(12, "first"), (13, "second")])
def test_node_affinity_adds_its_weight_as_it_is_to_scores_of_0_to_100(preference, expected):
    # With half of its CPUs in use, the second node is 25 points behind.
    objects = (
        *PLAIN,
        pod("x", cpu=4, nodeName="second"),
        pod("p", affinity=preferring_zone("b", preference)),
    )
    assert chosen(nodeorder(leastrequested=1, nodeaffinity=2), *objects) == [expected]


def test_a_tolerated_soft_taint_costs_nothing():
    tolerant = pod("p", tolerations=[{"key": "spot", "operator": "Exists"}])
    objects = node("first", taints=[SOFT_TAINT]), node("second"), tolerant
    assert chosen(nodeorder(tainttoleration=1), *objects) == ["first"]


def test_nodeorder_spreads_a_gang_and_binpack_packs_it():
    objects = node("a"), node("b"), gang("p", 4)
    assert chosen(only(plugin("nodeorder")), *objects) == ["a", "a", "b", "b"]
    assert chosen(only(plugin("binpack")), *objects) == ["a"] * 4


def binpack(**arguments):
    return only(plugin("binpack", {f"binpack.{key}": value for key, value in arguments.items()}))


def test_binpack_takes_the_fullest_node_that_has_room():
    loads = (pod(f"on-{name}", cpu=cpu, nodeName=name) for name, cpu in (("b", 5), ("c", 7)))
    assert chosen(binpack(), node("a"), node("b"), node("c"), *loads, pod("p", cpu=2)) == ["b"]


ONE_FULL_OF_EACH = (
    *(node(name, gpus=8) for name in ("empty", "cpu", "memory", "gpu")),
    pod("x", cpu=4, nodeName="cpu"),
    pod("y", cpu=None, memory="40Gi", nodeName="memory"),
    pod("z", cpu=None, gpus=6, nodeName="gpu"),
)
GPUS = {"resources": "example.com/fpga, nvidia.com/gpu"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, "memory"),
        ({"cpu": 2}, "cpu"),
        ({"memory": 0}, "cpu"),
        (GPUS, "gpu"),
        (GPUS | {"cpu": 2}, "cpu"),
        (GPUS | {"cpu": 2, "resources.nvidia.com/gpu": 2}, "gpu"),
        ({"weight": 0}, "empty"),
    ],
    ids=str,
)
def test_binpack_weighs_the_resources_as_it_is_told(arguments, expected):
    asks_for_all = pod("p", memory="1Gi", gpus=1)
    assert chosen(binpack(**arguments), *ONE_FULL_OF_EACH, asks_for_all) == [expected]


def test_binpack_judges_only_the_resources_that_the_pod_asks_for():
    assert chosen(binpack(**GPUS), *ONE_FULL_OF_EACH, pod("p")) == ["cpu"]


@pytest.mark.parametrize(("weight", "expected"), [(0.5, "first"), (2, "second")])
def test_the_scores_of_all_plugins_are_added(weight, expected):
    config = only(plugin("nodeorder"), plugin("binpack", {"binpack.weight": weight}))
    objects = *PLAIN, pod("x", memory="8Gi", nodeName="second"), pod("p", memory="8Gi")
    assert chosen(config, *objects) == [expected]
