"""Every node's score for a shape, kept from one pod to the next."""

import heapq
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.lanes import Lane
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.policy import Policy
from lahar.scheduling.shapes import Constraints, Shape, Taint

K = TypeVar("K")
V = TypeVar("V")

INFEASIBLE = -np.inf
MOST_AT_ONCE = 16

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_CACHED_CELLS = 4_000_000
_LEAST_CACHED = 64


def rounded(scores: Floats | float) -> Floats:
    """Scores in thousandths, so that rounding errors cannot break a tie. The first row wins one."""
    thousandths: Floats = np.floor(scores * 1000 + 1e-4)
    return thousandths


@dataclass(frozen=True, slots=True)
class Eligibility:
    mask: Mask
    rejections: list[Rejection]


@dataclass(slots=True)
class _Ranking:
    fixed: Floats  # The scores that do not depend on usage; INFEASIBLE where a filter rejects.
    scores: Floats
    mark: int = -1


class Rankings:
    def __init__(self, nodes: NodeColumns, policy: Policy, lane: Lane) -> None:
        self._lane = lane
        self._nodes = nodes
        self._policy = policy
        self._version = nodes.version
        self._eligibilities: OrderedDict[Constraints, Eligibility] = OrderedDict()
        self._rankings: OrderedDict[Shape, _Ranking] = OrderedDict()

    def eligibility(self, constraints: Constraints) -> Eligibility:
        return self._cached(self._eligibilities, constraints, self._filter)

    def scores(self, shape: Shape) -> Floats:
        """For one more such pod, leaving its neighbours aside. Do not modify the result."""
        return self._refreshed(shape).scores

    def offsets(self, shape: Shape, within: Mask | None = None) -> Floats | None:
        """What is added to the `scores` when a node is chosen, and cannot be kept."""
        if within is not None:
            return np.where(within, 0.0, INFEASIBLE)
        offsets = None
        for scorer in self._policy.neighbourhood_scorers:
            if (scores := scorer.score_neighbourhoods(shape, self._nodes)) is not None:
                offsets = rounded(scores) if offsets is None else offsets + rounded(scores)
        return offsets

    def best_rows(self, shape: Shape, count: int, within: Mask | None = None) -> list[int]:
        """Where `count` such pods go, each to the best node once those before it are placed."""
        ranking, offsets = self._refreshed(shape), self.offsets(shape, within)
        top = _top_rows(ranking.scores if offsets is None else ranking.scores + offsets, count)
        return self._deal(shape, ranking, offsets, top, count)

    def best_rows_and_next(
        self, shape: Shape, count: int, more: int
    ) -> tuple[list[int], list[int]]:
        """The same, and the `more` best nodes that none of the pods takes."""
        ranking, offsets = self._refreshed(shape), self.offsets(shape)
        scores = ranking.scores if offsets is None else ranking.scores + offsets
        top = _top_rows(scores, count + more)
        rows = self._deal(shape, ranking, offsets, top[:count], count)
        return rows, [row for row in top if row not in rows][:more]

    def _deal(
        self, shape: Shape, ranking: _Ranking, offsets: Floats | None, top: list[int], count: int
    ) -> list[int]:
        """They can only go to the `count` nodes that are best now, as no other node's score moves.

        So one pass scores each of those with 1, 2, 3... of the pods, and the rest is look-ups.
        """
        if count == 1 or not top:
            return top
        rows = np.array(top).repeat(count)
        scores = self._score(shape, ranking, rows, _copies(len(top), count))
        table = (-(scores if offsets is None else scores + offsets[rows])).tolist()
        heap = [(table[index * count], row, index * count) for index, row in enumerate(top)]
        chosen: list[int] = []
        while heap[0][0] != -INFEASIBLE:
            _, row, cell = heap[0]
            chosen.append(row)
            if len(chosen) == count:
                break
            heapq.heapreplace(heap, (table[cell + 1], row, cell + 1))
        return chosen

    def _refreshed(self, shape: Shape) -> _Ranking:
        ranking = self._cached(self._rankings, shape, self._start_ranking)
        touched, ranking.mark = self._nodes.touched_since(ranking.mark)
        if touched is None:
            ranking.scores = self._score(shape, ranking, slice(None))
        elif len(touched):
            ranking.scores[touched] = self._score(shape, ranking, touched)
        return ranking

    def _score(
        self, shape: Shape, ranking: _Ranking, rows: Rows | slice, copies: Floats | int = 1
    ) -> Floats:
        usage = NodeUsage(self._nodes, rows, shape.request, copies)
        total = ranking.fixed[rows]
        for scorer in self._policy.scorers:
            total = total + scorer.score(shape, usage)
        if shape.ask:
            total = total + self._nodes.cards.scores(shape.ask, rows)
        scores = rounded(total)
        scores[usage.overfull()] = INFEASIBLE
        for usage_filter in self._policy.usage_filters:
            scores[usage_filter.reject_used(shape, usage).nodes] = INFEASIBLE
        return scores

    def _start_ranking(self, shape: Shape) -> _Ranking:
        fixed = np.where(self.eligibility(shape.constraints).mask, 0.0, INFEASIBLE)
        for preference in self._policy.preferences:
            fixed += preference.prefer(shape, self._nodes)
        fixed = self._lane.steer(shape, fixed)
        return _Ranking(fixed, fixed)

    def _filter(self, constraints: Constraints) -> Eligibility:
        nodes = self._nodes
        rejections = []
        if constraints.untolerated([_CORDON], _CORDON.effect):
            rejections.append(Rejection("cordoned", nodes.cordoned))
        for node_filter in self._policy.filters:
            rejections += node_filter.reject(constraints, nodes)
        mask = nodes.exists.copy()
        for rejection in rejections:
            mask &= ~rejection.nodes
        return Eligibility(mask, rejections)

    def _cached(self, entries: OrderedDict[K, V], key: K, compute: Callable[[K], V]) -> V:
        if self._version != self._nodes.version:
            self._version = self._nodes.version
            self._eligibilities.clear()
            self._rankings.clear()
        if key in entries:
            entries.move_to_end(key)
            return entries[key]
        if len(entries) >= max(_LEAST_CACHED, _CACHED_CELLS // max(self._nodes.size, 4096)):
            entries.popitem(last=False)
        value = entries[key] = compute(key)
        return value


def _top_rows(scores: Floats, count: int) -> list[int]:
    """The best feasible rows, best first. For a few, argmax again and again beats any sort."""
    best: dict[int, float] = {}
    for _ in range(min(count, len(scores))):
        row = int(scores.argmax())
        if (score := scores.item(row)) == INFEASIBLE:
            break
        best[row], scores[row] = score, INFEASIBLE
    for row, score in best.items():
        scores[row] = score
    return list(best)


@cache
def _copies(nodes: int, count: int) -> Floats:
    return np.tile(np.arange(1.0, count + 1), nodes)
