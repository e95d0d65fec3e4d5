"""A gang's pods in buckets, each of which would best share one node."""

from collections import Counter

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.task_rules import TaskRules
from lahar.scheduling.records import NO_ROW, Pod

# Else a bucket that is too large for any node would find each empty node as good as its own.
_WORTH_OF_PLACED = 2


class Buckets:
    """Buckets are numbered from the one with the most waiting pods. Arrays have one item a pod."""

    def __init__(self, rules: TaskRules, pods: list[Pod]) -> None:
        self.pods = pods
        self._rules = rules
        self._index = {pod: index for index, pod in enumerate(pods)}
        self._tasks: Rows = np.array([rules.tasks[pod.role] for pod in pods], np.intp)
        self._buckets = self._deal()
        self._largest = int(np.bincount(self._buckets).max(initial=1))
        self._requests = {
            name: np.array([pod.shape.request.get(name, 0) for pod in pods], np.float64)
            for name in {name for pod in pods for name in pod.shape.request}
        }

    def __contains__(self, pod: Pod) -> bool:
        return pod in self._index

    def number_of(self, pod: Pod) -> int:
        return int(self._buckets[self._index[pod]])

    def appeal(self, pod: Pod, nodes: NodeColumns) -> Floats:
        """By node: its bucket's pods that are there or would fit, less the pods that it shuns.

        A trial places a gang task by task. So the waiting pods of each other bucket count as if
        they were already on the node where that bucket has begun.
        """
        index, tried = self._index[pod], pod.gang.tried
        rows = np.array([tried.get(each, each.row) for each in self.pods], np.intp)
        is_placed, is_own = rows != NO_ROW, self._buckets == self._buckets[index]
        homes = np.full(len(rows), NO_ROW)
        homes[self._buckets[is_placed]] = rows[is_placed]
        rows = np.where(is_placed | is_own, rows, homes[self._buckets])
        has_row = rows != NO_ROW

        def by_node(which: Mask, amounts: Floats | None = None) -> Floats:
            weights = None if amounts is None else amounts[which]
            return np.bincount(rows[which], weights, nodes.size).astype(np.float64, copy=False)

        companions = np.flatnonzero(is_own & ~is_placed)
        waiting = np.append(index, companions[companions != index])
        fitting = np.full(nodes.size, len(waiting))
        for name, amounts in self._requests.items():
            room = np.maximum(nodes.free(name) - by_node(has_row & ~is_placed, amounts), 0)
            np.minimum(fitting, amounts[waiting].cumsum().searchsorted(room, "right"), out=fitting)

        # The first pod of a bucket chooses for all of it.
        choosers = [index] if (is_own & is_placed).any() else waiting
        is_shunned = self._rules.repels[np.unique(self._tasks[choosers])][:, self._tasks].any(0)
        present = _WORTH_OF_PLACED * by_node(is_own & is_placed)
        appeal: Floats = (present + fitting - by_node(is_shunned & has_row)) / self._largest
        return appeal

    def _deal(self) -> Rows:
        """Placed pods share a bucket if they share a node. The others are dealt task by task."""
        pods, tasks, rules = self.pods, self._tasks, self._rules
        buckets = np.zeros(len(pods), np.intp)
        counts = np.zeros((len(pods), len(rules.tasks)))  # By bucket, then by task.
        on_row: dict[int, int] = {}
        waiting = []
        for index, pod in enumerate(pods):
            if pod.row == NO_ROW:
                waiting.append(index)
            else:
                buckets[index] = on_row.setdefault(pod.row, len(on_row))
                counts[buckets[index], tasks[index]] += 1
        waiting.sort(key=lambda index: (tasks[index], len(pods[index].key), pods[index].key))

        pulls, in_use = rules.attracts.astype(float) - rules.repels, len(on_row)
        sizes = counts.sum(axis=1)
        for index in waiting:
            pull = counts[:in_use] @ pulls[tasks[index]]
            if (strongest := pull.max(initial=-1)) < 0:
                bucket, in_use = in_use, in_use + 1
            else:
                bucket = int(np.where(pull == strongest, sizes[:in_use], np.inf).argmin())
            buckets[index] = bucket
            counts[bucket, tasks[index]] += 1
            sizes[bucket] += 1

        to_place = Counter(buckets[waiting].tolist())
        buckets = np.argsort(sorted(range(in_use), key=lambda each: -to_place[each]))[buckets]
        # A task's pods are alike, so they take its places in the order of their names. Neighbours
        # in rank then share a node, and a batch's order holds however the buckets change.
        buckets[waiting] = buckets[waiting][np.lexsort((buckets[waiting], tasks[waiting]))]
        return buckets
