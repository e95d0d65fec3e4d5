"""Random clusters and configs, with lost writes and restarts. `World` checks every write."""

import random

import pytest

from tests.sharding.world import WARM, World, node, shard

NAMES = [f"n{index}" for index in range(12)]


def random_node(rng, name):
    labels = WARM if rng.random() < 0.2 else None
    gpus = rng.choice([None, None, 8])
    return node(name, labels=labels, gpus=gpus, unschedulable=rng.random() < 0.1)


def random_limits(rng):
    least = rng.randint(0, 3)
    return least, least + rng.choice([0, 1, 3, 100])


def random_config(rng, name, limits):
    lowest, highest = sorted(rng.randint(0, 10) / 10 for _ in range(2))
    kind, warm = rng.choice(["volcano", "agent"]), rng.choice(["true", "false"])
    return ":".join(map(str, (name, kind, lowest, highest, warm, *limits)))


def check(world, limits):
    nodes = world.cluster.objects["Node"]
    members = {name: set(text.split()) for name, text in world.shards.items()}
    free = nodes.keys() - members["mine"]
    usable = {name for name in free if not nodes[name]["spec"]["unschedulable"]}
    has_enough = len(usable) >= sum(least for least, _ in limits.values())
    for name, (least, most) in limits.items():
        assert members[name] <= free and len(members[name]) <= most
        is_short = len(members[name] & usable) < least
        assert is_short == ("BelowMinNodes" in world.warnings(name))
        assert not (is_short and has_enough)
    left_out = free.difference(*members.values())
    assert world.summary.unassigned == len(left_out)
    assert bool(left_out) == any("NodesUnassigned" in world.warnings(name) for name in limits)


@pytest.mark.parametrize("seed", range(60))
def test_limits_hold_and_an_unchanged_cluster_sees_no_write(seed):
    rng = random.Random(seed)
    limits = {name: random_limits(rng) for name in "xyz"[: rng.randint(1, 3)]}
    configs = [random_config(rng, name, each) for name, each in limits.items()]
    nodes = [random_node(rng, name) for name in NAMES[: rng.randint(2, len(NAMES))]]
    world = World(*nodes, shard("mine", "n0"), configs=configs)
    for _ in range(8):
        world.load(**{name: rng.randint(0, 100) for name in rng.sample(NAMES, 4)})
        world.apply(random_node(rng, rng.choice(NAMES)))
        if rng.random() < 0.3:
            world.now += 60
            writes = world.controller.step(world.now)
            world.perform(rng.sample(writes, rng.randint(0, len(writes))))
            world.start(configs, settle=False)
            world.run(0)
        else:
            world.now += 60
            world.run(0)
        check(world, limits)

        world.shard_writes()
        if rng.random() < 0.5:
            world.start(configs)
        world.sync()
        assert world.shard_writes() == 0
