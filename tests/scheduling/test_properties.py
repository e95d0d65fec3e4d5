"""What must hold of the engine on any cluster, through any changes."""

import pytest

from lahar.api.plans import Conflict
from tests.scheduling.random_cluster import RandomCluster

SEEDS = [range(start, start + 25) for start in range(1000, 1100, 25)]
ROUNDS = 15


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_the_promises_hold_through_refused_plans_and_restarts(seeds):
    bindings = 0
    for seed in seeds:
        cluster = RandomCluster(seed, queues=3)
        outcomes = [None, None, None, Conflict.NODE_FULL]
        for _ in range(ROUNDS):
            cluster.change()
            list(cluster.plans(lambda c=cluster, o=outcomes: c.chance.choice(o)))
            if cluster.chance.random() < 0.15:
                cluster.restart_scheduler()

        # With no more changes, each gang that is still broken comes to its deadline.
        for _ in range(3):
            cluster.now += 600
            list(cluster.plans())
        assert cluster.checker.violations == [], seed
        assert cluster.checker.partial_gangs() == [], seed
        bindings += cluster.checker.bindings
    assert bindings > 500


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_no_sleeping_gang_misses_the_change_that_lets_it_start(seeds):
    """A scheduler that starts afresh tries everything, and must find nothing left to place."""
    slept = 0
    for seed in seeds:
        cluster = RandomCluster(seed, queues=1 + seed % 3, unlike_members=False)
        for _ in range(1 + seed % ROUNDS):
            cluster.change()
            list(cluster.plans())
        cluster.now += 10
        list(cluster.plans())
        slept += sum(bool(gang.wait) for gang in cluster.scheduler.state.gangs.values())
        cluster.restart_scheduler()
        assert list(cluster.plans()) == [], seed
    assert slept > 50


@pytest.mark.parametrize("seeds", SEEDS[:2], ids=str)
def test_every_sum_returns_to_zero_when_the_work_is_gone(seeds):
    for seed in seeds:
        cluster = RandomCluster(seed, queues=2)
        for _ in range(ROUNDS):
            cluster.change()
            list(cluster.plans())
        cluster.delete_all("Pod")
        cluster.delete_all("PodGroup")
        list(cluster.plans())

        state = cluster.scheduler.state
        assert not any([state.pods, state.gangs, state.arriving, state.neighbours.tallies]), seed
        assert not state.nodes.total_used
        assert not any(state.nodes.used(resource).any() for resource in state.nodes.total)
        for queue in state.queues.values():
            assert not any([queue.gangs, queue.allocated, queue.demand, queue.backlog]), seed
        assert cluster.scheduler.next_due() is None
