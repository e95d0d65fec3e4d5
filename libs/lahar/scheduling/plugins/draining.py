"""One pass of lowNodeUtilization: the pods that leave hot nodes, each with a seat on a cold one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from lahar.api.resources import PODS
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.extension_points import Candidate
from lahar.scheduling.placer import without
from lahar.scheduling.plugins.load import MEASURED
from lahar.scheduling.plugins.nodegroup import NODE_GROUP
from lahar.scheduling.plugins.predicates import Predicates
from lahar.scheduling.plugins.tdm import REVOCABLE_ZONE
from lahar.scheduling.records import Batch, Gang, Pod, Standing
from lahar.scheduling.shapes import Constraints
from lahar.scheduling.state import ClusterState
from lahar.scheduling.tenants import rank_of
from lahar.scheduling.transaction import Transaction

# Other plugins filter by these, so a pod is only counted on to go where they are the same.
_BORDERS = (NODE_GROUP, REVOCABLE_ZONE)
# A pass is part of one cycle, so it looks at no more than these.
_MOST_HOT_NODES, _MOST_PODS = 128, 1024


class Thresholds(NamedTuple):
    """In percent, for each of MEASURED. A node whose load is not known is neither hot nor cold."""

    lows: Floats
    targets: Floats

    def hot(self, table: Floats) -> Mask:
        hot: Mask = np.logical_or.reduce(table > self.targets, axis=1)
        return hot

    def cold(self, table: Floats) -> Mask:
        cold: Mask = np.logical_and.reduce(table <= np.minimum(self.lows, self.targets), axis=1)
        return cold


class Draining:
    """Nodes' loads are known and pods' are not, so a pod is taken to use what it asks for."""

    def __init__(
        self,
        state: ClusterState,
        table: Floats,
        thresholds: Thresholds,
        may_move: Callable[[Pod], bool],
    ) -> None:
        nodes = state.nodes
        self._state = state
        self._may_move = may_move
        self._predicates = Predicates(Arguments({}, ""))
        self._cold = thresholds.cold(table) & nodes.exists & ~nodes.cordoned
        self._one_percent = np.stack([nodes.allocatable(name) for name in MEASURED], axis=1) / 100
        self._headroom = (thresholds.targets - table) * self._one_percent  # Below 0 on a hot node.
        pods_on_each = np.maximum(nodes.used(PODS), 1)[:, None]
        self._mean_use = np.nan_to_num(table) * self._one_percent / pods_on_each
        self._eligible: dict[Constraints, Mask] = {}
        self._taken: dict[Gang, Counter[str]] = defaultdict(Counter)  # By role.
        self._hot_rows = np.flatnonzero(thresholds.hot(table) & nodes.exists)

    def choose(self, turn: int, last_resorts: Collection[Pod]) -> list[Pod]:
        """Each `turn` takes the next of the hot nodes. The state is left as it is.

        Of a gang that must go whole, only one pod is listed.
        """
        if not self._cold.any():
            return []
        rows = np.roll(self._hot_rows, -turn * _MOST_HOT_NODES)[:_MOST_HOT_NODES]

        def order(pod: Pod) -> tuple[object, ...]:
            rank = pod in last_resorts, rank_of(pod), not self._goes_alone(pod), pod.priority
            return *rank, not pod.shape.asks_for_nothing, -(pod.started or 0), pod.key

        chosen: dict[Pod, None] = {}
        judged: set[Pod] = set()
        looks_left = _MOST_PODS
        with ExitStack() as seats:
            for pod in sorted(filter(self._may_move, self._state.pods_on(rows)), key=order):
                is_of_help = (self._use_of(pod)[self._headroom[pod.row] < 0] > 0).any()
                if pod in judged or not is_of_help:
                    continue
                mates = () if self._goes_alone(pod) else pod.gang.having(Standing.PLACED)
                unit = [pod, *(each for each in mates if each is not pod and each not in chosen)]
                judged.update(unit)
                if len(unit) > looks_left or not all(map(self._may_move, unit)):
                    continue
                looks_left -= len(unit)
                if self._seat(unit, seats):
                    self._taken[pod.gang][pod.role] += 1
                    chosen[pod] = None
        return list(chosen)

    def _goes_alone(self, pod: Pod) -> bool:
        gang, taken = pod.gang, self._taken[pod.gang]
        if not gang.group:
            return True
        if pod.part and (pod.part.rule.size > 1 or pod.part.rule.minimum):
            return False
        in_role = gang.role_counts[pod.role][Standing.PLACED] - taken[pod.role]
        is_above_minimum = gang.members - taken.total() > gang.group.min_member
        return is_above_minimum and in_role > gang.group.role_minimums.get(pod.role, 0)

    def _use_of(self, pod: Pod) -> Floats:
        """Where it asks for none, it is taken to be like the others on its node."""
        asked = np.array([pod.shape.request.get(name, 0) for name in MEASURED], float)
        return np.where(asked > 0, asked, self._mean_use[pod.row])

    def _seat(self, pods: Sequence[Pod], seats: ExitStack) -> bool:
        """All of them or none. Their seats stay taken until `seats` closes."""
        selection = {Batch(pod.role, pod.shape): [pod] for pod in pods}
        headroom = self._headroom.copy()
        with ExitStack() as trial:
            transaction = trial.enter_context(Transaction(self._state, selection))
            for pod in pods:
                use = self._use_of(pod)
                options = self._options(pod, transaction) & np.logical_and(*(headroom >= use).T)
                if not options.any():
                    return False
                spare = np.minimum(*(headroom / np.maximum(self._one_percent, 1)).T)
                row = int(np.where(options, spare, -np.inf).argmax())
                transaction.place(pod, row, self._state.nodes.cards.deal(pod.shape.ask, row))
                headroom[row] -= use
                headroom[pod.row] += use * (not self._cold[pod.row])
            seats.push(trial.pop_all())
        self._headroom = headroom
        return True

    def _options(self, pod: Pod, transaction: Transaction) -> Mask:
        state, nodes, shape = self._state, self._state.nodes, pod.shape
        if (eligible := self._eligible.get(shape.constraints)) is None:
            rejections = self._predicates.reject(shape.constraints, nodes)
            eligible = self._eligible[shape.constraints] = without(self._cold, rejections)
        options = eligible & (nodes.room_for(shape, 1) >= 1)
        for key in _BORDERS:
            codes = nodes.label(key).codes
            options &= codes == codes[pod.row]
        if shape.ports:
            options &= ~state.neighbours.port_clashes(shape.ports, nodes.size)
        candidate = Candidate(pod, transaction.to_come, eligible)
        return without(options, self._predicates.reject_near(candidate, state))
