"""proportion: queues share the cluster by weight, between their guarantee and their capability."""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.api.resources import Amounts
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.records import Limit, Queue
from lahar.scheduling.state import ClusterState


class Stake(NamedTuple):
    weight: int
    floor: int
    ceiling: int


class Proportion:
    def __init__(self, arguments: Arguments) -> None:
        self._deserved: dict[Queue, Amounts] = {}
        self._contested: dict[Queue, Amounts] = {}  # Where it deserves less than it could use.

    def open_cycle(self, state: ClusterState) -> None:
        queues = [q for q in state.queues.values() if q.allocated or q.demand or q.guarantee]
        self._deserved = {queue: {} for queue in queues}
        self._contested = {queue: {} for queue in queues}
        for resource, amount in state.nodes.total_with_overhang().items():
            stakes = [self._stake(queue, resource) for queue in queues]
            for queue, stake, share in zip(queues, stakes, divide(amount, stakes), strict=True):
                self._deserved[queue][resource] = share
                if share < stake.ceiling:
                    self._contested[queue][resource] = share

    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        deserved = self._deserved.get(queue, {})
        shares = [held / (deserved.get(name) or held) for name, held in queue.allocated.items()]
        return -queue.priority, max(shares, default=0)

    def limits(self, queue: Queue) -> Iterator[Limit]:
        if contested := self._contested.get(queue):
            yield Limit("fair share", contested, soft=True)

    def entitles(self, bid: Bid) -> bool:
        queue, deserved = bid.queue, self._deserved.get(bid.queue, {})
        return all(
            queue.allocated.get(name, 0) + queue.own_held.get(name, 0) + amount
            <= deserved.get(name, 0)
            for name, amount in bid.asked.items()
        )

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        deserved = self._deserved.get(queue, {})
        return any(
            queue.allocated.get(name, 0) + queue.own_held.get(name, 0) > deserved.get(name, 0)
            for name in request
            if name in bid.asked
        )

    def _stake(self, queue: Queue, resource: str) -> Stake:
        floor = queue.guarantee.get(resource, 0)
        wanted = queue.allocated.get(resource, 0) + queue.demand.get(resource, 0)
        return Stake(
            queue.weight, floor, max(floor, min(wanted, queue.capability.get(resource, wanted)))
        )


def divide(total: int, stakes: list[Stake]) -> list[int]:
    """Shares in proportion to the weights, but for those that a floor or a ceiling holds.

    Think of a rising level, of which each stake gets its weight's multiple.
    """
    if sum(stake.ceiling for stake in stakes) <= total:
        return [stake.ceiling for stake in stakes]
    # At each of these levels a stake starts to rise with it, or stops.
    turns = [(floor / weight, weight, -floor) for weight, floor, _ in stakes]
    turns += [(ceiling / weight, -weight, ceiling) for weight, _, ceiling in stakes]
    held, rising = sum(stake.floor for stake in stakes), 0
    for level, weight, amount in sorted(turns, key=lambda turn: turn[0]):
        if held + rising * level >= total:
            break
        held, rising = held + amount, rising + weight
    return [
        min(max((total - held) * weight // rising if rising else 0, floor), ceiling)
        for weight, floor, ceiling in stakes
    ]
