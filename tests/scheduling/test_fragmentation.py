import itertools
import random

import numpy as np
import pytest

from lahar.api.errors import InvalidError
from lahar.api.resources import CPU
from lahar.scheduling.config import load_agent_config, load_config
from lahar.scheduling.plugins.fragmentation.fillings import Fillings
from lahar.scheduling.plugins.fragmentation.mix import MOST_KINDS, Kind, Mix, Whole
from lahar.simulation.openb import read_trace
from lahar.simulation.simulate import simulate
from lahar.simulation.trace_config import for_trace, packing_config
from tests.support.devices import cards_of, deviceshare, vgpu, vgpu_node
from tests.support.objects import node, pod
from tests.support.scenario import Scenario, bare_gang, only, plugin

PREDICATES = plugin("predicates")
BINPACK = only(
    PREDICATES,
    deviceshare("VGPU", SchedulePolicy="binpack", ScheduleWeight=1),
    plugin("binpack", {"binpack.resources": "nvidia.com/gpu, volcano.sh/vgpu-memory"}),
)


def fragmentation(**arguments):
    named = {f"fragmentation.{key.replace('_', '-')}": each for key, each in arguments.items()}
    return only(PREDICATES, deviceshare("VGPU"), plugin("fragmentation", named))


def let_pass(cluster, *asks, times=5):
    """Pods that come and go, so that they leave nothing but what was learned."""
    for ask in asks * times:
        cluster.apply(pod("passing", **ask))
        cluster.delete("Pod", "passing")


def in_turn(cluster, *asks):
    """Returns the node of each, or None."""
    names = [f"p{len(cluster.pods()) + index}" for index in range(len(asks))]
    for name, ask in zip(names, asks, strict=True):
        cluster.apply(pod(name, **ask))
    return [next(iter(cluster.nodes_of(name)), None) for name in names]


@pytest.mark.parametrize(("config", "placed"), [(fragmentation(), 4), (BINPACK, 3)])
def test_a_share_leaves_the_gap_that_the_mix_can_fill(config, placed):
    cluster = Scenario(vgpu_node("a", 1000, 1000), config=config)
    let_pass(cluster, vgpu(300), vgpu(700))
    assert in_turn(cluster, vgpu(300), vgpu(300), vgpu(700), vgpu(700)).count("a") == placed


@pytest.mark.parametrize(("others", "cards"), [(700, 2), (1000, 1)])
def test_the_same_two_pods_share_a_card_or_not_by_what_else_has_come(others, cards):
    cluster = Scenario(vgpu_node("a", 1000, 1000), config=fragmentation())
    let_pass(cluster, vgpu(300), vgpu(others))
    in_turn(cluster, vgpu(300), vgpu(300))
    assert len({*cards_of(cluster, "p0"), *cards_of(cluster, "p1")}) == cards


def test_a_pod_that_fits_no_node_teaches_nothing():
    def nodes_after(*strays):
        nodes = (node(f"n{cpu}", cpu, gpus=4) for cpu in (12, 20, 40))
        cluster = Scenario(*nodes, config=fragmentation())
        small, large = {"cpu": 2, "gpus": 1}, {"cpu": 6, "gpus": 1}
        let_pass(cluster, *strays, times=1)
        let_pass(cluster, small, large)
        return in_turn(cluster, *[small, large, {"cpu": 4}] * 3)

    assert nodes_after({"cpu": 4000, "gpus": 1}) == nodes_after()


def test_an_old_mix_fades():
    def cards_taken(half_life):
        cluster = Scenario(vgpu_node("a", 1000, 1000), config=fragmentation(half_life=half_life))
        let_pass(cluster, vgpu(300), vgpu(700), times=30)
        let_pass(cluster, vgpu(300), vgpu(1000), times=15)
        in_turn(cluster, vgpu(300), vgpu(300))
        return len({*cards_of(cluster, "p0"), *cards_of(cluster, "p1")})

    assert (cards_taken(half_life=3), cards_taken(half_life=10_000)) == (1, 2)


