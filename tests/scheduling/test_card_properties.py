"""Random work on shared cards, checked against brute force from the annotations alone."""

import random
from itertools import combinations

import pytest

from lahar.api.objects import annotations_of, labels_of
from lahar.api.pods import ENDED_PHASES, node_of, phase_of
from tests.support.devices import GIVEN, vgpu, vgpu_node, with_cards
from tests.support.objects import job, manifest, queue, task
from tests.support.scenario import EVICTING, Scenario

SLOTS = 3


class Site:
    def __init__(self, seed, **options):
        self.random = chance = random.Random(seed)
        self.nodes = {
            name: [chance.choice([100, 100, 160]) for _ in range(chance.randint(1, 3))]
            for name in "abc"[: chance.randint(1, 3)]
        }
        self.asks = {}
        self.cluster = Scenario(
            *(vgpu_node(name, *sizes, slots=SLOTS) for name, sizes in self.nodes.items()),
            *(manifest("PriorityClass", f"p{value}", value=value) for value in range(3)),
            *(queue("x"), queue("y")),
            config=with_cards(policy=chance.choice(["binpack", "spread", ""]), **options),
        )

    def step(self):
        chance, name = self.random, f"j{len(self.asks)}"
        ask = {
            chance.choice(["memory", "percent"]): chance.choice([20, 35, 50, 70, 100]),
            "cards": chance.choice([1, 1, 1, 2]),
            "cores": chance.choice([0, 0, 30, 60, 100]),
        }
        self.asks[name] = size, _ = chance.randint(1, 3), ask
        pods = task(replicas=size, run_for=f"{chance.randint(1, 20)}m", **vgpu(**ask))
        rank = f"p{chance.randrange(3)}"
        self.cluster.apply(job(name, pods, queue=chance.choice("xy"), priorityClassName=rank))
        if chance.random() < 0.1:
            self.cluster.restart_scheduler()
        self.cluster.advance(chance.choice([1, 60, 400]))

    def loads(self):
        """By node: each card's size, and its shares as (memory, cores)."""
        nodes = {name: [(size, []) for size in sizes] for name, sizes in self.nodes.items()}
        for pod in self.cluster.pods():
            if node_of(pod) and phase_of(pod) not in ENDED_PHASES:
                _, ask = self.asks[labels_of(pod)["volcano.sh/job-name"]]
                entries = [each.split(",") for each in annotations_of(pod)[GIVEN].split(":")[:-1]]
                assert len({entry[0] for entry in entries}) == len(entries) == ask["cards"]
                for card, _, memory, cores in entries:
                    node, index = card.split("-")
                    size, shares = nodes[node][int(index)]
                    assert (node, (int(memory), int(cores))) == (node_of(pod), share_of(ask, size))
                    shares.append(share_of(ask, size))
        return nodes

    def check_cards(self):
        assert all(holds(*card) for cards in self.loads().values() for card in cards)


def share_of(ask, size):
    return ask.get("memory") or size * ask["percent"] // 100, ask["cores"]


def holds(size, shares):
    memory, cores = [each for each, _ in shares], [each for _, each in shares]
    most = 1 if 100 in cores else SLOTS
    return len(shares) <= most and sum(memory) <= size and sum(cores) <= 100


def most_pods(cards, ask, wanted):
    best = 0
    for chosen in combinations(range(len(cards)), ask["cards"]) if wanted else ():
        after = [
            (size, [*shares, share_of(ask, size)] if index in chosen else shares)
            for index, (size, shares) in enumerate(cards)
        ]
        if all(holds(*card) for card in after):
            best = max(best, 1 + most_pods(after, ask, wanted - 1))
    return best


@pytest.mark.parametrize("seed", range(6))
def test_a_gang_of_like_pods_waits_only_if_no_placement_exists(seed):
    site = Site(seed, without=["proportion"], hold={"enable": False})
    for _ in range(12):
        site.step()
        site.check_cards()
        for name, (size, ask) in site.asks.items():
            if site.cluster.phase(name) == "Pending":
                assert sum(most_pods(each, ask, size) for each in site.loads().values()) < size


@pytest.mark.parametrize("seed", range(6))
def test_with_eviction_and_holds_no_card_is_overbooked_and_all_that_fits_runs(seed):
    site = Site(seed, actions=EVICTING)
    empty = site.loads().values()
    for _ in range(12):
        site.step()
        site.check_cards()
    for _ in range(12):
        site.cluster.advance(40 * 60)
        site.check_cards()
    for name, (size, ask) in site.asks.items():
        fits = sum(most_pods(cards, ask, size) for cards in empty) >= size
        assert (site.cluster.phase(name) != "Pending") == fits, name
