"""proportion: queues share the cluster by weight, between their guarantee and their capability."""

from collections.abc import Iterator

from lahar.api.resources import Amounts, add, is_extended
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.plugins.stakes import Stakes
from lahar.scheduling.records import Limit, Queue
from lahar.scheduling.state import ClusterState


class Proportion:
    """A cycle costs time only for the queues that have changed, or whose share has."""

    def __init__(self, arguments: Arguments) -> None:
        self._stakes: dict[str, Stakes] = {}  # By resource.
        self._allocated: dict[Queue, Amounts] = {}  # As last seen.
        self._in_queues: Amounts = {}
        self._deserved: dict[Queue, Amounts] = {}
        self._contested: dict[Queue, Amounts] = {}  # Its limits, where it could use more.

    def open_cycle(self, state: ClusterState) -> None:
        for queue in state.openings.queues:
            self._restate(queue)
        total, used = state.nodes.total_with_overhang(), state.nodes.total_used
        for name, stakes in self._stakes.items():
            # What other schedulers' pods use is nobody's to share.
            available = total.get(name, 0) - used.get(name, 0) + self._in_queues.get(name, 0)
            for queue, share in stakes.divide(available if name in total else None):
                state.openings.queues[queue] = None
                self._deserved[queue][name] = share.owed
                if share.is_contested:
                    self._contested[queue][name] = share.allowed
                else:
                    self._contested[queue].pop(name, None)

    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        deserved = self._deserved.get(queue, {})
        shares = [held / (deserved.get(name) or held) for name, held in queue.allocated.items()]
        return -queue.priority, max(shares, default=0)

    def limits(self, queue: Queue) -> Iterator[Limit]:
        if contested := self._contested.get(queue):
            yield Limit("fair share", contested, soft=True)

    def entitles(self, bid: Bid) -> bool:
        return bid.queue in self._contested and all(
            _taken(bid.queue, name) + bid.asked[name] <= self._deserved[bid.queue][name]
            for name in self._contested[bid.queue]
            if name in bid.asked
        )

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        return any(
            _taken(queue, name) > share
            for name, share in self._contested.get(queue, {}).items()
            if name in request and name in bid.asked
        )

    def _restate(self, queue: Queue) -> None:
        add(self._in_queues, self._allocated.pop(queue, {}), -1)
        add(self._in_queues, queue.allocated)
        # A parent's guarantee is kept by the tree, and includes its children's.
        guarantee = {} if queue.is_parent else queue.guarantee
        named = queue.allocated.keys() | queue.demand.keys() | guarantee.keys()
        deserved = self._deserved.setdefault(queue, {})
        contested = self._contested.setdefault(queue, {})
        for name in deserved.keys() - named:
            self._stakes[name].remove(queue)
            if not self._stakes[name]:
                del self._stakes[name]
            del deserved[name]
            contested.pop(name, None)
        for name in sorted(named):
            floor = guarantee.get(name, 0)
            wanted = queue.allocated.get(name, 0) + queue.demand.get(name, 0)
            ceiling = max(floor, min(wanted, queue.capability.get(name, wanted)))
            if name not in self._stakes:
                self._stakes[name] = Stakes(is_in_devices=is_extended(name))
            self._stakes[name].set(queue, floor, ceiling)
            deserved.setdefault(name, 0)
        if named:
            self._allocated[queue] = dict(queue.allocated)
        else:
            del self._deserved[queue], self._contested[queue]


def _taken(queue: Queue, resource: str) -> int:
    return queue.allocated.get(resource, 0) + queue.own_held.get(resource, 0)