@pytest.mark.parametrize(("config", "placed"), [(fragmentation(), 5), (BINPACK, 3)])
def test_a_pod_without_cards_spares_the_cpu_that_cards_need(config, placed):
    cluster = Scenario(node("lean", 8, gpus=2), node("rich", 32, gpus=2), config=config)
    trainer = {"cpu": 4, "gpus": 1}
    let_pass(cluster, trainer)
    assert len(list(filter(None, in_turn(cluster, {"cpu": 7}, *[trainer] * 4)))) == placed


def test_memory_strands_cards_as_cpu_does():
    nodes = node("lean", 64, "32Gi", gpus=2), node("rich", 64, "256Gi", gpus=2)
    cluster = Scenario(*nodes, config=fragmentation())
    let_pass(cluster, {"memory": "16Gi", "gpus": 1})
    assert in_turn(cluster, {"memory": "30Gi", "gpus": 1}) == ["rich"]


def test_a_node_without_cards_takes_the_pods_that_need_none():
    cluster = Scenario(node("cards", 16, gpus=2), node("plain", 16), config=fragmentation())
    let_pass(cluster, {"cpu": 4, "gpus": 1}, {"cpu": 8, "gpus": 1})
    assert in_turn(cluster, {"cpu": 6}) == ["plain"]


def test_single_cards_are_kept_off_the_nodes_that_wide_pods_need():
    cluster = Scenario(
        node("wide", 999, gpus=8), node("narrow", 999, gpus=4), config=fragmentation()
    )
    let_pass(cluster, {"gpus": 1}, {"gpus": 8})
    assert in_turn(cluster, *[{"gpus": 1}] * 3, {"gpus": 8}) == [*["narrow"] * 3, "wide"]


@pytest.mark.parametrize(("wanted", "other"), ["ab", "ba"])
def test_a_pod_that_can_go_anywhere_spares_the_model_that_others_need(wanted, other):
    nodes = (node(name, 64, gpus=2, labels={"model": name}) for name in "ab")
    cluster = Scenario(*nodes, config=fragmentation())
    let_pass(cluster, {"gpus": 1, "nodeSelector": {"model": wanted}})
    assert in_turn(cluster, {"gpus": 1}) == [other]


def test_a_run_of_like_pods_goes_where_they_would_one_by_one():
    def nodes_taken(is_together):
        nodes = (node(f"n{cpu}", cpu, gpus=4) for cpu in (12, 20, 40))
        cluster = Scenario(*nodes, config=fragmentation())
        let_pass(cluster, {"cpu": 2, "gpus": 1}, {"cpu": 6, "gpus": 1})
        if is_together:
            cluster.apply(*bare_gang("g", 9, cpu=4))
            return cluster.nodes_of("g")
        return sorted(in_turn(cluster, *[{"cpu": 4}] * 9))

    together = nodes_taken(is_together=True)
    assert together == nodes_taken(is_together=False) and len(set(together)) > 1


def test_other_devices_are_packed_when_they_are_named():
    nodes = (
        node(name, cpu, extra={"google.com/tpu": 2}) for name, cpu in (("lean", 8), ("rich", 32))
    )
    cluster = Scenario(*nodes, config=fragmentation(resources="google.com/tpu"))
    let_pass(cluster, {"container": {"resources": {"limits": {"cpu": "4", "google.com/tpu": "1"}}}})
    assert in_turn(cluster, {"cpu": 7}) == ["rich"]


def test_nodes_may_come_and_go_with_any_cards():
    cluster = Scenario(config=fragmentation())
    asks = vgpu(300), vgpu(percent=50, cards=2), vgpu(100, cores=100), {"gpus": 1}
    assert in_turn(cluster, *asks) == [None] * 4
    cluster.apply(vgpu_node("small", 400))
    cluster.apply(vgpu_node("mixed", 1000, 500, 2000, 2000, sick=(0,)), node("whole", gpus=1))
    assert len(cluster.placed()) == 4
    cluster.delete("Node", "mixed")
    cluster.apply(vgpu_node("large", *[8000] * 16))
    assert in_turn(cluster, vgpu(5000, cards=9)) == ["large"]


