"""resource-strategy-fit."""

import json
import re

import pytest

from lahar.api.errors import InvalidError
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config, load_config
from lahar.scheduling.waits import Reason
from tests.support.objects import agent_pod, node, pod
from tests.support.scenario import Scenario, elastic, gang, only, plugin

GPU, FPGA = "nvidia.com/gpu", "example.com/fpga"
TYPE, WEIGHTS = "volcano.sh/resource-strategy-scoring-type", "volcano.sh/resource-strategy-weight"
MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
# The arguments that Volcano documents.
DOCUMENTED = b"""
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: gang
  - name: resource-strategy-fit
    arguments:
      resourceStrategyFitWeight: 10
      resources:
        nvidia.com/gpu: {type: MostAllocated, weight: 2}
        cpu: {type: LeastAllocated, weight: 1}
      sra:
        enable: true
        resources: nvidia.com/gpu
        weight: 10
        resourceWeight: {nvidia.com/gpu: 1}
      proportional:
        enable: false
        resources: nvidia.com/gpu
        resourceProportion: {nvidia.com/gpu.cpu: 4, nvidia.com/gpu.memory: 8}
"""


def config(**arguments):
    return only(plugin("gang"), plugin("resource-strategy-fit", arguments))


def chosen(annotations=None, **arguments):
    """One node has much of its CPU in use, and one many of its GPUs. Ties go to the half-full."""
    return Scenario(
        *(node(name, gpus=8) for name in ("half", "cpu-full", "gpu-full")),
        pod("x", nodeName="half", cpu=4, gpus=4),
        pod("y", nodeName="cpu-full", cpu=6, gpus=2),
        pod("z", nodeName="gpu-full", cpu=2, gpus=6),
        pod("p", gpus=1, annotations=annotations),
        config=config(**arguments),
    ).nodes_of("p")


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({}, "gpu-full"),
        ({"cpu": MOST}, "cpu-full"),
        ({GPU: {}}, "cpu-full"),
        ({"cpu": MOST, GPU: MOST | {"weight": 2}}, "gpu-full"),
        ({"cpu": MOST | {"weight": 2}, GPU: MOST}, "cpu-full"),
        ({"nvidia.com/*": MOST}, "gpu-full"),
        ({"nvidia*": MOST, "nvidia.com/*": LEAST}, "cpu-full"),
        ({"nvidia.com/gpu*": MOST, GPU: LEAST}, "cpu-full"),
        ({"amd.com/*": MOST, "memory": MOST}, "half"),
    ],
)
def test_each_resource_that_the_pod_asks_for_has_its_strategy(resources, expected):
    assert chosen(resources=resources) == [expected]


def test_a_weight_of_zero_turns_the_strategies_off():
    assert chosen(resourceStrategyFitWeight=0) == ["half"]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({TYPE: "MostAllocated"}, "cpu-full"),
        ({WEIGHTS: f'{{"{GPU}": 1}}'}, "cpu-full"),
        ({TYPE: "MostAllocated", WEIGHTS: f'{{"{GPU}": 5, "cpu": 1}}'}, "gpu-full"),
    ],
)
def test_a_pod_may_state_its_own_strategy(annotations, expected):
    assert chosen(annotations) == [expected]


@pytest.mark.parametrize(
    ("key", "value"),
    [(TYPE, "Most"), *((WEIGHTS, v) for v in ("cpu=2", "[1]", '{"cpu": -1}', '{"cpu": true}'))],
)
def test_a_pod_with_a_malformed_annotation_waits_until_it_is_mended(key, value):
    cluster = Scenario(node("a"), pod("p", annotations={key: value}), config=config())
    wait = cluster.why("p")
    assert wait.reason == Reason.INVALID
    assert f"{key} must be" in wait.message
    assert repr(value) in wait.message
    cluster.apply(pod("p", annotations={key: "MostAllocated" if key == TYPE else "{}"}))
    assert cluster.nodes_of("p") == ["a"]


def test_the_agent_scheduler_scores_alike_and_tells_of_a_malformed_annotation():
    cluster = Scenario(node("a"), node("b"), pod("x", nodeName="b"))
    document = {"actions": "allocate", "tiers": [{"plugins": [plugin("resource-strategy-fit")]}]}
    cluster.world.agents = AgentScheduler(load_agent_config(json.dumps(document).encode()))
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(
        agent_pod("good", annotations={TYPE: "MostAllocated"}),
        agent_pod("bad", annotations={TYPE: "Most"}),
    )
    assert cluster.nodes_of("good") == ["b"]
    assert f"{TYPE} must be" in cluster.why("bad").message


