"""drf with `enableHierarchy`: at each level of their paths, queues share the cluster by weight."""

from collections.abc import Hashable, Sequence

from lahar.api.changes import Change
from lahar.api.kinds import QUEUE
from lahar.api.queue_paths import Level, usable_levels_of
from lahar.api.resources import Amounts, add, total_of
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.held_room import Held
from lahar.scheduling.plugins.share_tree import ShareNode, Supply
from lahar.scheduling.records import Queue
from lahar.scheduling.state import ClusterState

_TOLERANCE = 1e-12


class QueueShares:
    kinds = frozenset({QUEUE})

    def __init__(self) -> None:
        self._state = ClusterState()  # Until the first queue is seen.
        self._places: dict[str, tuple[list[Level], int]] = {}  # Each queue's levels, and weight.
        self._paths: dict[Queue, list[ShareNode]] = {}  # Empty when they must be made again.
        self._top = ShareNode(1)
        self._supply = Supply({}, set())
        self._moved: dict[Queue, None] = {}

    def observe(self, change: Change, state: ClusterState) -> None:
        self._state, old = state, self._places.pop(change.key, None)
        state.tree.moved = self._moved
        if not change.deleted:
            weight = state.queues[change.key].weight
            self._places[change.key] = usable_levels_of(change.object), weight
        if self._places.get(change.key) != old:
            self._paths.clear()
            state.openings.amounts_moved = True
            state.openings.queues |= dict.fromkeys(state.queues.values())

    def open_cycle(self, state: ClusterState) -> None:
        self._review_supply()

    def branches_of(self, queue: Queue) -> Sequence[Hashable]:
        return self._path_of(queue)[:-1]

    def branches_under(self, parent: Queue) -> Sequence[Hashable]:
        return ()

    def branch_key(self, branch: Hashable) -> tuple[float, ...]:
        assert isinstance(branch, ShareNode)
        self._review_supply()
        self._catch_up()
        return branch.key()

    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        return self.branch_key(self._path_of(queue)[-1])

    def entitles(self, bid: Bid) -> bool:
        """No share is its own. It is only ever owed something by a queue that has more."""
        self._review_supply()
        return True

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        """Where the two paths part, the lender must be left with no less than the claimant gets.

        So it cannot take the room back. Real shares count here, since rescaled ones swing as work
        comes and goes.
        """
        pairs = zip(self._path_of(bid.queue), self._path_of(queue), strict=False)
        ours, theirs = next((one, other) for one, other in pairs if one is not other)
        self._catch_up()
        is_a_hold = any(held.hold.quota is request for held in self._waiting_holds_of(queue))
        left = self._level_with(theirs, request, 0 if is_a_hold else -1)
        has_less = self._level_with(ours, bid.asked, 0) < left - _TOLERANCE
        return has_less and self._level_with(ours, bid.asked, 1) <= left + _TOLERANCE

    def _level_with(self, node: ShareNode, amounts: Amounts, times: int) -> float:
        taken = dict(node.stand.taken)
        add(taken, amounts, times)
        return self._supply.dominant_share(taken) / node.weight

    def _review_supply(self) -> None:
        nodes = self._state.nodes
        total = {name: amount for name, amount in nodes.total.items() if amount}
        exhausted = {
            name for name, amount in nodes.total_used.items() if amount >= total.get(name, 0)
        }
        if (total, exhausted) != self._supply:
            self._supply = Supply(total, exhausted)
            moved = {queue: None for queue in self._paths if queue.gangs}
            self._moved |= moved
            self._state.openings.queues |= moved

    def _catch_up(self) -> None:
        while self._moved:
            queue, _ = self._moved.popitem()
            if path := self._paths.get(queue):
                taken = total_of([queue.allocated, queue.own_held])
                for held in self._waiting_holds_of(queue):
                    add(taken, held.hold.quota, -1)
                path[-1].restate(taken, queue.demand, self._supply)

    def _waiting_holds_of(self, queue: Queue) -> list[Held]:
        """They are no part of its share. They lapse and return, and evictions would follow them."""
        holds = self._state.holds.waiting.values() if queue.own_held else ()
        return [held for held in holds if held.queue is queue and held.is_charged]

    def _path_of(self, queue: Queue) -> list[ShareNode]:
        if not self._paths:
            self._plant()
        if queue not in self._paths:
            # It has work, and there is no such object.
            self._watch(queue, self._top.child(queue.weight))
        return self._paths[queue]

    def _plant(self) -> None:
        """One with no path hangs from the top. Of two weights for a level, the larger wins."""
        self._top = ShareNode(1)
        branches: dict[tuple[ShareNode, str], ShareNode] = {}
        for name, (levels, own_weight) in self._places.items():
            node = self._top
            for level in levels:
                if (node, level.name) not in branches:
                    branches[node, level.name] = node.child(level.weight)
                node = branches[node, level.name]
                node.weight = max(node.weight, level.weight)
            weight = levels[-1].weight if levels else own_weight
            self._watch(self._state.queues[name], node.child(weight))

    def _watch(self, queue: Queue, node: ShareNode) -> None:
        self._paths[queue], self._moved[queue] = node.path(), None
