"""Dealing nodes out to shards.

Each node ranks the shards that it may go to, and each shard ranks nodes. A stable matching within
max_nodes follows from that. A shard that is then short of min_nodes borrows, and the rest is
matched again. Both rankings favour what is so already, which is what keeps nodes from flapping.
A node with a hold on it is lent to a batch shard before all that.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lahar.workloads.sharding.config import AGENT, BATCH, ShardRule
from lahar.workloads.sharding.nodes import Node
from lahar.workloads.sharding.policies import NEVER, PINNED, WANTED

# A shard still wants a node of its own that is this far out of its range.
HYSTERESIS = 0.05
# Nearly always, the second round only confirms the first.
_MOST_ROUNDS = 8

Owners = dict[str, str]  # The shard of each node that has one.


class Assignment(NamedTuple):
    owners: Owners
    usable: Counter[str]  # How many of each shard's nodes count towards its min_nodes.
    left_out: dict[str, str | None]  # The other nodes, each with the full shard that it is for.


def assign(
    rules: Sequence[ShardRule], nodes: Sequence[Node], before: Owners, held: Collection[str] = ()
) -> Assignment:
    """One that the same nodes would get again, so that the next sync or a restart moves none."""
    for _ in range(_MOST_ROUNDS):
        assignment = _deal(_Market(rules, nodes, before), held)
        if assignment.owners == before:
            break
        before = assignment.owners
    return assignment


def _deal(market: "_Market", held: Collection[str]) -> Assignment:
    borrowed = market.lend_to_batch(held)
    while True:
        owners = market.match(borrowed)
        # Every loan is of a node that was not on loan, so this ends.
        if not (loans := market.borrow(owners, borrowed)):
            return Assignment(owners, market.usable_in(owners), market.left_out_of(owners))
        borrowed |= loans


class _Market:
    def __init__(self, rules: Sequence[ShardRule], nodes: Sequence[Node], before: Owners) -> None:
        self._configs = {rule.config.name: rule.config for rule in rules}
        self._nodes = {node.name: node for node in nodes}
        self._before = before
        self._distances = {
            node.name: {rule.config.name: rule.policy.distance(node) for rule in rules}
            for node in nodes
        }
        self._choices = {name: self._choices_of(name) for name in self._nodes}
        self._places = {shard: self._places_in(shard) for shard in self._configs}

    def lend_to_batch(self, names: Collection[str]) -> Owners:
        """Each goes to the batch shard that it is in, or else to the nearest."""
        shards = [shard for shard, config in self._configs.items() if config.type == BATCH]

        def home_of(name: str) -> str:
            own = self._before.get(name)
            return own if own in shards else min(shards, key=self._distances[name].__getitem__)

        return {name: home_of(name) for name in names if shards and name in self._nodes}

    def match(self, borrowed: Owners) -> Owners:
        """Deferred acceptance: a node asks its choices in turn, and a full shard drops its last."""
        loans = Counter(borrowed.values())
        room = {shard: config.max_nodes - loans[shard] for shard, config in self._configs.items()}
        members: dict[str, list[tuple[int, str]]] = {shard: [] for shard in self._configs}
        untried = {name: iter(choices) for name, choices in self._choices.items()}
        homeless = [name for name in self._nodes if name not in borrowed]
        while homeless:
            name = homeless.pop()
            if shard := next(untried[name], None):
                heapq.heappush(members[shard], (-self._places[shard][name], name))
                if len(members[shard]) > room[shard]:
                    homeless.append(heapq.heappop(members[shard])[1])
        return borrowed | {name: shard for shard, held in members.items() for _, name in held}

    def borrow(self, owners: Owners, borrowed: Owners) -> Owners:
        """The loans for the first shard that is short, and that can get any."""
        usable = self.usable_in(owners)
        for shard, config in self._configs.items():
            if usable[shard] >= config.min_nodes:
                continue
            loans: Owners = {}
            for name in self._loan_candidates(shard, owners, borrowed):
                lender = owners.get(name)
                can_spare = not lender or usable[lender] > self._configs[lender].min_nodes
                # A shard that is short keeps its own, whoever else wants them.
                if can_spare or self._before.get(name) == shard:
                    loans[name] = shard
                    usable.subtract([lender] if lender else [])
                    if usable[shard] + len(loans) == config.min_nodes:
                        break
            if loans:
                return loans
        return {}

    def usable_in(self, owners: Owners) -> Counter[str]:
        return Counter(shard for name, shard in owners.items() if self._nodes[name].is_usable)

    def left_out_of(self, owners: Owners) -> dict[str, str | None]:
        return {
            name: next(iter(choices), None)
            for name, choices in self._choices.items()
            if name not in owners
        }

    def _choices_of(self, name: str) -> list[str]:
        distances, own = self._distances[name], self._before.get(name)
        possible = sorted(
            (shard for shard, distance in distances.items() if distance < NEVER),
            key=lambda shard: (self._standing(name, shard), shard != own, distances[shard]),
        )
        # A node between the ranges goes to the nearest. One that a full shard wants does not swell
        # another instead, though it may stay where it is.
        if any(distance <= WANTED for distance in distances.values()):
            return [shard for shard in possible if distances[shard] <= WANTED or shard == own]
        return possible

    def _places_in(self, shard: str) -> dict[str, int]:
        def order(name: str) -> tuple[object, ...]:
            node = self._nodes[name]
            return (
                not node.is_usable,
                self._standing(name, shard),
                self._drawbacks(node, shard),
                self._before.get(name) != shard,
                self._before.get(name) in self._configs,
                self._distances[name][shard],
                -node.utilisation,
                name,
            )

        askers = (name for name, choices in self._choices.items() if shard in choices)
        return {name: place for place, name in enumerate(sorted(askers, key=order))}

    def _loan_candidates(self, shard: str, owners: Owners, borrowed: Owners) -> list[str]:
        def is_candidate(name: str) -> bool:
            distances, owner = self._distances[name], owners.get(name)
            is_fixed = name in borrowed or owner == shard or (owner and distances[owner] == PINNED)
            return self._nodes[name].is_usable and distances[shard] < NEVER and not is_fixed

        def order(name: str) -> tuple[object, ...]:
            return (
                self._drawbacks(self._nodes[name], shard),
                self._before.get(name) != shard,
                name in owners,
                self._distances[name][shard],
                name,
            )

        return sorted(filter(is_candidate, self._nodes), key=order)

    def _standing(self, name: str, shard: str) -> float:
        """PINNED, WANTED, or 1 for any node that is further out."""
        distance = self._distances[name][shard]
        if distance == PINNED:
            return PINNED
        reach = HYSTERESIS if self._before.get(name) == shard else WANTED
        return WANTED if distance <= reach else 1

    def _drawbacks(self, node: Node, shard: str) -> tuple[bool, ...]:
        """None of them moves with the load, so they may outweigh being in the shard already."""
        config = self._configs[shard]
        return (
            node.is_warmup != config.prefer_warmup,
            node.has_gpus == (config.type == AGENT),
            node.is_tainted,
        )
