"""Small random networks, where trying every placement tells what the scheduler must find."""

from itertools import combinations_with_replacement
from random import Random
from typing import NamedTuple

import pytest

from lahar.api.objects import labels_of
from lahar.api.pods import node_of
from lahar.scheduling.shards import Sharding, ShardingMode
from tests.scheduling.replica_set import replicated
from tests.scheduling.topology.network import hard, in_partitions, squatter
from tests.support.hypernodes import leaf, parent
from tests.support.objects import job, manifest, node, node_shard, queue, task
from tests.support.scenario import EVICTING, Scenario, default_but, plugin

GROUP_LABEL = "volcano.sh/nodegroup-name"
CASES = 40


class Wish(NamedTuple):
    tier: int | None
    parts: list[tuple[int, int | None]]  # Each one's size and tier.


class Network:
    """Each GPU is room for one pod. Some nodes are in no rack, and some racks in no spine."""

    def __init__(self, random):
        self.gpus = {f"n{n}": random.randint(1, 3) for n in range(random.randint(4, 8))}
        racks, spines = {}, {}
        for name in self.gpus:
            racks.setdefault(random.choice(["", *["r0", "r1", "r2", "r3"] * 2]), []).append(name)
        racks.pop("", None)
        for rack in racks:
            spines.setdefault(random.choice(["", "s0", "s0", "s1"]), []).append(rack)
        spines.pop("", None)
        self.hypernodes = [leaf(name, *nodes) for name, nodes in racks.items()]
        self.hypernodes += [parent(name, 2, *own) for name, own in spines.items()]
        self.domains = [(1, set(nodes)) for nodes in racks.values()]
        self.domains += [(2, {n for rack in own for n in racks[rack]}) for own in spines.values()]
        self.domains += [(3 if spines else 2, set(self.gpus))] if racks else []

    def objects(self, labels=lambda name: {}):
        nodes = (node(name, gpus=n, labels=labels(name)) for name, n in self.gpus.items())
        return [*nodes, *self.hypernodes]

    def joins(self, nodes, tier):
        return tier is None or any(at <= tier and set(nodes) <= own for at, own in self.domains)

    def has_a_placement(self, wish, free):
        def search(parts, free, used):
            if not parts:
                return True
            size, tier = parts[0]
            for nodes in combinations_with_replacement([n for n in free if free[n]], size):
                left = {name: count - nodes.count(name) for name, count in free.items()}
                is_allowed = self.joins(nodes, tier) and self.joins([*used, *nodes], wish.tier)
                fits = is_allowed and min(left.values()) >= 0
                if fits and search(parts[1:], left, {*used, *nodes}):
                    return True
            return False

        return sum(size for size, _ in wish.parts) <= sum(free.values()) and search(
            wish.parts, free, set()
        )

    def assert_within_limits(self, wish, cluster, name):
        parts = {}
        for pod in cluster.pods(name):
            labels = labels_of(pod)
            key = labels["volcano.sh/task-spec"], labels.get("volcano.sh/partition-id")
            parts.setdefault(key, []).append(node_of(pod))
        assert self.joins(cluster.nodes_of(name), wish.tier)
        for (_, nodes), (size, tier) in zip(sorted(parts.items()), wish.parts, strict=True):
            assert len(nodes) == size and self.joins(nodes, tier)


def random_job(random, name, **spec):
    tasks, parts = [], []
    for role in "abc"[: random.randint(1, 3)]:
        count, size, tier = random.randint(1, 2), random.randint(1, 3), random.choice([1, 1, 2, 0])
        if tier:
            tasks.append(in_partitions(role, count, size, hard(tier), gpus=1, cpu="100m"))
            parts += [(size, tier)] * count
        else:
            tasks.append(task(role, size, gpus=1, cpu="100m"))
            parts.append((size, None))
    wish = Wish(random.choice([None, 1, 2, 2, 3]), parts)
    spec |= {"networkTopology": hard(wish.tier)} if wish.tier else {}
    return job(name, *tasks, **spec), wish


def free_gpus(cluster, network, usable):
    free = {name: count * (name in usable) for name, count in network.gpus.items()}
    for pod in cluster.pods():
        if node_of(pod) in usable:
            free[node_of(pod)] -= 1
    return free