def test_the_documented_config_packs_gpus_and_keeps_other_pods_off_their_nodes():
    documented = load_config(DOCUMENTED)
    nodes = node("g1", gpus=8), node("g2", gpus=8), node("c1"), node("c2")
    cluster = Scenario(*nodes, gang("train", 3, gpus=2), gang("etl", 4), config=documented)
    assert documented.warnings == ()
    assert cluster.nodes_of("train") == ["g1"] * 3
    assert cluster.nodes_of("etl") == ["c1", "c1", "c2", "c2"]


def test_sra_uses_the_nodes_with_the_most_precious_resources_last():
    sra = {"enable": True, "resources": f"{GPU}, {FPGA}", "resourceWeight": {GPU: 3}}
    cluster = Scenario(
        node("both", cpu=1, gpus=1, extra={FPGA: 1}),
        node("gpu", cpu=1, gpus=1),
        node("fpga", cpu=1, extra={FPGA: 1}),
        node("plain", cpu=1),
        *(pod(f"p{number}") for number in range(4)),
        config=config(sra=sra),
    )
    order = [cluster.nodes_of(f"p{number}") for number in range(4)]
    assert order == [["plain"], ["fpga"], ["gpu"], ["both"]]


def proportional(*objects, enable=True):
    rates = {f"{GPU}.cpu": 4, f"{GPU}.memory": 8}
    given = {"enable": enable, "resources": GPU, "resourceProportion": rates}
    two_gpus = node("a", cpu=12, memory="20G", gpus=2)
    return Scenario(two_gpus, *objects, config=config(proportional=given))


@pytest.mark.parametrize(
    ("asked", "fitting"), [({"cpu": 1}, 4), ({"cpu": None, "memory": "2G"}, 2)]
)
def test_proportional_keeps_cpu_and_memory_for_each_idle_gpu(asked, fitting):
    cluster = proportional(elastic("etl", 8, **asked))
    assert cluster.placed() == {"etl": fitting}
    assert (
        f"1 node: its free cpu or memory is kept for its idle {GPU}" in cluster.why("etl").message
    )
    cluster.apply(gang("train", 2, cpu=4, memory="8G", gpus=1))
    assert cluster.placed() == {"etl": fitting, "train": 2}


def test_proportional_keeps_nothing_while_it_is_disabled():
    assert proportional(gang("etl", 12), enable=False).placed() == {"etl": 12}


def test_a_gang_wakes_when_a_gpu_is_taken_by_a_pod_that_needs_less_than_was_kept():
    cluster = proportional(gang("etl", 7))
    assert cluster.placed() == {}
    cluster.apply(gang("light", cpu=1, gpus=1))
    assert cluster.placed() == {"light": 1, "etl": 7}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"resources": "cpu"}, "resources: must be a mapping, not 'cpu'"),
        ({"resources": {"*": MOST}}, "resources.*: must be a resource, or the start of one"),
        ({"resources": {"a*b": MOST}}, "resources.a*b: must be a resource, or the start of one"),
        ({"resources": {"cpu": {"type": "Most"}}}, "cpu.type: must be LeastAllocated or Most"),
        ({"resources": {"cpu": {"weight": -1}}}, "cpu.weight: must be a number from 0"),
        ({"resources": {"cpu": {"wieght": 1}}}, "the nearest valid one is 'weight'"),
        ({"sra": {"enable": True}}, "sra.resources: must name a resource"),
        (
            {"sra": {"enable": True, "resources": GPU, "resourceWeight": {"nvidia.com/gpus": 2}}},
            f"the nearest valid one is '{GPU}'",
        ),
        (
            {"proportional": {"resources": GPU, "resourceProportion": {f"{GPU}.mem": 2}}},
            f"the nearest valid one is '{GPU}.memory'",
        ),
    ],
)
def test_a_bad_argument_is_refused(arguments, problem):
    with pytest.raises(InvalidError, match=re.escape(problem)):
        config(**arguments)


def test_a_part_that_lacks_its_switch_is_warned_of():
    (warning,) = config(sra={"resources": GPU}).warnings
    assert warning.endswith("sra.resources: has no effect: enable is not set")