def small_trace(pods, seed=0):
    chance = random.Random(seed)
    nodes = [f"n{i},{chance.choice([24, 64])}000,262144,{chance.choice([2, 4])}" for i in range(20)]
    sizes = [(0, 0), (1, 250), (1, 350), (1, 650), (1, 750), (1, 1000), (2, 1000)]
    rows = [
        "p{},{}000,4096,{},{},{}".format(i, chance.choice([2, 4, 12]), *chance.choice(sizes), i)
        for i in range(pods)
    ]
    node_table = "\n".join(["sn,cpu_milli,memory_mib,gpu", *nodes])
    pod_table = "\n".join(["name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time", *rows])
    return read_trace((node_table.encode(), "nodes"), (pod_table.encode(), "pods"))[0]


def nodes_in(trace, config):
    result = simulate(trace.manifests(), for_trace(config, fills=True), most_in_full=0).result
    assert result["summary"]["promiseViolations"] == []
    return {each["name"]: each["node"] for each in result["pods"] if each["node"]}


def test_later_pods_have_no_say_in_where_earlier_ones_go():
    short, long = (nodes_in(small_trace(pods), packing_config()) for pods in (40, 120))
    assert len(short) == 40 and short.items() < long.items()


def test_a_random_mix_is_packed_tighter_than_by_binpack():
    trace = small_trace(110)
    ours, theirs = (nodes_in(trace, config) for config in (packing_config(), BINPACK))
    assert trace.gpu_allocation_percent(ours) > trace.gpu_allocation_percent(theirs)


def test_the_mix_stays_small_and_is_revised_ever_more_seldom():
    mix, revisions = Mix(half_life=10_000), 0
    for count in range(10_000):
        revisions += mix.add(Kind(None, Whole("gpu", count if count % 2 else 1)), {CPU: 1000})
    assert len(mix.tallies) < MOST_KINDS + 1500 and Kind(None, Whole("gpu", 1)) in mix.tallies
    assert 10 < revisions < 30


def test_a_fillings_need_is_that_of_all_sequences_spelled_out():
    counts, need = np.zeros(101), np.zeros(101)
    counts[[25, 30, 45]], need[[25, 30, 45]] = (3, 2, 1), (1, 5, 2)
    fillings = Fillings(counts)
    sequences = [
        list(sizes)
        for length in range(4)
        for sizes in itertools.product((25, 30, 45), repeat=length)
        if sum(sizes) <= 77
    ]
    weights = [fillings.weights[each].prod() * np.exp(0.6 * sum(each)) for each in sequences]
    sums = np.array([need[each].sum() for each in sequences])
    mean = np.average(sums, weights=weights)
    variance = np.average((sums - mean) ** 2, weights=weights)
    assert [each[77] for each in fillings.need(need, need**2)] == pytest.approx([mean, variance])


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_sizes_has_a_finite_forecast(seed):
    chance, counts = np.random.default_rng(seed), np.zeros(101)
    sizes = [1, *chance.integers(1, 101, 2**seed - 1)]
    counts[sizes] = 10 ** chance.uniform(-2, 4, len(sizes))
    fillings = Fillings(counts)
    assert np.isfinite([fillings.waste(), *fillings.need(np.ones(101), np.ones(101))]).all()
    assert fillings.waste()[[0, 100]] == pytest.approx(0)


def test_both_schedulers_take_the_plugin_and_refuse_a_wrong_argument():
    text = "{actions: allocate, tiers: [{plugins: [{name: fragmentation, arguments: {%s}}]}]}"
    for load in (load_config, load_agent_config):
        assert [each.name for each in load((text % "").encode()).plugins] == ["fragmentation"]
        with pytest.raises(InvalidError, match="half-life: must be a whole number"):
            load((text % "fragmentation.half-life: 1h").encode())
