"""The engine's caches, batches and sleep must change nothing about what it decides."""

from collections import Counter

import pytest

from lahar.api.objects import key_of
from lahar.api.pods import is_terminating, node_of
from lahar.api.queues import capability_of
from lahar.api.resources import pod_request
from tests.scheduling.random_cluster import PRIORITIES, RandomCluster
from tests.scheduling.reference import Pod, Reference

ROUNDS = 12
# The engine keeps each of its two partial scores in thousandths.
ROUNDING = 0.0025


def reference_for(cluster):
    return Reference(cluster.all("Node"), cluster.holding_room())


def assert_best_nodes(cluster, plan):
    reference = reference_for(cluster)
    pods = [Pod(cluster.cluster.objects["Pod"][each.pod]) for each in plan.placements]
    for index, (pod, placement) in enumerate(zip(pods, plan.placements, strict=True)):
        scores = reference.scores(pod, pods[index:])
        assert placement.node in scores, f"{pod.name} cannot go on {placement.node}"
        assert scores[placement.node] >= max(scores.values()) - ROUNDING, (pod.name, scores)
        reference.add(pod, reference.nodes[placement.node])


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 80, 10)], ids=str)
def test_every_pod_goes_to_the_best_node_that_can_take_it(seeds):
    placed = 0
    for seed in seeds:
        cluster = RandomCluster(seed, queues=1 + seed % 3)
        for _ in range(ROUNDS):
            cluster.change()
            for plan in cluster.plans():
                # The reference knows nothing of room that is kept for a deleted member.
                if not any(gang.ghosts for gang in cluster.scheduler.state.gangs.values()):
                    assert_best_nodes(cluster, plan)
                    placed += len(plan.placements)
        assert cluster.checker.violations == [], seed
    assert placed > 100


def next_gang(cluster):
    """Who the default config serves next, in one queue of gangs of like pods, and with how many."""
    (queue,) = cluster.all("Queue")
    reference, pods = reference_for(cluster), cluster.all("Pod")
    total = sum((Counter(node.allocatable) for node in reference.nodes.values()), Counter())
    requests = {key_of(pod): Counter(pod_request(pod["spec"])) for pod in cluster.holding_room()}
    in_use = sum(requests.values(), Counter())

    candidates = []
    for arrival, group in enumerate(cluster.all("PodGroup")):
        own = [pod for pod in pods if key_of(pod).startswith(f"{key_of(group)}-")]
        waiting = [Pod(pod) for pod in own if not node_of(pod)]
        members = sum(bool(node_of(pod)) and not is_terminating(pod) for pod in own)
        missing = max(group["spec"]["minMember"] - members, 0)
        if len(waiting) >= (count := missing or 1):
            held = sum((requests.get(key_of(pod), Counter()) for pod in own), Counter())
            share = max((held[name] / (total[name] or held[name]) for name in held), default=0)
            is_backfill = list(waiting[0].request) == ["pods"]
            priority = PRIORITIES[group["spec"]["priorityClassName"]]
            order = (is_backfill, -priority, not missing, share, arrival)
            candidates.append((order, key_of(group), waiting[:count]))

    for _, key, needed in sorted(candidates):
        asked = len(needed) * needed[0].request.get("cpu", 0)
        has_quota = not asked or in_use["cpu"] + asked <= capability_of(queue).get("cpu", 1e99)
        if has_quota and reference.place_gang(needed):
            return key, len(needed)
    return None


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 60, 10)], ids=str)
def test_gangs_are_served_in_order_and_none_that_fits_is_left_waiting(seeds):
    served = 0
    for seed in seeds:
        cluster = RandomCluster(seed, neighbour_rules=False, unlike_members=False, losses=False)
        for _ in range(ROUNDS):
            cluster.change()
            for plan in cluster.plans():
                group, least = next_gang(cluster)
                assert plan.group == group, seed
                assert len(plan.placements) >= least
                served += 1
            assert next_gang(cluster) is None, seed
    assert served > 50