def submit_in_turn(random, cluster, network, usable_by_queue):
    """Returns whether each job was placed."""
    outcomes = []
    for index in range(4):
        name, (own_queue, usable) = f"j{index}", random.choice(list(usable_by_queue.items()))
        obj, wish = random_job(random, name, queue=own_queue)
        is_possible = network.has_a_placement(wish, free_gpus(cluster, network, usable))
        cluster.apply(obj)
        outcomes.append(name in cluster.placed())
        assert outcomes[-1] == is_possible, (wish, network.domains)
        if is_possible:
            network.assert_within_limits(wish, cluster, name)
            assert set(cluster.nodes_of(name)) <= usable
        else:
            cluster.delete("Job", name)
    return outcomes


@pytest.mark.parametrize("seed", range(3))
def test_a_gang_of_like_pods_is_placed_whenever_a_placement_exists(seed):
    random, outcomes = Random(seed), []
    for _ in range(CASES):
        network = Network(random)
        cluster = Scenario(*network.objects())
        outcomes += submit_in_turn(random, cluster, network, {"default": set(network.gpus)})
    assert 0.15 < sum(outcomes) / len(outcomes) < 0.85


@pytest.mark.parametrize("seed", range(2))
def test_so_it_is_with_three_replicas_in_a_shard_and_with_node_groups(seed):
    random, outcomes = Random(seed), []
    config = default_but(plugin("nodegroup"), without=["proportion"])
    for _ in range(CASES):
        network = Network(random)
        groups = {name: random.choice("xxxy") for name in network.gpus}
        shard = {name for name in network.gpus if random.random() < 0.9}
        allowed = {"qa": "x", "qb": "xy", "qc": "xy", "qd": "xy"}
        cluster, _ = replicated(
            *network.objects(lambda name, groups=groups: {GROUP_LABEL: groups[name]}),
            node_shard("volcano", *sorted(shard)),
            *(queue(name, affinity=_only(own)) for name, own in allowed.items()),
            config=config,
            sharding=Sharding(ShardingMode.HARD, "volcano"),
        )
        usable = {name: {n for n in shard if groups[n] in own} for name, own in allowed.items()}
        outcomes += submit_in_turn(random, cluster, network, usable)
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9


def _only(groups):
    return {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(groups)}}


@pytest.mark.parametrize("seed", range(3))
def test_preemption_finds_a_placement_if_there_is_one_and_has_no_spare_victim(seed):
    random, counts = Random(seed), []
    high = {"priorityClassName": "high"}
    for _ in range(CASES):
        network = Network(random)
        tenants = {
            f"t-{name}-{index}": (name, random.random() < 0.2)
            for name, gpus in network.gpus.items()
            for index in range(random.randint(0, gpus))
        }
        cluster = Scenario(
            *network.objects(),
            manifest("PriorityClass", "high", value=9),
            *(
                squatter(on, 1, name, spec=high if stays else None, cpu="100m")
                for name, (on, stays) in tenants.items()
            ),
            config=default_but(actions=EVICTING),
        )
        obj, wish = random_job(random, "claimant", **high)

        def fits_without(gone, network=network, wish=wish, tenants=tenants):
            left = [on for name, (on, _) in tenants.items() if name not in gone]
            return network.has_a_placement(
                wish, {n: g - left.count(n) for n, g in network.gpus.items()}
            )

        cluster.apply(obj)
        victims = {name for _, name, reason in cluster.events() if reason == "Evict"}
        cluster.advance(40)
        assert victims == {name for _, name, reason in cluster.events() if reason == "Evict"}
        is_possible = fits_without({name for name, (_, stays) in tenants.items() if not stays})
        assert ("claimant" in cluster.placed()) == is_possible
        if is_possible:
            network.assert_within_limits(wish, cluster, "claimant")
        assert not any(fits_without(victims - {each}) for each in victims)
        assert is_possible or not victims
        counts.append(len(victims))
    assert sum(count > 1 for count in counts) >= 3


@pytest.mark.parametrize("seed", range(2))
def test_a_gang_that_fits_the_empty_network_starts_however_many_small_jobs_follow(seed):
    random, started = Random(seed), 0
    for _ in range(CASES // 4):
        network = Network(random)
        cluster = Scenario(*network.objects(), config=default_but(hold={"after": "10s"}))
        obj, wish = random_job(random, "large")
        for step in range(12):
            run_for = f"{random.randint(20, 60)}s"
            small = task(replicas=6, minimum=1, gpus=1, cpu="100m", run_for=run_for)
            cluster.apply(job(f"small{step}", small), *[obj] * (step == 2))
            cluster.advance(10)
        assert ("large" in cluster.placed()) == network.has_a_placement(wish, network.gpus)
        if "large" in cluster.placed():
            network.assert_within_limits(wish, cluster, "large")
            started += 1
    assert started >= 2
